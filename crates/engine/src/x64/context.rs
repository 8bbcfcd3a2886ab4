//! The registers of a thread that a signal has interrupted.

use ijen_asm::MemoryAccess;
use ijen_runtime::execution::frame::BYTECODE;
use libc::{REG_R8, REG_R14, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};

/// Where the kernel keeps the first eight registers, by their number. The others follow in order from `REG_R8`.
const LOW_REGISTERS: [i32; 8] = [REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI];

#[repr(transparent)]
pub struct Context(libc::ucontext_t);

impl Context {
    fn get(&self, register: i32) -> usize {
        self.0.uc_mcontext.gregs[register as usize] as usize
    }

    fn set(&mut self, register: i32, value: usize) {
        self.0.uc_mcontext.gregs[register as usize] = value as i64;
    }

    pub fn pc(&self) -> usize {
        self.get(REG_RIP)
    }

    pub fn fp(&self) -> usize {
        self.get(REG_RBP)
    }

    pub fn jump(&mut self, target: usize) {
        self.set(REG_RIP, target);
    }

    pub fn unwind_to(&mut self, pc: usize, sp: usize) {
        self.set(REG_RSP, sp);
        self.jump(pc);
    }

    /// A load gives zero, which is in whatever range the compiler has assumed for it.
    ///
    /// # Safety
    /// The interrupted instruction must have a ModRM memory operand.
    pub unsafe fn skip_memory_access(&mut self) {
        // SAFETY: only bytes of the instruction are read.
        let access = MemoryAccess::decode(|at| unsafe { *((self.pc() + at) as *const u8) });
        if let Some(register) = access.loaded {
            self.set(LOW_REGISTERS.get(register as usize).copied().unwrap_or(REG_R8 + register as i32 - 8), 0);
        }
        self.jump(self.pc() + access.length);
    }

    /// Goes on as if the interrupted instruction had been a call of `target`, which must not return.
    ///
    /// # Safety
    /// The word below the stack pointer must be unused.
    pub unsafe fn call(&mut self, target: usize) {
        let sp = self.get(REG_RSP) - 8;
        // SAFETY: the caller vouches for the word, and the kernel leaves the red zone alone.
        unsafe { *(sp as *mut usize) = self.pc() + 1 };
        self.set(REG_RSP, sp);
        self.jump(target);
    }

    /// # Safety
    /// The thread must have been executing an instruction in the interpreter.
    pub unsafe fn call_from_interpreter(&mut self, target: usize) {
        // SAFETY: the frame is an interpreted one, and `r14` points at its instruction.
        unsafe {
            *(self.fp().wrapping_add_signed(BYTECODE as isize) as *mut usize) = self.get(REG_R14);
            self.call(target);
        }
    }
}
