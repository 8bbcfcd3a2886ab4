//! From bytes to [`Instruction`]s.

use super::{BinaryOp, Comparison, Condition, Instruction, InvokeKind, Opcode, StackOp, Switch};
use crate::Kind::{self, Byte, Char, Double, Float, Int, Long, Reference, Short};
use crate::reader::{u16_at, u32_at};

/// The order in which each typed family of opcodes runs.
const KINDS: [Kind; 8] = [Int, Long, Float, Double, Reference, Byte, Char, Short];

/// The instruction at `bci` of verified code, and the bci of the next.
#[inline(always)]
pub fn decode(code: &[u8], bci: u32) -> (Instruction<'_>, u32) {
    try_decode(code, bci).expect("malformed bytecode")
}

/// `None` if the instruction is unknown, malformed or cut short. Its targets and indexes are not checked.
#[inline(always)]
pub fn try_decode(code: &[u8], bci: u32) -> Option<(Instruction<'_>, u32)> {
    use Instruction as I;
    use Opcode as O;

    let rest = code.get(bci as usize..)?;
    let opcode = Opcode::from_byte(*rest.first()?)?;
    let Some(length) = opcode.length() else {
        return if opcode == O::Wide { decode_wide(rest, bci) } else { decode_switch(rest, bci, opcode) };
    };
    let bytes = rest.get(..length as usize)?;
    let after = |first: Opcode| opcode as usize - first as usize;
    let index = || u16_at(bytes, 1);
    let near = || bci.wrapping_add_signed((index() as i16).into());
    let far = || bci.wrapping_add(u32_at(bytes, 1));
    let comparison = |first: Opcode| {
        use Comparison::*;
        [Eq, Ne, Lt, Ge, Gt, Le][after(first)]
    };

    #[rustfmt::skip]
    let instruction = match opcode {
        O::Nop => I::Nop,
        O::AconstNull => I::NullConst,
        O::IconstM1 | O::Iconst0 | O::Iconst1 | O::Iconst2 | O::Iconst3 | O::Iconst4 | O::Iconst5 => {
            I::IntConst(after(O::IconstM1) as i32 - 1)
        }
        O::Lconst0 | O::Lconst1 => I::LongConst(after(O::Lconst0) as i64),
        O::Fconst0 | O::Fconst1 | O::Fconst2 => I::FloatConst(after(O::Fconst0) as f32),
        O::Dconst0 | O::Dconst1 => I::DoubleConst(after(O::Dconst0) as f64),
        O::Bipush => I::IntConst((bytes[1] as i8).into()),
        O::Sipush => I::IntConst((index() as i16).into()),
        O::Ldc => I::Ldc(bytes[1].into()),
        O::LdcW => I::Ldc(index()),
        O::Ldc2W => I::Ldc2(index()),
        O::Iload | O::Lload | O::Fload | O::Dload | O::Aload => I::Load(KINDS[after(O::Iload)], bytes[1].into()),
        O::Iload0 | O::Iload1 | O::Iload2 | O::Iload3 | O::Lload0 | O::Lload1 | O::Lload2 | O::Lload3
        | O::Fload0 | O::Fload1 | O::Fload2 | O::Fload3 | O::Dload0 | O::Dload1 | O::Dload2 | O::Dload3
        | O::Aload0 | O::Aload1 | O::Aload2 | O::Aload3 => {
            I::Load(KINDS[after(O::Iload0) / 4], after(O::Iload0) as u16 % 4)
        }
        O::Istore | O::Lstore | O::Fstore | O::Dstore | O::Astore => I::Store(KINDS[after(O::Istore)], bytes[1].into()),
        O::Istore0 | O::Istore1 | O::Istore2 | O::Istore3 | O::Lstore0 | O::Lstore1 | O::Lstore2 | O::Lstore3
        | O::Fstore0 | O::Fstore1 | O::Fstore2 | O::Fstore3 | O::Dstore0 | O::Dstore1 | O::Dstore2 | O::Dstore3
        | O::Astore0 | O::Astore1 | O::Astore2 | O::Astore3 => {
            I::Store(KINDS[after(O::Istore0) / 4], after(O::Istore0) as u16 % 4)
        }
        O::Iaload | O::Laload | O::Faload | O::Daload | O::Aaload | O::Baload | O::Caload | O::Saload => {
            I::ArrayLoad(KINDS[after(O::Iaload)])
        }
        O::Iastore | O::Lastore | O::Fastore | O::Dastore | O::Aastore | O::Bastore | O::Castore | O::Sastore => {
            I::ArrayStore(KINDS[after(O::Iastore)])
        }
        O::Pop | O::Pop2 | O::Dup | O::DupX1 | O::DupX2 | O::Dup2 | O::Dup2X1 | O::Dup2X2 | O::Swap => {
            use StackOp::*;
            I::Stack([Pop, Pop2, Dup, DupX1, DupX2, Dup2, Dup2X1, Dup2X2, Swap][after(O::Pop)])
        }
        O::Iadd | O::Ladd | O::Fadd | O::Dadd | O::Isub | O::Lsub | O::Fsub | O::Dsub
        | O::Imul | O::Lmul | O::Fmul | O::Dmul | O::Idiv | O::Ldiv | O::Fdiv | O::Ddiv
        | O::Irem | O::Lrem | O::Frem | O::Drem => {
            use BinaryOp::*;
            I::Binary([Add, Sub, Mul, Div, Rem][after(O::Iadd) / 4], KINDS[after(O::Iadd) % 4])
        }
        O::Ineg | O::Lneg | O::Fneg | O::Dneg => I::Negate(KINDS[after(O::Ineg)]),
        O::Ishl | O::Lshl | O::Ishr | O::Lshr | O::Iushr | O::Lushr
        | O::Iand | O::Land | O::Ior | O::Lor | O::Ixor | O::Lxor => {
            use BinaryOp::*;
            I::Binary([Shl, Shr, Ushr, And, Or, Xor][after(O::Ishl) / 2], KINDS[after(O::Ishl) % 2])
        }
        O::Iinc => I::Increment { local: bytes[1].into(), delta: (bytes[2] as i8).into() },
        O::I2l | O::I2f | O::I2d => I::Convert(Int, [Long, Float, Double][after(O::I2l)]),
        O::L2i | O::L2f | O::L2d => I::Convert(Long, [Int, Float, Double][after(O::L2i)]),
        O::F2i | O::F2l | O::F2d => I::Convert(Float, [Int, Long, Double][after(O::F2i)]),
        O::D2i | O::D2l | O::D2f => I::Convert(Double, [Int, Long, Float][after(O::D2i)]),
        O::I2b | O::I2c | O::I2s => I::Convert(Int, [Byte, Char, Short][after(O::I2b)]),
        O::Lcmp => I::Compare { kind: Long, unordered: 0 },
        O::Fcmpl => I::Compare { kind: Float, unordered: -1 },
        O::Fcmpg => I::Compare { kind: Float, unordered: 1 },
        O::Dcmpl => I::Compare { kind: Double, unordered: -1 },
        O::Dcmpg => I::Compare { kind: Double, unordered: 1 },
        O::Ifeq | O::Ifne | O::Iflt | O::Ifge | O::Ifgt | O::Ifle => I::If(Condition::Zero(comparison(O::Ifeq)), near()),
        O::IfIcmpeq | O::IfIcmpne | O::IfIcmplt | O::IfIcmpge | O::IfIcmpgt | O::IfIcmple => {
            I::If(Condition::Ints(comparison(O::IfIcmpeq)), near())
        }
        O::IfAcmpeq | O::IfAcmpne => I::If(Condition::References(comparison(O::IfAcmpeq)), near()),
        O::Ifnull | O::Ifnonnull => I::If(Condition::Null(comparison(O::Ifnull)), near()),
        O::Goto => I::Goto(near()),
        O::GotoW => I::Goto(far()),
        O::Jsr => I::Jsr(near()),
        O::JsrW => I::Jsr(far()),
        O::Ret => I::Ret(bytes[1].into()),
        O::Ireturn | O::Lreturn | O::Freturn | O::Dreturn | O::Areturn => I::Return(KINDS[after(O::Ireturn)]),
        O::Return => I::Return(Kind::Void),
        O::Getstatic => I::GetStatic(index()),
        O::Putstatic => I::PutStatic(index()),
        O::Getfield => I::GetField(index()),
        O::Putfield => I::PutField(index()),
        O::Invokevirtual => I::Invoke(InvokeKind::Virtual, index()),
        O::Invokespecial => I::Invoke(InvokeKind::Special, index()),
        O::Invokestatic => I::Invoke(InvokeKind::Static, index()),
        O::Invokeinterface => I::Invoke(InvokeKind::Interface, index()),
        O::Invokedynamic => I::Invoke(InvokeKind::Dynamic, index()),
        O::New => I::New(index()),
        O::Newarray => I::NewArray(Kind::from_array_type(bytes[1])?),
        O::Anewarray => I::NewReferenceArray(index()),
        O::Multianewarray => I::MultiNewArray { class: index(), dimensions: bytes[3] },
        O::Arraylength => I::ArrayLength,
        O::Athrow => I::Throw,
        O::Checkcast => I::CheckCast(index()),
        O::Instanceof => I::InstanceOf(index()),
        O::Monitorenter => I::MonitorEnter,
        O::Monitorexit => I::MonitorExit,
        O::Tableswitch | O::Lookupswitch | O::Wide => unreachable!("these have no fixed length"),
    };
    Some((instruction, bci + length))
}

fn decode_wide(rest: &[u8], bci: u32) -> Option<(Instruction<'_>, u32)> {
    let local = u16_at(rest.get(..4)?, 2);
    // What is widened is an instruction that takes a local, so its narrow form says what it does.
    let instruction = match try_decode(&[rest[1], 0, 0], 0)? {
        (Instruction::Load(kind, _), 2) => Instruction::Load(kind, local),
        (Instruction::Store(kind, _), 2) => Instruction::Store(kind, local),
        (Instruction::Ret(_), _) => Instruction::Ret(local),
        (Instruction::Increment { .. }, _) => {
            return Some((Instruction::Increment { local, delta: u16_at(rest.get(..6)?, 4) as i16 }, bci + 6));
        }
        _ => return None,
    };
    Some((instruction, bci + 4))
}

fn decode_switch(rest: &[u8], bci: u32, opcode: Opcode) -> Option<(Instruction<'_>, u32)> {
    let padded = 4 - bci as usize % 4;
    let word = |number: usize| Some(u32_at(rest.get(padded + 4 * number..)?.get(..4)?, 0) as i32);
    let (low, start, size) = if opcode == Opcode::Tableswitch {
        let last = usize::try_from(i64::from(word(2)?) - i64::from(word(1)?)).ok()?;
        (word(1), padded + 12, 4 * (last + 1))
    } else {
        (None, padded + 8, 8 * usize::try_from(word(1)?).ok()?)
    };
    let switch =
        Switch { bci, default: bci.wrapping_add_signed(word(0)?), low, entries: rest.get(start..start + size)? };
    Some((Instruction::Switch(switch), bci + (start + size) as u32))
}

/// Each bci of verified code, with the instruction there.
#[derive(Clone, Debug)]
pub struct Instructions<'a> {
    code: &'a [u8],
    next: u32,
}

impl<'a> Instructions<'a> {
    pub fn new(code: &'a [u8]) -> Self {
        Self { code, next: 0 }
    }

    /// The bci that follows the instruction last returned.
    pub fn next_bci(&self) -> u32 {
        self.next
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = (u32, Instruction<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (self.code.len() > self.next as usize).then(|| {
            let (instruction, next) = decode(self.code, self.next);
            (std::mem::replace(&mut self.next, next), instruction)
        })
    }
}
