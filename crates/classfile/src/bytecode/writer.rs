//! Writes the body of a `Code` attribute, with labels.

use super::Opcode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(usize);

/// An offset to fill in: `width` bytes at `at`, measured from the instruction at `from`.
struct Jump {
    at: usize,
    width: usize,
    from: u32,
    to: Label,
}

#[derive(Default)]
pub struct Writer {
    bytecode: Vec<u8>,
    labels: Vec<Option<u32>>,
    jumps: Vec<Jump>,
    handlers: Vec<([Label; 3], u16)>,
    lines: Vec<(u32, u16)>,
}

impl Writer {
    /// The bci of the next instruction.
    pub fn bci(&self) -> u32 {
        self.bytecode.len() as u32
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) -> &mut Self {
        self.labels[label.0] = Some(self.bci());
        self
    }

    /// A label bound to the next instruction.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytecode.extend(bytes);
        self
    }

    pub fn op(&mut self, opcode: Opcode) -> &mut Self {
        self.bytes(&[opcode as u8])
    }

    pub fn ops(&mut self, opcodes: &[Opcode]) -> &mut Self {
        opcodes.iter().fold(self, |writer, &opcode| writer.op(opcode))
    }

    pub fn op_u8(&mut self, opcode: Opcode, operand: u8) -> &mut Self {
        self.op(opcode).bytes(&[operand])
    }

    pub fn op_u16(&mut self, opcode: Opcode, operand: u16) -> &mut Self {
        self.op(opcode).bytes(&operand.to_be_bytes())
    }

    fn offset(&mut self, from: u32, to: Label, width: usize) -> &mut Self {
        self.jumps.push(Jump { at: self.bytecode.len(), width, from, to });
        self.bytes(&[0; 4][..width])
    }

    pub fn branch(&mut self, opcode: Opcode, target: Label) -> &mut Self {
        let from = self.bci();
        self.op(opcode).offset(from, target, if matches!(opcode, Opcode::GotoW | Opcode::JsrW) { 4 } else { 2 })
    }

    /// A `tableswitch` if the keys are consecutive, and otherwise a `lookupswitch`.
    pub fn switch(&mut self, cases: &[(i32, Label)], default: Label) -> &mut Self {
        let from = self.bci();
        let is_table = !cases.is_empty() && cases.windows(2).all(|pair| pair[0].0.checked_add(1) == Some(pair[1].0));
        self.op(if is_table { Opcode::Tableswitch } else { Opcode::Lookupswitch });
        self.bytes(&[0; 3][from as usize % 4..]).offset(from, default, 4);
        if is_table {
            self.bytes(&cases[0].0.to_be_bytes()).bytes(&cases[cases.len() - 1].0.to_be_bytes());
        } else {
            self.bytes(&(cases.len() as u32).to_be_bytes());
        }
        for &(key, target) in cases {
            if !is_table {
                self.bytes(&key.to_be_bytes());
            }
            self.offset(from, target, 4);
        }
        self
    }

    pub fn handler(&mut self, start: Label, end: Label, target: Label, catch_type: Option<u16>) -> &mut Self {
        self.handlers.push(([start, end, target], catch_type.unwrap_or(0)));
        self
    }

    /// Gives a line number to the instructions that follow.
    pub fn line(&mut self, line: u16) -> &mut Self {
        if self.lines.last().is_none_or(|last| last.1 != line) {
            self.lines.push((self.bci(), line));
        }
        self
    }

    /// `line_table_name` is the pool index of `LineNumberTable`, and is used only if a line was given.
    /// Returns `None` if a label is unbound, or if a jump or a table does not fit the format.
    pub fn finish(mut self, max_stack: u16, max_locals: u16, line_table_name: u16) -> Option<Vec<u8>> {
        for jump in &self.jumps {
            let offset = self.labels[jump.to.0]? as i32 - jump.from as i32;
            if jump.width == 2 {
                i16::try_from(offset).ok()?;
            }
            self.bytecode[jump.at..][..jump.width].copy_from_slice(&offset.to_be_bytes()[4 - jump.width..]);
        }
        let length = u16::try_from(self.bytecode.len()).ok()?;
        let mut tables = vec![u16::try_from(self.handlers.len()).ok()?];
        for (labels, catch_type) in self.handlers {
            for label in labels {
                tables.push(self.labels[label.0]? as u16);
            }
            tables.push(catch_type);
        }
        tables.push(u16::from(!self.lines.is_empty()));
        if !self.lines.is_empty() {
            let size = 2 + 4 * self.lines.len();
            tables.extend([line_table_name, (size >> 16) as u16, size as u16, self.lines.len() as u16]);
            tables.extend(self.lines.iter().flat_map(|&(bci, line)| [bci as u16, line]));
        }
        let head = [max_stack, max_locals, 0, length].into_iter().flat_map(u16::to_be_bytes);
        Some(head.chain(self.bytecode).chain(tables.into_iter().flat_map(u16::to_be_bytes)).collect())
    }
}
