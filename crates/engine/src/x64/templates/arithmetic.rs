//! Arithmetic, conversions and comparisons. Floating-point values travel as their bits.

use ijen_abi::Stub;
use ijen_abi::x64::{compare_floats, compare_longs, divide, float_to_integer, stub_argument};
use ijen_asm::Reg::*;
use ijen_asm::Width::*;
use ijen_asm::{AluOp, Cond, FloatOp, Operand, Precision, ShiftOp, Xmm};
use ijen_classfile::Kind;
use ijen_classfile::bytecode::BinaryOp;

use super::{Tier, load_value, stub_address, throw_if, width_of};

const LEFT: Xmm = Xmm(0);
const RIGHT: Xmm = Xmm(1);

fn precision_of(kind: Kind) -> Precision {
    if kind == Kind::Float { Precision::Single } else { Precision::Double }
}

fn pop_float(t: &mut impl Tier, register: Xmm, kind: Kind) {
    let source = match t.pop_operand(Rcx, kind) {
        Operand::Imm(bits) => {
            t.mov(W64, Rcx, bits);
            Rcx.into()
        }
        source => source,
    };
    t.mov_float(precision_of(kind), register, source);
}

fn push_float(t: &mut impl Tier, kind: Kind) {
    t.mov_float(precision_of(kind), Rax, LEFT);
    t.push_value(Rax, kind);
}

pub fn binary(t: &mut impl Tier, op: BinaryOp, kind: Kind) {
    use BinaryOp::*;
    if kind.is_floating() {
        return float_binary(t, op, kind);
    }
    let width = width_of(kind);
    let right = t.pop_operand(Rcx, if op.is_shift() { Kind::Int } else { kind });
    t.pop_value(Rax, kind);
    let in_rcx = |t: &mut super::Emitter| {
        if right != Rcx.into() {
            t.mov(W64, Rcx, right);
        }
    };
    let shift = |t: &mut super::Emitter, op| match right {
        Operand::Imm(count) => t.shift(op, width, Rax.into(), (count & (8 * kind.size() as i32 - 1)).into()),
        _ => {
            in_rcx(t);
            t.shift(op, width, Rax.into(), Rcx.into());
        }
    };
    match op {
        Add => t.alu(AluOp::Add, width, Rax.into(), right),
        Sub => t.alu(AluOp::Sub, width, Rax.into(), right),
        And => t.alu(AluOp::And, width, Rax.into(), right),
        Or => t.alu(AluOp::Or, width, Rax.into(), right),
        Xor => t.alu(AluOp::Xor, width, Rax.into(), right),
        Mul => match right {
            Operand::Imm(factor) => t.imul_imm(width, Rax, Rax, factor),
            _ => t.imul(width, Rax, right),
        },
        Shl => shift(t, ShiftOp::Shl),
        Shr => shift(t, ShiftOp::Sar),
        Ushr => shift(t, ShiftOp::Shr),
        Div | Rem => {
            in_rcx(t);
            t.test(width, Rcx, Rcx);
            throw_if(t, Cond::ZERO, Stub::ThrowDivisionByZero, &[]);
            divide(t, width, Rcx);
            if op == Rem {
                t.mov(width, Rax, Rdx);
            }
        }
    }
    t.push_value(Rax, kind);
}

fn float_binary(t: &mut impl Tier, op: BinaryOp, kind: Kind) {
    let op = match op {
        BinaryOp::Add => FloatOp::Add,
        BinaryOp::Sub => FloatOp::Sub,
        BinaryOp::Mul => FloatOp::Mul,
        BinaryOp::Div => FloatOp::Div,
        _ => return remainder(t, kind),
    };
    pop_float(t, RIGHT, kind);
    pop_float(t, LEFT, kind);
    t.float(op, precision_of(kind), LEFT, RIGHT);
    push_float(t, kind);
}

fn remainder(t: &mut impl Tier, kind: Kind) {
    for position in [1, 0] {
        t.pop_value(Rcx, kind);
        t.mov(W64, stub_argument(position), Rcx);
    }
    t.call_to(stub_address(if kind == Kind::Float { Stub::FloatRemainder } else { Stub::DoubleRemainder }));
    t.mov(W64, Rax, stub_argument(0));
    t.push_value(Rax, kind);
}

pub fn negate(t: &mut impl Tier, kind: Kind) {
    t.pop_value(Rax, kind);
    if kind.is_floating() {
        t.btc(width_of(kind), Rax, 8 * kind.size() as i32 - 1);
    } else {
        t.neg(width_of(kind), Rax);
    }
    t.push_value(Rax, kind);
}

pub fn convert(t: &mut impl Tier, from: Kind, to: Kind) {
    if from.is_floating() {
        pop_float(t, LEFT, from);
    } else {
        t.pop_value(Rax, from);
    }
    match (from.is_floating(), to.is_floating()) {
        (true, true) => t.float(FloatOp::Convert, precision_of(from), LEFT, LEFT),
        (false, true) => t.int_to_float(precision_of(to), LEFT, width_of(from), Rax),
        (true, false) => float_to_integer(t, width_of(to), Rax, precision_of(from), LEFT),
        (false, false) if to == Kind::Long => t.movsx(W64, Rax, W32, Rax),
        (false, false) if to == Kind::Int => {}
        (false, false) => load_value(t, Rax, to, Rax),
    }
    if to.is_floating() { push_float(t, to) } else { t.push_value(Rax, to) }
}

pub fn compare(t: &mut impl Tier, kind: Kind, unordered: i8) {
    if kind == Kind::Long {
        let right = t.pop_operand(Rcx, kind);
        t.pop_value(Rax, kind);
        compare_longs(t, Rax, Rax, right, Rcx);
    } else {
        pop_float(t, RIGHT, kind);
        pop_float(t, LEFT, kind);
        compare_floats(t, Rax, precision_of(kind), LEFT, RIGHT, unordered > 0);
    }
    t.push_value(Rax, Kind::Int);
}
