//! Resolving a class's constant pool entries for the instructions that use them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use ijen_abi::records::ShapeKind;
use ijen_classfile::bytecode::{Instruction, InvokeKind, Opcode};
use ijen_classfile::{Constant, Kind, mutf8};

use super::slot::{self, Slot};
use super::{Adapter, MethodReference};
use crate::classes::{ConstantCell, Dispatch, Editions};
use crate::memory::known_classes::LINKAGE_ERROR;
use crate::memory::metadata::MetaSlice;
use crate::{Class, Env, Exception, Field, Method, Result, Text, Value, vm};

/// What link slots point to, and how resolutions have failed.
#[derive(Default)]
pub(crate) struct Linkage {
    /// By the address of the slot.
    failures: BTreeMap<usize, ConstantCell>,
    pub(super) adapters: Vec<MetaSlice<Adapter>>,
    wide_constants: Vec<MetaSlice<u64>>,
    pub initialization_error: Option<ConstantCell>,
    /// Why the nest host that the class names is not its host.
    pub(super) nest_host_error: Option<Box<str>>,
    pub editions: Option<Box<Editions>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct FieldAccess {
    pub is_static: bool,
    pub is_store: bool,
}

impl FieldAccess {
    pub fn flag(self) -> u8 {
        match (self.is_static, self.is_store) {
            (false, false) => slot::GET_FIELD,
            (false, true) => slot::PUT_FIELD,
            (true, false) => slot::GET_STATIC,
            (true, true) => slot::PUT_STATIC,
        }
    }
}

impl Class {
    #[inline]
    pub(crate) fn link_slots(&self) -> &MetaSlice<AtomicU64> {
        // SAFETY: zero is an unresolved slot.
        self.links.get_or_init(|| unsafe { MetaSlice::zeroed(self.image().constant_count().into()) })
    }

    /// The slot for a constant pool entry.
    #[inline]
    pub fn link_slot(&self, index: u16) -> &AtomicU64 {
        &self.link_slots()[usize::from(index)]
    }

    #[inline]
    pub fn link_state(&self, index: u16) -> Slot {
        Slot(self.link_slot(index).load(Ordering::Acquire))
    }

    /// Resolves a slot once: the first result, or the first `LinkageError`, is what every later attempt gets.
    pub(super) fn resolve_once(
        &self,
        env: &mut Env<'_>,
        slot: &AtomicU64,
        resolve: impl for<'i> FnOnce(&mut Env<'i>) -> Result<Slot>,
    ) -> Result<Slot> {
        let key = slot.as_ptr() as usize;
        let resolved = || Some(Slot(slot.load(Ordering::Acquire))).filter(|slot| !slot.is_empty());
        if let Some(resolved) = resolved() {
            return Ok(resolved);
        }
        let settled = |linkage: &Linkage| resolved().map(Ok).or_else(|| linkage.failures.get(&key).copied().map(Err));
        let earlier = settled(&self.linkage.lock());
        env.scope(|env| {
            let outcome = match earlier {
                Some(outcome) => outcome,
                None => {
                    let attempt = match resolve(env) {
                        Err(thrown) if !env.is_pending(&LINKAGE_ERROR) => return Err(thrown),
                        Err(thrown) => {
                            let error = env.catch(thrown);
                            Err((error, self.new_constant_cell(env, Some(error))?))
                        }
                        Ok(resolved) => Ok(resolved),
                    };
                    let mut linkage = self.linkage.lock();
                    match (settled(&linkage), attempt) {
                        (Some(raced), _) => raced,
                        (None, Ok(resolved)) => {
                            slot.store(resolved.0, Ordering::Release);
                            Ok(resolved)
                        }
                        (None, Err((error, cell))) => {
                            linkage.failures.insert(key, cell);
                            return Err(env.throw_object(error));
                        }
                    }
                }
            };
            outcome.map_err(|cell| {
                let earlier = cell.get(env).expect("a failure holds its error");
                env.throw_again(earlier)
            })
        })
    }

    fn enable(&self, index: u16, flags: u8) {
        self.link_slot(index).fetch_or(flags.into(), Ordering::Release);
    }

    /// The class of a `Class` entry, if that has been resolved.
    #[inline]
    pub fn resolved_class(&self, index: u16) -> Option<&'static Self> {
        let slot = self.link_state(index);
        // SAFETY: the entry is a class.
        (!slot.is_empty()).then(|| unsafe { slot.class() })
    }

    /// The field of a `Fieldref` entry, if that has been resolved.
    pub fn resolved_field(&self, index: u16) -> Option<Field> {
        let slot = Some(self.link_state(index)).filter(|slot| !slot.is_empty())?;
        // SAFETY: the entry is a field.
        unsafe { slot.field_class() }.declared_field(&self.image().member_ref(index).key())
    }

    /// JVMS 5.4.3.1.
    pub fn resolve_class(&'static self, env: &mut Env<'_>, index: u16) -> Result<&'static Self> {
        let slot = self.resolve_once(env, self.link_slot(index), |env| {
            let name = self.image().class_name(index);
            // No loader knows a hidden class, not even by the name in its class file.
            if name == self.image().name() {
                return Ok(Slot::of_class(self.original()));
            }
            let class = self.loader().resolve(env, name)?;
            self.check_class_access(env, class)?;
            Ok(Slot::of_class(class))
        })?;
        // SAFETY: the entry is a class.
        Ok(unsafe { slot.class() })
    }

    /// For `new`.
    pub fn link_new(&'static self, env: &mut Env<'_>, index: u16) -> Result<Slot> {
        let class = self.resolve_class(env, index)?;
        if class.access().is_abstract() || class.is_interface() {
            return Err(env.throw(Exception::Instantiation, class));
        }
        if class.shape().kind == ShapeKind::Mirror {
            return Err(env.throw(Exception::IllegalAccess, class));
        }
        class.initialize(env)?;
        if class.is_initialized() {
            self.enable(index, slot::NEW);
        }
        Ok(Slot::of_class(class))
    }

    /// For `ldc` and its wider forms, and any instruction that needs no more than a class.
    pub fn link_constant(&'static self, env: &mut Env<'_>, index: u16) -> Result<Slot> {
        let constant = self.image().constant(index);
        if let Constant::Class(_) = constant {
            return self.resolve_class(env, index).map(Slot::of_class);
        }
        self.resolve_once(env, self.link_slot(index), |env| {
            let value = match constant {
                Constant::Integer(value) => Value::Int(value),
                Constant::Float(value) => Value::Float(value),
                Constant::Long(value) => Value::Long(value),
                Constant::Double(value) => Value::Double(value),
                Constant::String(text) => env.intern_text(Text::from_mutf8(text))?.into(),
                _ => vm().library.resolve_constant(env, self, index)?,
            };
            let bits = value.to_slot(env);
            let upper = match value {
                Value::Object(object) => return self.new_constant_cell(env, object).map(Slot::of_cell),
                Value::Long(_) | Value::Double(_) => {
                    let wide = MetaSlice::from_fn(1, |_| bits);
                    let address = wide.address();
                    self.linkage.lock().wide_constants.push(wide);
                    address
                }
                _ => bits as u32,
            };
            Ok(Slot::new(upper, 0, slot::RESOLVED | slot::IMMEDIATE))
        })
    }

    /// The value of a loadable constant.
    pub fn constant_value<'s>(&'static self, env: &mut Env<'s>, index: u16) -> Result<Value<'s>> {
        let slot = self.link_constant(env, index)?;
        let kind = match self.image().constant(index) {
            Constant::Integer(_) => Kind::Int,
            Constant::Float(_) => Kind::Float,
            Constant::Long(_) => Kind::Long,
            Constant::Double(_) => Kind::Double,
            Constant::Dynamic { .. } => Kind::of(self.image().descriptor_of(index)),
            _ => Kind::Reference,
        };
        if !slot.has(slot::IMMEDIATE) {
            return Ok(Value::Object(slot.cell().get(env)));
        }
        // SAFETY: a wide constant's slot holds its address, and an immediate reference is a mirror.
        unsafe {
            let bits = if kind.slots() == 2 { *(slot.upper() as usize as *const u64) } else { slot.upper().into() };
            Ok(Value::from_slot(env, kind, bits))
        }
    }
}

impl Method {
    /// For a field instruction in this method.
    pub fn link_field(&self, env: &mut Env<'_>, index: u16, access: FieldAccess) -> Result<Slot> {
        let current = self.class();
        let slot = current.resolve_once(env, current.link_slot(index), |env| {
            let reference = current.image().member_ref(index);
            let class = current.resolve_class(env, reference.class_index)?;
            class.resolve_field(env, Some(current), &reference.key()).map(Slot::of_field)
        })?;
        if slot.has(slot::STATIC_FIELD) != access.is_static {
            let (expected, field) =
                (if access.is_static { "static" } else { "non-static" }, current.image().member_ref(index));
            let (class, name) = (mutf8::to_str(field.class_name).replace('/', "."), mutf8::to_str(field.name));
            return Err(
                env.throw(Exception::IncompatibleClassChange, format_args!("Expected {expected} field {class}.{name}"))
            );
        }
        let may_share = !access.is_store || current.is_trusted() || self.check_final_store(env, index)?;
        // SAFETY: the entry is a field.
        let class = unsafe { slot.field_class() };
        if access.is_static {
            class.initialize(env)?;
        }
        if may_share && (!access.is_static || class.is_initialized()) {
            current.enable(index, access.flag());
        }
        Ok(slot)
    }

    /// JVMS 6.5 `putfield`: only its own initialisers store to a final field. Returns whether every store in the class
    /// through this entry is as lawful.
    fn check_final_store(&self, env: &mut Env<'_>, index: u16) -> Result<bool> {
        let current = self.class();
        let Some(field) = current.resolved_field(index).filter(|field| field.access().is_final()) else {
            return Ok(true);
        };
        let (kind, initializer) =
            if field.access().is_static() { ("static", "<clinit>") } else { ("non-static", "<init>") };
        let may_store = |method: &Self| method.name() == initializer.as_bytes() || current.image().version().major < 53;
        let culprit = if field.class() != current.original() {
            format!("class ({current}) than the field's declaring class")
        } else if !may_store(self) {
            format!("method ({}) than the initializer method {initializer} ", mutf8::to_str(self.name()))
        } else {
            // A static is stored before its class is initialised, when no slot is shared.
            let is_shared = !field.access().is_static() || current.original().is_initialized();
            return Ok(
                is_shared && !current.methods().iter().any(|method| !may_store(method) && method.stores_through(index))
            );
        };
        let (class, name) = (field.class(), mutf8::to_str(field.name()));
        let message = format_args!("Update to {kind} final field {class}.{name} attempted from a different {culprit}");
        Err(env.throw(Exception::IllegalAccess, message))
    }

    fn stores_through(&self, index: u16) -> bool {
        let [high, low] = index.to_be_bytes();
        let resembles = |bytes: &[u8]| {
            bytes == [Opcode::Putfield as u8, high, low] || bytes == [Opcode::Putstatic as u8, high, low]
        };
        let is_store = |(_, instruction)| matches!(instruction, Instruction::PutField(at) | Instruction::PutStatic(at) if at == index);
        self.code().is_some_and(|code| code.bytecode().windows(3).any(resembles) && code.instructions().any(is_store))
    }

    /// For an invoke instruction in this method, other than `invokedynamic`.
    pub fn link_invoke(&self, env: &mut Env<'_>, index: u16, kind: InvokeKind) -> Result<Slot> {
        let current = self.class();
        let named = |env: &mut Env<'_>| current.resolve_class(env, current.image().member_ref(index).class_index);
        let slot = current.resolve_once(env, current.link_slot(index), |env| {
            let (class, reference) = (named(env)?, current.image().member_ref(index));
            let reference = MethodReference { class, key: reference.key(), is_interface: reference.is_interface };
            let method = reference.resolve(env, Some(current))?;
            if method.is_signature_polymorphic() && method.polymorphic().is_none() {
                let (adapter, appendix) =
                    vm().library.link_polymorphic_call(env, current, method, reference.key.descriptor())?;
                return current.new_adapter(env, adapter, appendix);
            }
            // Dispatch through the lookup table checks only the interface that declares the method.
            let is_checked = method.class() == class && method.dispatch() == Dispatch::Interface;
            Ok(Slot::of_method(method, (class.is_interface() && !is_checked && !method.is_static()).then_some(class)))
        })?;
        // SAFETY: the entry is a method.
        let method = unsafe { slot.method() };
        if (method.is_static() && !slot.has(slot::ADAPTER)) != (kind == InvokeKind::Static) {
            let expected = match kind {
                InvokeKind::Static => "Expected static method",
                InvokeKind::Virtual => "Expecting non-static method",
                _ => "Expected instance not static method",
            };
            return Err(env.throw(Exception::IncompatibleClassChange, format_args!("{expected} '{method}'")));
        }
        let flag = match kind {
            InvokeKind::Static => {
                method.class().initialize(env)?;
                if method.class().is_initialized() { slot::INVOKE_STATIC } else { 0 }
            }
            InvokeKind::Special if !slot.has(slot::ADAPTER) => {
                let named = named(env)?;
                let target = current.original().select_special(env, named, method)?;
                // JVMS 6.5: in an interface, the receiver must implement that very interface.
                let receiver = (current.is_interface() && target.name() != b"<init>").then_some(current.original());
                let wanted = Slot::of_method(target, receiver);
                // The rare call that differs from what the entry resolved to is linked anew each time.
                if target != method || (receiver.is_some() && wanted.0 >> 8 != slot.0 >> 8 && !current.is_trusted()) {
                    return Ok(wanted.with(slot::INVOKE_SPECIAL));
                }
                slot::INVOKE_SPECIAL
            }
            InvokeKind::Special => slot::INVOKE_SPECIAL,
            InvokeKind::Interface => slot::INVOKE_INTERFACE,
            InvokeKind::Virtual | InvokeKind::Dynamic => slot::INVOKE_VIRTUAL,
        };
        current.enable(index, flag);
        Ok(slot.with(flag))
    }
}
