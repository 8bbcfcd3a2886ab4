//! Answers the compiler's questions from the running VM.
//!
//! The compiler's thread counts as stopped, so that collections never wait for it, except while it reads an object.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_abi::records::ShapeKind;
use ijen_classfile::bytecode::InvokeKind;
use ijen_classfile::{Constant as PoolEntry, Kind, descriptor};
use ijen_jit::*;
use ijen_runtime::classes::{Dispatch, Polymorphic};
use ijen_runtime::known_classes::CLASS;
use ijen_runtime::linking::slot::{self, Slot};
use ijen_runtime::{Class, ClassState, CompileAction, Env, Field, KnownField, Method, Raw, Reference, Thread, vm};

use super::history::Temper;
use super::symbols::{Held, Objects, Table};
use super::{hierarchy, registry};
use crate::method_data::MethodData;
use crate::profile::Profile;
use crate::{leaves, tiering};

static HANDLE_FORM: KnownField<Reference> = KnownField::new("java/lang/invoke/MethodHandle", "form");
static FORM_ENTRY: KnownField<Reference> = KnownField::new("java/lang/invoke/LambdaForm", "vmentry");
static MEMBER_METHOD: KnownField<u32> = KnownField::new("java/lang/invoke/MemberName", "vmMethod");

pub struct Oracle {
    thread: &'static Thread,
    root: &'static Method,
    temper: Temper,
    pub classes: Table<&'static Class, ClassInfo>,
    pub methods: Table<&'static Method, MethodInfo<'static>>,
    fields: Table<Field, FieldInfo>,
    pub objects: Objects,
}

/// Whether the JDK relies on its VM to treat this class's final fields as constants.
fn has_trusted_finals(class: &Class) -> bool {
    let name = class.name();
    let is_in = |package: &[u8]| name.starts_with(package);
    class.loader().is_bootstrap()
        && (is_in(b"java/lang/invoke/")
            || is_in(b"sun/invoke/")
            || is_in(b"java/lang/foreign/")
            || is_in(b"jdk/internal/foreign/")
            || is_in(b"jdk/internal/reflect/")
            || is_in(b"java/util/concurrent/atomic/") && name.ends_with(b"UpdaterImpl")
            || matches!(name, b"java/lang/String" | b"java/lang/Integer" | b"java/lang/Long" | b"java/lang/Boolean"))
}

/// # Safety
/// `object` must have a value of `kind` at `offset`.
unsafe fn read_primitive(object: Raw<'_>, offset: u32, kind: Kind) -> i64 {
    // SAFETY: the caller vouches for the place.
    unsafe {
        match kind {
            Kind::Boolean => object.read::<u8>(offset).into(),
            Kind::Byte => object.read::<i8>(offset).into(),
            Kind::Char => object.read::<u16>(offset).into(),
            Kind::Short => object.read::<i16>(offset).into(),
            Kind::Long | Kind::Double => object.read(offset),
            _ => object.read::<i32>(offset).into(),
        }
    }
}

impl Oracle {
    /// # Safety
    /// The thread must not be running whenever the oracle is asked something.
    pub unsafe fn new(env: &Env<'_>, root: &'static Method, temper: Temper) -> Self {
        let ((classes, methods, fields), objects) = (Default::default(), Objects::default());
        objects.keep(env, root.class());
        Self { thread: env.thread(), root, temper, classes, methods, fields, objects }
    }

    fn with_heap<R>(&self, read: impl FnOnce(&Env<'_>) -> R) -> R {
        // SAFETY: as promised to `new`.
        unsafe { self.thread.run(|env| read(env)) }
    }

    fn with_object<R>(&self, object: ObjectId, read: impl FnOnce(&Env<'_>, Raw<'_>) -> R) -> R {
        self.with_heap(|env| read(env, self.objects.get(object.0).raw(env)))
    }

    fn class_id(&self, class: &'static Class) -> ClassId {
        ClassId(self.classes.number(class))
    }

    pub fn method_id(&self, method: &'static Method) -> MethodId {
        MethodId(self.methods.number(method))
    }

    fn reference(&self, env: &Env<'_>, object: Option<Raw<'_>>) -> Constant {
        object.map_or(Constant::Bits(0), |object| Constant::Object(ObjectId(self.objects.number(env, object))))
    }

    /// # Safety
    /// As for [`read_primitive`].
    unsafe fn read(&self, env: &Env<'_>, object: Raw<'_>, offset: u32, kind: Kind) -> Constant {
        // SAFETY: the caller vouches for the place.
        unsafe {
            match kind {
                Kind::Reference => self.reference(env, object.read_reference(offset as usize)),
                _ => Constant::Bits(read_primitive(object, offset, kind)),
            }
        }
    }

    fn profile(&self, method: MethodId) -> Option<&'static Profile> {
        MethodData::existing(self.methods.key(method.0)).map(|data| &data.profile)
    }

    fn constancy(&self, field: Field) -> Constancy {
        let (class, access) = (field.class(), field.access());
        let is_stable = class.is_trusted() && field.image().has_annotation(b"Ljdk/internal/vm/annotation/Stable;");
        match (class.name(), field.name()) {
            (b"java/lang/System", b"in" | b"out" | b"err") => Constancy::Never,
            (b"java/lang/invoke/CallSite", b"target") if self.temper == Temper::Cautious => Constancy::Never,
            (b"java/lang/invoke/CallSite", b"target") => Constancy::CallSiteTarget,
            _ if access.is_static() && !class.is_initialized() => Constancy::Never,
            _ if is_stable => {
                Constancy::Stable(field.descriptor().iter().take_while(|&&byte| byte == b'[').count() as u8)
            }
            _ if field.is_trusted_final() || access.is_final() && has_trusted_finals(class) => Constancy::Final,
            _ => Constancy::Never,
        }
    }

    /// A call of `method` that names `named`, and selects by its receiver if `selects`.
    fn callee(&self, method: &'static Method, named: &'static Class, selects: bool) -> Callee {
        let id = self.method_id(method);
        let dispatched = |vtable_offset| Callee::Dispatched { method: id, named: self.class_id(named), vtable_offset };
        match (method.polymorphic(), method.dispatch()) {
            (Some(Polymorphic::InvokeBasic), _) => Callee::InvokeBasic,
            (Some(Polymorphic::LinkToStatic), _) => Callee::LinkTo(InvokeKind::Static),
            (Some(Polymorphic::LinkToSpecial), _) => Callee::LinkTo(InvokeKind::Special),
            (Some(Polymorphic::LinkToVirtual), _) => Callee::LinkTo(InvokeKind::Virtual),
            (Some(Polymorphic::LinkToInterface), _) => Callee::LinkTo(InvokeKind::Interface),
            _ if !selects => Callee::Direct(id),
            (_, Dispatch::Virtual(offset)) => dispatched(Some(offset)),
            (_, Dispatch::Interface) => dispatched(None),
            _ if named.is_interface() => Callee::Checked(id, self.class_id(named)),
            _ => Callee::Direct(id),
        }
    }
}

fn named_method(member: Raw<'_>) -> Option<&'static Method> {
    // SAFETY: the VM keeps the address of a method there.
    Some(MEMBER_METHOD.get_raw(member)).filter(|&address| address != 0).map(|address| unsafe { Method::at(address) })
}

impl Vm<'static> for Oracle {
    fn class(&self, class: ClassId) -> ClassInfo {
        self.classes.info(class.0, |class| {
            let (element, component) = (class.element(), class.component());
            let is_core = class.name().strip_prefix(b"java/lang/").is_some_and(|name| !name.contains(&b'/'));
            ClassInfo {
                access: class.access(),
                is_leaf: element.is_primitive() || element.access().is_final(),
                is_primitive: class.is_primitive(),
                is_always_ready: class.is_initialized() && (is_core || class.is_hidden()),
                is_initialized: class.is_initialized(),
                has_finalizer: class.has_finalizer(),
                is_plain: class.shape().kind == ShapeKind::Instance,
                superclass: class.superclass().map(|superclass| self.class_id(superclass)),
                element: component.map(Class::kind),
                component: component.filter(|component| !component.is_primitive()).map(|class| self.class_id(class)),
                instance_size: class.shape().size,
                display_slot: class.record().display_slot,
            }
        })
    }

    fn method(&self, method: MethodId) -> MethodInfo<'static> {
        self.methods.info(method.0, |method| {
            let class = method.class();
            let mut commands = vm().options.compile_commands.iter();
            let is_forbidden = commands.any(|command| {
                command.action == CompileAction::DontInline && command.matches(class.name(), method.name())
            });
            MethodInfo {
                holder: self.class_id(class),
                definition: method.image(),
                code: (class.state() >= ClassState::Linked).then(|| method.code()).flatten(),
                is_privileged: class.loader().is_bootstrap(),
                force_inline: method.has_jdk_annotation(b"Ljdk/internal/vm/annotation/ForceInline;"),
                dont_inline: is_forbidden
                    || !tiering::may_compile(method)
                    || method.has_jdk_annotation(b"Ljdk/internal/vm/annotation/DontInline;"),
                is_hidden: class.is_hidden() || method.has_jdk_annotation(b"Ljdk/internal/vm/annotation/Hidden;"),
                compiled_size: MethodData::existing(method).map_or(0, |data| data.optimized.main_size.load(Relaxed)),
                leaf: leaves::find(method).map(|leaf| leaf.effects),
            }
        })
    }

    fn field(&self, field: FieldId) -> FieldInfo {
        self.fields.info(field.0, |field| FieldInfo {
            holder: self.class_id(field.class()),
            offset: field.offset(),
            kind: field.kind(),
            is_volatile: field.access().is_volatile(),
            constancy: self.constancy(field),
        })
    }

    fn known_class(&self, class: KnownClass) -> Option<ClassId> {
        let class = match class {
            KnownClass::Class => CLASS.if_loaded(),
            KnownClass::ArrayOf(kind) => Class::primitive(kind).existing_array_class(),
        };
        class.map(|class| self.class_id(class))
    }

    fn array_of(&self, component: ClassId) -> Option<ClassId> {
        self.classes.key(component.0).existing_array_class().map(|class| self.class_id(class))
    }

    fn declared_class(&self, context: ClassId, field: &[u8]) -> Option<ClassId> {
        let dimensions = field.iter().take_while(|&&byte| byte == b'[').count();
        let element = match descriptor::class_name(&field[dimensions..]) {
            // No other loader can give these names another meaning.
            Some(name) if name.starts_with(b"java/") => vm().boot_loader.find_loaded(name)?,
            Some(name) => self.classes.key(context.0).loader().find_loaded(name)?,
            None => Class::primitive(Kind::of(&field[dimensions..])),
        };
        let class = (0..dimensions).try_fold(element, |class, _| class.existing_array_class())?;
        (!element.is_interface()).then(|| self.class_id(class))
    }

    fn field_class(&self, field: FieldId) -> Option<ClassId> {
        self.declared_class(self.field(field).holder, self.fields.key(field.0).descriptor())
    }

    fn field_at(&self, class: ClassId, offset: u32, is_static: bool) -> Option<FieldId> {
        let class = self.classes.key(class.0);
        let mut holders = class.ancestry().take(if is_static { 1 } else { usize::MAX });
        let field = holders.find_map(|holder| holder.field_at(offset, is_static))?;
        (is_static || class.shape().kind == ShapeKind::Instance).then(|| FieldId(self.fields.number(field)))
    }

    fn is_subtype(&self, class: ClassId, supertype: ClassId) -> bool {
        class == supertype || self.classes.key(class.0).is_subtype_of(self.classes.key(supertype.0))
    }

    fn select(&self, class: ClassId, method: MethodId) -> Option<MethodId> {
        let target = self.with_heap(|_| hierarchy::select(self.classes.key(class.0), self.methods.key(method.0)));
        target.map(|target| self.method_id(target))
    }

    fn only_target(&self, class: ClassId, method: MethodId) -> Option<MethodId> {
        self.with_heap(|env| {
            let target = hierarchy::only_target(self.classes.key(class.0), self.methods.key(method.0))?;
            self.objects.keep(env, target.class());
            Some(self.method_id(target))
        })
    }

    fn only_concrete_subtype(&self, class: ClassId) -> Option<ClassId> {
        self.with_heap(|env| {
            let subtype = hierarchy::only_concrete_subtype(self.classes.key(class.0))?;
            Some(self.class_id(self.objects.keep(env, subtype)))
        })
    }

    fn has_finalizable_subclass(&self, class: ClassId) -> bool {
        self.with_heap(|env| !registry::lock(env).holds(self.classes.key(class.0), hierarchy::Claim::NoFinalizer))
    }

    fn resolved_class(&self, method: MethodId, index: u16) -> Option<ClassId> {
        self.methods.key(method.0).class().resolved_class(index).map(|class| self.class_id(class))
    }

    fn resolved_field(&self, method: MethodId, index: u16, is_static: bool, is_store: bool) -> Option<FieldId> {
        let method = self.methods.key(method.0);
        let class = method.class();
        let field = class.resolved_field(index).filter(|field| field.access().is_static() == is_static)?;
        // JVMS 6.5, putfield: only its own class's initialisers store to a final field.
        let initializer: &[u8] = if is_static { b"<clinit>" } else { b"<init>" };
        let may_store =
            || field.class() == class && (method.name() == initializer || class.image().version().major < 53);
        (!is_store || !field.access().is_final() || class.is_trusted() || may_store())
            .then(|| FieldId(self.fields.number(field)))
    }

    fn resolved_call(&self, method: MethodId, bci: u32, kind: InvokeKind, index: u16) -> Option<Callee> {
        let method = self.methods.key(method.0);
        let class = method.class();
        let link = if kind == InvokeKind::Dynamic { method.call_site_slot(bci) } else { class.link_slot(index) };
        let link = Some(Slot(link.load(Acquire))).filter(|link| !link.is_empty())?;
        // SAFETY: it is the slot of a resolved call.
        let (target, adapter) = unsafe { (link.method(), link.adapter()) };
        if let Some(adapter) = adapter.filter(|_| kind != InvokeKind::Static) {
            let appendix =
                adapter.appendix().map(|cell| self.with_heap(|env| Some(self.objects.number(env, cell.raw(env)?))));
            return Some(Callee::Adapter(self.method_id(target), appendix.flatten().map(ObjectId)));
        }
        if adapter.is_some() || target.is_static() != (kind == InvokeKind::Static) {
            return None;
        }
        let named = class.resolved_class(class.image().member_ref(index).class_index)?;
        if kind != InvokeKind::Special {
            // The verifier does not tell arrays of interfaces apart.
            return Some(self.callee(
                target,
                if named.is_array() { target.class() } else { named },
                !target.is_static(),
            ));
        }
        let is_default = named.is_interface() && target.class() == named && !target.access().is_abstract();
        let is_selected = link.has(slot::INVOKE_SPECIAL) || is_default && class.direct_interfaces().contains(&named);
        is_selected.then(|| match class.is_interface() && !target.image().is_constructor() {
            true => Callee::Checked(self.method_id(target), self.class_id(class)),
            false => self.callee(target, named, false),
        })
    }

    fn resolved_constant(&self, method: MethodId, index: u16) -> Option<Constant> {
        let class = self.methods.key(method.0).class();
        let link = Some(class.link_state(index)).filter(|link| !link.is_empty())?;
        if !link.has(slot::IMMEDIATE) {
            return Some(self.with_heap(|env| self.reference(env, link.cell().raw(env))));
        }
        Some(match class.image().constant(index) {
            PoolEntry::Class(_) => Constant::Object(self.mirror(self.resolved_class(method, index)?)),
            _ if Kind::of(class.image().descriptor_of(index)).slots() == 1 => {
                Constant::Bits((link.upper() as i32).into())
            }
            // SAFETY: the slot of a wide constant holds its address.
            _ => Constant::Bits(unsafe { *(link.upper() as usize as *const i64) }),
        })
    }

    fn mirror(&self, class: ClassId) -> ObjectId {
        ObjectId(self.objects.number_of_mirror(self.classes.key(class.0)))
    }

    fn mirrored(&self, object: ObjectId) -> Option<ClassId> {
        if let Held::Mirror(class) = self.objects.get(object.0) { Some(self.class_id(class)) } else { None }
    }

    fn class_of(&self, object: ObjectId) -> ClassId {
        self.class_id(match self.objects.get(object.0) {
            Held::Mirror(_) => CLASS.if_loaded().expect("there is a mirror"),
            Held::Object(_, class) => class,
        })
    }

    fn field_value(&self, object: ObjectId, field: FieldId) -> Option<Constant> {
        let field = self.fields.key(field.0);
        self.with_object(object, |env, object| {
            let has_field = match field.access().is_static() {
                true => object.mirrored() == Some(field.class()) && field.class().is_initialized(),
                false => object.class().is_subtype_of(field.class()),
            };
            // SAFETY: it has the field.
            has_field.then(|| unsafe { self.read(env, object, field.offset(), field.kind()) })
        })
    }

    fn array_length(&self, array: ObjectId) -> Option<i32> {
        self.with_object(array, |_, array| array.class().is_array().then(|| array.length() as i32))
    }

    fn element_value(&self, array: ObjectId, index: i32) -> Option<Constant> {
        self.with_object(array, |env, array| {
            let kind = array.class().component().filter(|_| (index as usize) < array.length())?.kind();
            let offset = (index as u32).checked_mul(kind.size() as u32)?.checked_add(ARRAY_ELEMENTS)?;
            // SAFETY: the index is in bounds.
            Some(unsafe { self.read(env, array, offset, kind) })
        })
    }

    fn handle_target(&self, handle: ObjectId) -> Option<MethodId> {
        let target =
            self.with_object(handle, |_, handle| named_method(FORM_ENTRY.get_raw(HANDLE_FORM.get_raw(handle)?)?));
        target.map(|target| self.method_id(target))
    }

    fn member_target(&self, member: ObjectId, kind: InvokeKind) -> Option<Callee> {
        let method = self.with_object(member, |_, member| named_method(member))?;
        Some(self.callee(method, method.class(), matches!(kind, InvokeKind::Virtual | InvokeKind::Interface)))
    }

    fn invocations(&self, method: MethodId) -> Option<u32> {
        let count = self.profile(method)?.invocations();
        // A method that was entered just once has been counted only from the middle of that call.
        let is_in_loop = self.methods.key(method.0) == self.root && !vm().options.compile_at_once;
        Some(count.max(is_in_loop.into())).filter(|&count| count > 0)
    }

    fn branch_counts(&self, method: MethodId, bci: u32) -> Option<[u32; 2]> {
        let mut counts = self.profile(method)?.counts(bci);
        Some([counts.next()?, counts.next()?]).filter(|&counts| counts != [0, 0])
    }

    fn switch_counts(&self, method: MethodId, bci: u32) -> Option<Vec<u32>> {
        Some(self.profile(method)?.counts(bci).collect())
    }

    fn call_count(&self, method: MethodId, bci: u32) -> Option<u32> {
        self.profile(method)?.counts(bci).next()
    }

    fn type_profile(&self, method: MethodId, bci: u32) -> Option<TypeProfile> {
        self.with_heap(|env| {
            let entry = self.profile(method)?.types(bci)?;
            let number = |(class, count)| (self.class_id(self.objects.keep(env, class)), count);
            let classes = entry.classes().map(|row| row.map(number));
            Some(TypeProfile { classes, others: entry.others(), saw_null: entry.saw_null != 0 })
        })
    }

    fn has_thrown(&self, method: MethodId, bci: u32) -> bool {
        self.profile(method).is_some_and(|profile| profile.has_thrown(bci))
    }

    fn has_trapped(&self, method: MethodId, bci: u32, reason: Reason) -> bool {
        let is_ruled_out =
            self.temper == Temper::Cautious || self.temper == Temper::Thorough && reason == Reason::Unreached;
        is_ruled_out || self.profile(method).is_some_and(|profile| profile.has_trapped(bci, reason as u8))
    }
}
