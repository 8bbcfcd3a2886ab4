//! Rewrites `jsr` and `ret` away, so that nothing that runs or analyses code has to know them.
//!
//! Subroutines are inlined, which gives the code that today's compilers write. Copies multiply with nesting, so where
//! they do not fit, each subroutine stays single and returns through a switch.

mod dispatch;
mod inline;

use std::collections::{BTreeMap, BTreeSet};

use crate::bytecode::{Instruction, Label, Opcode, Writer, try_decode};
use crate::{Code, Method};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Method is over 65535 bytes long once its subroutines are rewritten")]
pub struct TooLarge;

/// What type inference has found out about the reachable instructions of a method.
#[derive(Clone, Debug, Default)]
pub struct Subroutines {
    /// The entry of a subroutine, and the bci after a `jsr` to it.
    pub calls: BTreeSet<(u32, u32)>,
    /// For each `ret`, the entry of the subroutine that it leaves.
    pub returns: BTreeMap<u32, u32>,
    /// Each `astore` of a return address.
    pub address_stores: BTreeSet<u32>,
}

/// Whether the method has a subroutine. JVMS 4.9.1 forbids them from Java 7 on.
pub fn is_needed(code: Code<'_>) -> bool {
    let bytecode = code.bytecode();
    code.image().version().major < 51
        && [Opcode::Jsr, Opcode::JsrW].iter().any(|&opcode| bytecode.contains(&(opcode as u8)))
        && std::iter::successors(try_decode(bytecode, 0), |&(_, next)| try_decode(bytecode, next))
            .any(|(instruction, _)| matches!(instruction, Instruction::Jsr(_)))
}

/// The body of a `Code` attribute, with the handlers and line numbers of a verified method and no other attribute.
pub fn rewrite(method: Method<'_>, code: Code<'_>, found: &Subroutines) -> Result<Box<[u8]>, TooLarge> {
    let output = |far| Output { code, writer: Writer::default(), far };
    let inlined = [false, true].into_iter().find_map(|far| inline::rewrite(output(far), found));
    inlined
        .or_else(|| [false, true].into_iter().find_map(|far| dispatch::rewrite(output(far), method, found)))
        .ok_or(TooLarge)
}

/// The new code for `code`.
struct Output<'a> {
    code: Code<'a>,
    writer: Writer,
    /// Whether every jump takes a 32-bit offset.
    far: bool,
}

impl Output<'_> {
    /// Begins what stands for the instruction at `bci`.
    fn begin(&mut self, bci: u32, label: Label) {
        self.writer.bind(label);
        if let Some(line) = self.code.line_at(bci) {
            self.writer.line(line);
        }
    }

    fn goto(&mut self, target: Label) {
        self.writer.branch(if self.far { Opcode::GotoW } else { Opcode::Goto }, target);
    }

    /// Writes the instruction between two bcis as it is, but for its targets.
    fn copy(
        &mut self,
        instruction: Instruction<'_>,
        [bci, next]: [u32; 2],
        label: impl Fn(u32) -> Option<Label>,
    ) -> Option<()> {
        let bytes = &self.code.bytecode()[bci as usize..next as usize];
        let opcode = Opcode::ALL[usize::from(bytes[0])];
        match instruction {
            Instruction::Goto(target) => self.goto(label(target)?),
            Instruction::If(_, target) if self.far => {
                let (taken, not_taken) = (self.writer.label(), self.writer.label());
                self.writer.branch(opcode, taken).branch(Opcode::Goto, not_taken);
                self.writer.bind(taken).branch(Opcode::GotoW, label(target)?).bind(not_taken);
            }
            Instruction::If(_, target) => _ = self.writer.branch(opcode, label(target)?),
            Instruction::Switch(switch) => {
                let cases: Option<Vec<_>> = switch.cases().map(|(key, target)| Some((key, label(target)?))).collect();
                self.writer.switch(&cases?, label(switch.default())?);
            }
            _ => _ = self.writer.bytes(bytes),
        }
        Some(())
    }

    fn finish(self, max_stack: u16, max_locals: u16) -> Option<Box<[u8]>> {
        let mut attributes = self.code.attributes();
        let mut names = std::iter::from_fn(|| attributes.next_raw()).map(|(name, _)| name);
        let line_table = names.find(|&name| self.code.image().utf8(name) == b"LineNumberTable").unwrap_or(0);
        self.writer.finish(max_stack, max_locals, line_table).map(Into::into)
    }
}
