//! Entries that do the work of a small method of the JDK at once, without a frame.

use std::mem::offset_of;

use ijen_abi::Stub;
use ijen_abi::object::REFERENT;
use ijen_abi::records::{ClassRecord, ThreadRecord};
use ijen_abi::x64::{ARGUMENTS, FRAME, field, jump_if_watched, load_class, stub_argument, thread};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, FloatOp, Mem, Precision, Xmm};
use ijen_classfile::{Kind, descriptor};
use ijen_runtime::{Class, Method, Thread};

use super::calls::{ARGUMENTS_END, load_arguments};
use super::emitter::{Emitter, stub};
use super::interpreter::interpreter;
use super::stubs::stub_address;
use super::templates::{load_value, store_value, width_of};
use crate::leaves;

#[derive(Clone, Copy, Debug)]
enum Shortcut {
    Construct,
    GetClass,
    /// The field of the thread at this offset.
    ThreadField(usize),
    SetThreadField(usize),
    /// Changes the count of critical sections.
    Pin(i32),
    /// The result has the bits of the argument.
    Identity,
    SquareRoot,
    RefersTo,
    Nothing,
    FullFence,
    Leaf {
        leaf: &'static leaves::Leaf,
        has_receiver: bool,
        is_native: bool,
    },
    Get(Kind),
    Put {
        kind: Kind,
        is_volatile: bool,
    },
    CompareAndExchange {
        kind: Kind,
        returns_success: bool,
    },
}

/// What gives the entries of this class's shortcuts, if it has any.
pub fn shortcuts_of(class: &Class) -> Option<fn(&Method) -> Option<usize>> {
    const OTHERS: [&[u8]; 7] = [
        b"java/lang/Thread",
        b"java/lang/VirtualThread",
        b"jdk/internal/vm/Continuation",
        b"java/lang/Float",
        b"java/lang/Double",
        b"java/lang/StrictMath",
        b"java/lang/ref/Reference",
    ];
    let has_some = class.loader().is_bootstrap() && (OTHERS.contains(&class.name()) || leaves::are_in(class.name()));
    has_some.then_some(|method| find(method).map(entry))
}

fn find(method: &Method) -> Option<Shortcut> {
    use Shortcut::*;
    let is_native = method.access().is_native();
    Some(match (method.class().name(), method.name()) {
        (b"java/lang/Object", b"<init>") => Construct,
        (b"java/lang/StrictMath", b"sqrt") => SquareRoot,
        (b"jdk/internal/misc/Unsafe", b"loadFence" | b"storeFence") => Nothing,
        _ if !is_native => return leaf(method),
        (b"java/lang/Object", b"getClass") => GetClass,
        (b"java/lang/Thread", b"currentThread") => ThreadField(offset_of!(ThreadRecord, current_thread)),
        (b"java/lang/Thread", b"currentCarrierThread") => ThreadField(offset_of!(ThreadRecord, carrier_thread)),
        (b"java/lang/Thread", b"scopedValueCache") => ThreadField(offset_of!(ThreadRecord, scoped_value_cache)),
        (b"java/lang/Thread", b"setScopedValueCache") => SetThreadField(offset_of!(ThreadRecord, scoped_value_cache)),
        (b"java/lang/Thread", b"ensureMaterializedForStackWalk") => Nothing,
        (b"java/lang/VirtualThread", name) if name.starts_with(b"notifyJvmti") => Nothing,
        (b"jdk/internal/vm/Continuation", b"pin") => Pin(1),
        (b"jdk/internal/vm/Continuation", b"unpin") => Pin(-1),
        (b"java/lang/Float", b"floatToRawIntBits" | b"intBitsToFloat") => Identity,
        (b"java/lang/Double", b"doubleToRawLongBits" | b"longBitsToDouble") => Identity,
        (b"java/lang/ref/Reference", b"refersTo0") => RefersTo,
        (b"jdk/internal/misc/Unsafe", b"fullFence") => FullFence,
        (b"jdk/internal/misc/Unsafe", name) => return unsafe_access(name, method.descriptor()),
        _ => return leaf(method),
    })
}

fn leaf(method: &Method) -> Option<Shortcut> {
    let (leaf, access) = (leaves::find(method)?, method.access());
    Some(Shortcut::Leaf { leaf, has_receiver: !access.is_static(), is_native: access.is_native() })
}

fn unsafe_access(name: &[u8], signature: &[u8]) -> Option<Shortcut> {
    let rest = signature.strip_prefix(b"(Ljava/lang/Object;J")?;
    let (kind, result) = (Kind::of(rest), descriptor::return_kind(signature));
    if name.starts_with(b"get") && kind == Kind::Void {
        Some(Shortcut::Get(result))
    } else if name.starts_with(b"put") {
        Some(Shortcut::Put { kind, is_volatile: name.ends_with(b"Volatile") })
    } else if name.starts_with(b"compareAnd") {
        Some(Shortcut::CompareAndExchange { kind, returns_success: name.starts_with(b"compareAndSet") })
    } else {
        None
    }
}

fn entry(shortcut: Shortcut) -> usize {
    stub(&format!("shortcut {shortcut:?}"), |a| generate(a, shortcut))
}

/// `Unsafe`'s base object. Null makes the offset an address.
const BASE: Reg = ARGUMENTS[1];
const PLACE: Mem = Mem::indexed(ARGUMENTS[2], BASE, 3, 0);
const OPERAND: usize = 4;

fn generate(a: &mut Emitter, shortcut: Shortcut) {
    let first = ARGUMENTS[0];
    match shortcut {
        Shortcut::Construct => {
            load_class(a, Rax, first);
            a.mov(W64, Rax, Mem::at(Rax, offset_of!(ClassRecord, class) as i32));
            a.cmp(W8, Mem::at(Rax, Class::HAS_FINALIZER), 0);
            a.jump_to_if(Cond::NotEqual, interpreter().finalizable_entry);
        }
        Shortcut::GetClass => {
            load_class(a, Rax, first);
            a.mov(W32, Rax, Mem::at(Rax, offset_of!(ClassRecord, shape.mirror) as i32));
        }
        Shortcut::ThreadField(offset) => a.mov(W32, Rax, thread(offset)),
        Shortcut::SetThreadField(offset) => a.mov(W32, thread(offset), first),
        Shortcut::Pin(change) => a.add(W32, thread(offset_of!(Thread, critical_sections)), change),
        Shortcut::Identity => a.mov(W64, Rax, first),
        Shortcut::SquareRoot => {
            a.mov_float(Precision::Double, Xmm(0), first);
            a.float(FloatOp::Sqrt, Precision::Double, Xmm(0), Xmm(0));
            a.mov_float(Precision::Double, Rax, Xmm(0));
        }
        Shortcut::RefersTo => {
            a.cmp(W32, field(first, REFERENT), ARGUMENTS[1]);
            set_result_if(a, Cond::Equal);
        }
        Shortcut::Nothing => {}
        Shortcut::FullFence => a.full_fence(),
        Shortcut::Leaf { leaf, has_receiver, is_native } => call_leaf(a, leaf, has_receiver, is_native),
        Shortcut::Get(Kind::Boolean) => {
            a.cmp(W8, PLACE, 0);
            set_result_if(a, Cond::NotEqual);
        }
        Shortcut::Get(kind) => load_value(a, Rax, kind, PLACE),
        Shortcut::Put { kind, is_volatile } => {
            store_value(a, PLACE, kind, ARGUMENTS[OPERAND]);
            if is_volatile {
                a.full_fence();
            }
            return return_after_store(a, kind);
        }
        Shortcut::CompareAndExchange { kind, returns_success } => {
            a.mov(width_of(kind), Rax, ARGUMENTS[OPERAND]);
            a.lock().cmpxchg(width_of(kind), PLACE, ARGUMENTS[OPERAND + usize::from(kind.slots())]);
            if returns_success {
                set_result_if(a, Cond::Equal);
            }
            return return_after_store(a, kind);
        }
    }
    a.ret();
}

fn set_result_if(a: &mut Emitter, cond: Cond) {
    a.set_if(cond, Rax);
    a.movzx(Rax, W8, Rax);
}

fn return_after_store(a: &mut Emitter, kind: Kind) {
    if !kind.is_reference() {
        return a.ret();
    }
    let watched = a.label();
    jump_if_watched(a, BASE, watched);
    a.ret();
    a.bind(watched);
    a.lea(W64, Rcx, PLACE);
    a.mov(W64, stub_argument(0), BASE);
    a.mov(W64, stub_argument(1), Rcx);
    a.jump_to(stub_address(Stub::RememberElement));
}

/// A `long` or `double` fills two of Java's argument registers and one of C's.
fn call_leaf(a: &mut Emitter, leaf: &leaves::Leaf, has_receiver: bool, is_native: bool) {
    let signature = leaf.descriptor.as_bytes();
    let kinds = has_receiver.then_some(Kind::Reference).into_iter().chain(descriptor::parameter_kinds(signature));
    let (mut slots, mut end) = (Vec::new(), 0);
    for kind in kinds {
        slots.push(end);
        end += usize::from(kind.slots());
    }
    a.open_frame();
    ARGUMENTS[..end].iter().for_each(|&register| a.push(register));
    for (&slot, register) in ijen_jit::Leaf::passed(&slots).iter().zip(ARGUMENTS) {
        if ARGUMENTS[slot] != register {
            a.mov(W64, register, ARGUMENTS[slot]);
        }
    }
    a.call_rust(leaf.function);
    if leaf.effects != ijen_jit::Leaf::Computes {
        let done = a.label();
        a.cmp(W64, Rax, if descriptor::return_kind(signature).is_reference() { 0 } else { leaves::DECLINED as i32 });
        a.jump_if_short(Cond::NotEqual, done);
        a.mov(W64, ARGUMENTS_END, FRAME);
        load_arguments(a);
        a.leave();
        a.jump_to(if is_native { interpreter().native_entry } else { interpreter().entry });
        a.bind(done);
    }
    a.leave();
}
