//! Faults: those on null and past the end of a mapped file become exceptions. Any other ends the process with a report.

use std::fmt::Write;

use ijen_abi::Stub;
use ijen_abi::address::{HEAP, NULL_GUARD};
use ijen_classfile::mutf8;
use ijen_runtime::execution::code::{Code, CodeKind};
use ijen_runtime::execution::{Activation, Frame};
use ijen_runtime::memory::faults;
use ijen_runtime::{Env, Thread};

use crate::optimizing;
use crate::x64::{self, Context};

const FAULTS: [(i32, &str); 4] =
    [(libc::SIGSEGV, "SIGSEGV"), (libc::SIGBUS, "SIGBUS"), (libc::SIGILL, "SIGILL"), (libc::SIGFPE, "SIGFPE")];
const REPORTED_FRAMES: usize = 100;

pub fn install() {
    // The handler must not be the first to ask for it.
    x64::stub_address(Stub::ThrowNullPointer);
    // SAFETY: zero is a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        for (signal, _) in FAULTS {
            libc::sigaction(signal, &raw const action, std::ptr::null_mut());
        }
    }
}

extern "C" fn on_fault(signal: i32, info: &libc::siginfo_t, context: &mut Context) {
    // SAFETY: these signals come with an address.
    let (address, pc) = (unsafe { info.si_addr() } as usize, context.pc());
    // Without a page fault, as for an address that is not canonical, the address reads as zero.
    let is_null = signal == libc::SIGSEGV && info.si_code != libc::SI_KERNEL && address < NULL_GUARD;
    if let Some(code) = Code::containing(pc).filter(|_| is_null) {
        let throw = x64::stub_address(Stub::ThrowNullPointer);
        match code.kind {
            // SAFETY: the thread was running that code, in a frame of its own.
            CodeKind::Interpreter => return unsafe { context.call_from_interpreter(throw) },
            // SAFETY: as above.
            CodeKind::Baseline(_) => return unsafe { context.call(throw) },
            _ => {}
        }
        if let Some(target) = optimizing::null_check_target(code, pc) {
            return context.jump(target);
        }
    }
    let is_past_file = signal == libc::SIGBUS && info.si_code == libc::BUS_ADRERR && address >= HEAP.end;
    if !(is_past_file && survive_file_fault(context)) {
        crash(signal, address, context);
    }
}

/// As in HotSpot, generated code skips the access, and the thread's next poll throws `InternalError`.
fn survive_file_fault(context: &mut Context) -> bool {
    if let Some((pc, sp)) = faults::recovery() {
        context.unwind_to(pc, sp);
        return true;
    }
    // Only these inline the accesses of `Unsafe`.
    let code =
        Code::containing(context.pc()).filter(|code| matches!(code.kind, CodeKind::Optimized(_) | CodeKind::Stubs));
    let Some(thread) = code.and(Thread::current()) else { return false };
    // SAFETY: generated code reaches memory outside the VM's own through ModRM operands alone.
    unsafe { context.skip_memory_access() };
    thread.note_fault();
    true
}

fn print(text: &str) {
    // SAFETY: the buffer is valid. Standard error's lock may be held by the code that crashed.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

/// Returns with the default action in place, so that the fault happens again and ends the process.
fn crash(signal: i32, address: usize, context: &Context) {
    for (signal, _) in FAULTS {
        // SAFETY: the default action is always valid.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let name = FAULTS.iter().find(|fault| fault.0 == signal).map_or("a signal", |fault| fault.1);
    let (pc, code) = (context.pc(), Code::containing(context.pc()));
    let place = match code.map(|code| &code.kind) {
        None => "native code or the VM",
        Some(CodeKind::Interpreter) => "the interpreter",
        Some(CodeKind::Baseline(_)) => "baseline code",
        Some(CodeKind::Optimized(_)) => "optimised code",
        Some(CodeKind::Entry | CodeKind::Stubs) => "a stub",
    };
    print(&format!("Error: Ijen crashed with {name} in {place} (instruction {pc:#x}, address {address:#x})\n"));
    let Some(thread) = Thread::current() else { return };
    // SAFETY: the process is ending, and this only reads.
    let env = unsafe { Env::in_open_scope(thread) };
    let report = |frame: Frame| frame.activations(&mut print_activation);
    match code {
        None => env.frames().take(REPORTED_FRAMES).for_each(report),
        Some(code) => {
            // Optimised code is described only at its calls, and a stub has no frame of its own.
            let top = Frame { fp: context.fp(), pc: pc + 1, code, exit: 0 };
            top.unoptimized().into_iter().for_each(print_activation);
            let callers = std::iter::successors(Some(top), |frame| (!frame.is_entry()).then(|| frame.caller()));
            callers.skip(1).take(REPORTED_FRAMES).for_each(report);
        }
    }
    // A signal that another process sent would not come again.
    // SAFETY: `raise` has no preconditions.
    unsafe { libc::raise(signal) };
}

fn print_activation(Activation { method, bci }: Activation) {
    let mut line = format!("\tat {}.{}", method.class(), mutf8::to_str(method.name()));
    let _ = match method.code().map(|code| code.line_at(bci)) {
        Some(Some(number)) => writeln!(line, " (line {number})"),
        Some(None) => writeln!(line, " (bytecode {bci})"),
        None => writeln!(line, " (native method)"),
    };
    print(&line);
}
