//! The parts of the System V x86-64 calling convention that Rust cannot express.

use std::arch::naked_asm;

use ijen_classfile::Kind;
use ijen_runtime::execution::foreign::Place;
use smallvec::SmallVec;

/// The registers that carry arguments and results: `rdi`, `rsi`, `rdx`, `rcx`, `r8`, `r9`, `xmm0` to `xmm7`, and `rax`.
pub type Registers = [u64; 15];
pub const FIRST_FLOAT: usize = 6;
pub const RAX: usize = 14;

/// The index of a register in [`Registers`].
#[inline]
pub fn index_of(register: Place) -> usize {
    match register {
        Place::Vector(number) => FIRST_FLOAT + usize::from(number),
        Place::Integer(number) => [RAX, 3, 2, RAX, RAX, RAX, 1, 0, 4, 5][usize::from(number)],
        _ => unreachable!("{register:?} is no register"),
    }
}

/// A primitive as Java has it, from the low bits that C sets.
pub fn normalized(kind: Kind, bits: u64) -> u64 {
    match kind {
        Kind::Boolean => (bits as u8 != 0).into(),
        Kind::Byte => bits as i8 as u64,
        Kind::Char => (bits as u16).into(),
        Kind::Short => bits as i16 as u64,
        _ => bits,
    }
}

/// A result of any type: it travels in both `rax` and `xmm0`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Returned {
    integer: u64,
    float: f64,
}

impl Returned {
    pub const fn of(bits: u64) -> Self {
        Self { integer: bits, float: f64::from_bits(bits) }
    }
}

/// A call of a C function whose type is known only at run time.
#[derive(Default)]
pub struct Call {
    /// The arguments before the call, and the results after it.
    pub registers: Registers,
    integers: usize,
    floats: usize,
    stack: SmallVec<[u64; 8]>,
}

impl Call {
    /// Puts the next argument where the convention has it.
    #[inline]
    pub fn push(&mut self, bits: u64, is_float: bool) {
        let (range, used) =
            if is_float { (FIRST_FLOAT..RAX, &mut self.floats) } else { (0..FIRST_FLOAT, &mut self.integers) };
        match self.registers[range].get_mut(*used) {
            Some(register) => *register = bits,
            None => self.stack.push(bits),
        }
        *used += 1;
        // A variadic function is told how many floating-point registers to save.
        self.registers[RAX] = self.floats.min(RAX - FIRST_FLOAT) as u64;
    }

    /// # Safety
    /// `function` must take these arguments.
    #[inline]
    pub unsafe fn make(&mut self, function: usize) {
        // SAFETY: the caller vouches for the function.
        unsafe { call(function, &mut self.registers, self.stack.as_ptr(), self.stack.len()) }
    }
}

#[unsafe(naked)]
unsafe extern "C" fn call(function: usize, registers: &mut Registers, stack: *const u64, words: usize) {
    naked_asm!(
        ".cfi_startproc; push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "push rsi; mov r11, rdi; mov r10, rsi",
        "test cl, 1; jnz 3f; push rax; jmp 3f",
        "2: push qword ptr [rdx + rcx * 8]",
        "3: sub rcx, 1; jae 2b",
        "mov rdi, [r10]; mov rsi, [r10 + 8]; mov rdx, [r10 + 16]",
        "mov rcx, [r10 + 24]; mov r8, [r10 + 32]; mov r9, [r10 + 40]; mov rax, [r10 + 112]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movq xmm\\n, qword ptr [r10 + 48 + 8 * \\n]; .endr",
        "call r11; mov r10, [rbp - 8]",
        "mov [r10 + 112], rax; mov [r10 + 16], rdx; movq qword ptr [r10 + 48], xmm0; movq qword ptr [r10 + 56], xmm1",
        "leave; .cfi_def_cfa rsp, 8; ret; .cfi_endproc",
    )
}

/// Takes a thunk's context, the caller's registers, in which it leaves the results, and the stack arguments.
pub type Receiver = unsafe extern "C" fn(usize, &mut Registers, *const u64);
pub const THUNK_BYTES: usize = 32;

/// The code of a C function of any type that hands its call to `receiver`.
pub fn thunk(receiver: Receiver, context: usize) -> Vec<u8> {
    const MOV_R10: [u8; 2] = [0x49, 0xBA];
    const MOV_R11: [u8; 2] = [0x49, 0xBB];
    const MOV_RAX: [u8; 2] = [0x48, 0xB8];
    const JMP_RAX: [u8; 2] = [0xFF, 0xE0];
    let [context, receiver, receive] =
        [context, receiver as usize, receive as *const () as usize].map(usize::to_le_bytes);
    [&MOV_R10[..], &context, &MOV_R11, &receiver, &MOV_RAX, &receive, &JMP_RAX].concat()
}

/// # Safety
/// There must be a thunk at `address`.
pub unsafe fn thunk_context(address: usize) -> usize {
    // SAFETY: it is the operand of the first instruction.
    unsafe { ((address + 2) as *const usize).read_unaligned() }
}

#[unsafe(naked)]
unsafe extern "C" fn receive() {
    naked_asm!(
        ".cfi_startproc; sub rsp, 120; .cfi_def_cfa_offset 128",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9; mov [rsp + 112], rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movq qword ptr [rsp + 48 + 8 * \\n], xmm\\n; .endr",
        "mov rdi, r10; mov rsi, rsp; lea rdx, [rsp + 128]; call r11",
        "mov rax, [rsp + 112]; mov rdx, [rsp + 16]; movq xmm0, qword ptr [rsp + 48]; movq xmm1, qword ptr [rsp + 56]",
        "add rsp, 120; .cfi_def_cfa_offset 8; ret; .cfi_endproc",
    )
}

/// What a `va_list` parameter points to.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    float_offset: u32,
    stack: *const u64,
    registers: *const u8,
}

impl VaList {
    /// The bits of the next argument. A `float` arrives as a `double`.
    ///
    /// # Safety
    /// There must be such an argument.
    pub unsafe fn next(&mut self, is_float: bool) -> u64 {
        let (offset, end, step) =
            if is_float { (&mut self.float_offset, 176, 16) } else { (&mut self.integer_offset, 48, 8) };
        // SAFETY: the caller vouches for the argument.
        unsafe {
            if *offset < end {
                *offset += step;
                return self.registers.add((*offset - step) as usize).cast::<u64>().read();
            }
            self.stack = self.stack.add(1);
            self.stack.sub(1).read()
        }
    }
}

/// The body of a naked variadic function. It calls `$target` with the `$named` integer arguments, then a `va_list` in
/// `$register`. The list is at `rsp`, and the registers are saved from `rsp + 32` on.
macro_rules! forward_variadic {
    ($target:path, $named:literal, $register:literal) => {
        std::arch::naked_asm!(
            ".cfi_startproc; sub rsp, 216; .cfi_def_cfa_offset 224",
            "mov [rsp + 48], rdx; mov [rsp + 56], rcx; mov [rsp + 64], r8; mov [rsp + 72], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movaps [rsp + 80 + 16 * \\n], xmm\\n; .endr",
            "mov dword ptr [rsp], {offset}; mov dword ptr [rsp + 4], 48",
            "lea rax, [rsp + 224]; mov [rsp + 8], rax; lea rax, [rsp + 32]; mov [rsp + 16], rax",
            concat!("mov ", $register, ", rsp"),
            "call {target}; add rsp, 216; .cfi_def_cfa_offset 8; ret; .cfi_endproc",
            offset = const 8 * $named,
            target = sym $target,
        )
    };
}
pub(crate) use forward_variadic;

#[cfg(test)]
mod tests {
    use super::*;

    unsafe extern "C" fn weigh(count: usize, _: usize, list: &mut VaList) -> Returned {
        let term = |position| {
            // SAFETY: the test passes that many pairs.
            let (integer, float) = unsafe { (list.next(false), f64::from_bits(list.next(true))) };
            position as u64 * (integer + float as u64)
        };
        Returned::of((1..=count).map(term).sum())
    }

    #[unsafe(naked)]
    unsafe extern "C" fn weigh_variadic() {
        forward_variadic!(weigh, 2, "rdx")
    }

    #[test]
    fn arguments_keep_their_order_past_the_registers() {
        for count in 0..14 {
            let mut call = Call::default();
            [count, 0].into_iter().for_each(|bits| call.push(bits, false));
            for position in 1..=count {
                call.push(position, false);
                call.push((100.0 * position as f64).to_bits(), true);
            }
            // SAFETY: the arguments are those that `weigh` reads.
            unsafe { call.make(weigh_variadic as *const () as usize) };
            assert_eq!(call.registers[RAX], (1..=count).map(|position| 101 * position * position).sum());
        }
    }
}
