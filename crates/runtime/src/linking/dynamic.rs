//! Call sites that the class library links: `invokedynamic`, and calls of method and variable handles.

use std::mem::offset_of;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use ijen_abi::ObjRef;
use ijen_classfile::bytecode::{Instruction, InvokeKind};
use ijen_classfile::{Kind, descriptor};
use parking_lot::Mutex;

use super::slot::{self, Slot};
use crate::classes::{ConstantCell, Polymorphic};
use crate::execution::Activation;
use crate::memory::metadata::MetaSlice;
use crate::{Class, Env, Method, Obj, Result, vm};

/// A static method that takes a call's arguments, and then perhaps one more: the appendix.
#[repr(C)]
pub struct Adapter {
    method: u32,
    /// Its array is null if there is no appendix.
    appendix: ConstantCell,
}

impl Adapter {
    pub const METHOD: i32 = offset_of!(Self, method) as i32;
    pub const APPENDIX_ARRAY: i32 = offset_of!(Self, appendix.array) as i32;
    pub const APPENDIX_OFFSET: i32 = offset_of!(Self, appendix.offset) as i32;

    pub fn method(&self) -> &'static Method {
        // SAFETY: it was made from a method.
        unsafe { Method::at(self.method) }
    }

    pub fn appendix(&self) -> Option<ConstantCell> {
        Some(self.appendix).filter(|cell| !cell.array.is_null())
    }
}

/// JVMS 6.5: each `invokedynamic` instruction is linked on its own, even if it shares its constant pool entry.
pub(crate) struct CallSites {
    /// The bci and pool index of each.
    sites: Box<[(u32, u16)]>,
    slots: MetaSlice<AtomicU64>,
}

/// The uses of signature-polymorphic methods, by each method's address and descriptor.
#[derive(Default)]
pub(crate) struct Specializations(HashMap<(u32, Vec<u8>), &'static Method, FixedState>);

static SPECIALIZED: LazyLock<Mutex<Specializations>> = LazyLock::new(Mutex::default);

impl Specializations {
    /// Moves them into or out of a boot image.
    pub fn exchange(&mut self) {
        std::mem::swap(self, &mut SPECIALIZED.lock());
        self.0.reserve(1);
    }
}

impl Class {
    pub(super) fn new_adapter(
        &self,
        env: &mut Env<'_>,
        method: &'static Method,
        appendix: Option<Obj<'_>>,
    ) -> Result<Slot> {
        method.class().initialize(env)?;
        // The adapter may be a hidden class's, which nothing else keeps alive.
        let holder = method.class().mirror(env);
        self.new_constant_cell(env, Some(holder))?;
        let appendix = match appendix {
            Some(_) => self.new_constant_cell(env, appendix)?,
            None => ConstantCell { array: ObjRef::NULL, offset: 0 },
        };
        let adapter = MetaSlice::from_fn(1, |_| Adapter { method: method.address(), appendix });
        let slot = Slot::new(adapter.address(), 0, slot::ADAPTER);
        self.linkage.lock().adapters.push(adapter);
        Ok(slot)
    }

    pub(super) fn has_signature_polymorphic_methods(&self) -> bool {
        matches!(self.name(), b"java/lang/invoke/MethodHandle" | b"java/lang/invoke/VarHandle")
            && self.loader().is_bootstrap()
    }
}

impl Method {
    fn call_site(&self, bci: u32) -> (u16, &AtomicU64) {
        let sites = self.state().call_sites.get_or_init(|| {
            let instructions = self.code().into_iter().flat_map(|code| code.instructions());
            let sites: Box<[_]> = instructions
                .filter_map(|(bci, instruction)| match instruction {
                    Instruction::Invoke(InvokeKind::Dynamic, index) => Some((bci, index)),
                    _ => None,
                })
                .collect();
            CallSites { slots: MetaSlice::from_fn(sites.len(), |_| AtomicU64::new(0)), sites }
        });
        let position = sites.sites.binary_search_by_key(&bci, |site| site.0).expect("there is an invokedynamic");
        (sites.sites[position].1, &sites.slots[position])
    }

    /// The link slot of the `invokedynamic` at `bci`.
    pub fn call_site_slot(&self, bci: u32) -> &AtomicU64 {
        self.call_site(bci).1
    }

    /// For the `invokedynamic` at `bci`.
    pub fn link_call_site(&'static self, env: &mut Env<'_>, bci: u32) -> Result<Slot> {
        let (class, (index, site)) = (self.class(), self.call_site(bci));
        class.resolve_once(env, site, |env| {
            let (adapter, appendix) = vm().library.link_call_site(env, Activation { method: self, bci }, index)?;
            Ok(class.new_adapter(env, adapter, appendix)?.with(slot::INVOKE_DYNAMIC))
        })
    }

    /// JVMS 2.9.3.
    pub fn is_signature_polymorphic(&self) -> bool {
        self.access().is_native() && self.access().is_varargs() && self.class().has_signature_polymorphic_methods()
    }

    /// `invokeBasic` or a `linkTo` method as called with `descriptor`. Any other method is returned as it is.
    pub(super) fn specialized(&'static self, descriptor: &[u8]) -> &'static Self {
        let Some(polymorphic) = Polymorphic::named(self.name()) else { return self };
        let mut basic = vec![b'('];
        let erase = |basic: &mut Vec<u8>, kind: Kind| match kind.on_stack() {
            Kind::Reference => basic.extend(b"Ljava/lang/Object;"),
            kind => basic.push(kind.letter()),
        };
        descriptor::parameter_kinds(descriptor).for_each(|kind| erase(&mut basic, kind));
        basic.push(b')');
        erase(&mut basic, descriptor::return_kind(descriptor));
        SPECIALIZED.lock().0.entry((self.address(), basic.clone())).or_insert_with(|| {
            let method = &Box::leak(Box::new(MetaSlice::from_fn(1, |_| self.specialize(polymorphic, &basic))))[0];
            method.set_entry(vm().executor.polymorphic_entry(method));
            method
        })
    }
}
