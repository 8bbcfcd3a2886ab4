//! Surviving an access to a mapped file that has been cut short, which the kernel answers with `SIGBUS`.

use std::arch::naked_asm;
use std::cell::Cell;

use crate::{Env, Exception, Thrown};

thread_local! {
    /// The stack pointer that [`leave`] expects while [`attempt`] runs, or zero.
    static RECOVERY: Cell<usize> = const { Cell::new(0) };
}

/// Runs `access`. Returns `None` if a fault has cut it short.
///
/// # Safety
/// `access` may be abandoned at any instruction, so it must own nothing that has a destructor.
#[inline]
pub unsafe fn attempt<R, F: Fn() -> R>(access: F) -> Option<R> {
    extern "C" fn run<R, F: Fn() -> R>(state: *mut ()) {
        // SAFETY: it is the pair that `attempt` passes.
        let (access, result) = unsafe { &mut *state.cast::<(F, Option<R>)>() };
        *result = Some(access());
    }
    let mut state = (access, None);
    // SAFETY: `run` gets the state that it expects.
    RECOVERY.with(|recovery| unsafe { enter((&raw mut state).cast(), run::<R, F>, recovery.as_ptr()) });
    state.1
}

/// The instruction and stack pointers with which a signal handler ends this thread's [`attempt`], if it is in one.
pub fn recovery() -> Option<(usize, usize)> {
    Some((leave as *const () as usize, RECOVERY.get())).filter(|&(_, sp)| sp != 0)
}

#[unsafe(naked)]
unsafe extern "C" fn enter(state: *mut (), run: extern "C" fn(*mut ()), recovery: *mut usize) {
    naked_asm!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push rdx",
        "mov [rdx], rsp",
        "call rsi",
        "jmp {leave}",
        leave = sym leave,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn leave() {
    naked_asm!("pop rdx; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp", "mov qword ptr [rdx], 0", "ret",)
}

impl Env<'_> {
    #[cold]
    pub fn throw_memory_fault(&mut self) -> Thrown {
        self.throw(Exception::Internal, "a fault occurred in an unsafe memory access operation")
    }
}
