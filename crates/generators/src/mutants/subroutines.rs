//! Classes with `finally` blocks in the form that compilers used before Java 6.

use fastrand::Rng;
use ijen_classfile::AccessFlags;
use ijen_classfile::builder::ClassBuilder;
use ijen_classfile::bytecode::Opcode::*;
use ijen_classfile::bytecode::{Label, Writer};

/// Local 0 is an int, 1 is an object, and 2 and 3 hold anything. Each `try` takes two more.
const FIRST_FREE_LOCAL: u8 = 4;
const MAX_NESTING: u8 = 3;

pub(super) fn class(random: &mut Rng) -> Vec<u8> {
    let mut class = ClassBuilder::new("Subroutines");
    let limits = (3, (FIRST_FREE_LOCAL + 2 * MAX_NESTING).into());
    class.method(AccessFlags::STATIC, "run", "(ILjava/lang/Object;)I", limits, |writer, class| {
        let casts = ["Awkward$Left", "Awkward$Right", "java/lang/String"].map(|name| class.class(name));
        let mut body = Body { random, writer, casts, pending: Vec::new(), depth: 0 };
        body.protected();
        body.block();
        writer.ops(&[Iload0, Ireturn]);
    });
    class.to_bytes()
}

struct Body<'a> {
    random: &'a mut Rng,
    writer: &'a mut Writer,
    casts: [u16; 3],
    /// The subroutines that a jump out of here must call, outermost first, each with the end of its statement.
    pending: Vec<(Label, Label)>,
    depth: u8,
}

impl Body<'_> {
    fn block(&mut self) {
        for _ in 0..self.random.u32(1..3) {
            match self.random.u32(..8) {
                0..3 if self.depth < MAX_NESTING => self.protected(),
                3 => _ = self.writer.op(Iinc).bytes(&[0, 1]),
                4 => _ = self.writer.op(Aload1).op_u16(Checkcast, *crate::pick(self.random, &self.casts)).op(Astore1),
                5 => self.leave(),
                _ => {
                    let uses = [
                        [Lconst0, Lstore2, Lload2, Pop2],
                        [Fconst0, Fstore3, Fload3, Pop],
                        [Aload1, Astore2, Aload2, Pop],
                    ];
                    self.writer.ops(&crate::pick(self.random, &uses)[..]);
                }
            }
        }
    }

    /// A conditional `break` or `return`.
    fn leave(&mut self) {
        let (stay, outermost) = (self.writer.label(), self.random.usize(..=self.pending.len()));
        self.writer.op(Iload0).branch(Ifeq, stay);
        for &(subroutine, _) in self.pending[outermost.saturating_sub(1)..].iter().rev() {
            self.writer.branch(Jsr, subroutine);
        }
        match outermost.checked_sub(1) {
            Some(left) => self.writer.branch(Goto, self.pending[left].1),
            None => self.writer.ops(&[Iload0, Ireturn]),
        };
        self.writer.bind(stay);
    }

    fn protected(&mut self) {
        let (subroutine, after) = (self.writer.label(), self.writer.label());
        let (exception, address) = (FIRST_FREE_LOCAL + 2 * self.depth, FIRST_FREE_LOCAL + 2 * self.depth + 1);
        self.depth += 1;
        let start = self.writer.here();
        self.pending.push((subroutine, after));
        self.block();
        self.pending.pop();
        self.writer.branch(Jsr, subroutine).branch(Goto, after);
        let handler = self.writer.here();
        self.writer.op_u8(Astore, exception).branch(Jsr, subroutine).op_u8(Aload, exception).op(Athrow);
        self.writer.handler(start, handler, handler, None).bind(subroutine).op_u8(Astore, address);
        self.block();
        self.writer.op_u8(Ret, address).bind(after);
        self.depth -= 1;
    }
}
