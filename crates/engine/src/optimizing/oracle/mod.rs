//! Answers the compiler's questions from the running VM.
//!
//! The compiler's thread counts as stopped, so that collections never wait for it, except while it reads an object.

mod notes;

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ijen_abi::records::ShapeKind;
use ijen_classfile::bytecode::InvokeKind;
use ijen_classfile::{Constant as PoolEntry, Kind, descriptor};
use ijen_jit::*;
use ijen_runtime::classes::{Dispatch, Polymorphic, redefinitions};
use ijen_runtime::known_classes::{CLASS, CLONEABLE};
use ijen_runtime::linking::FieldAccess;
use ijen_runtime::linking::slot::{self, Slot};
use ijen_runtime::{Class, ClassState, CompileAction, Env, Field, Method, Raw, Thread, vm};

use super::constants::{self, Found};
use super::history::Temper;
use super::manifest::{Fact, Manifest, ObjectSymbol, Origin, Transcript};
use super::queue::Purpose;
use super::symbols::{Held, Objects, Table};
use super::tables::Tables;
use super::{hierarchy, registry};
use crate::method_data::MethodData;
use crate::profile::Profile;
use crate::{leaves, recall, tiering};

pub struct Oracle {
    thread: &'static Thread,
    root: &'static Method,
    pub purpose: Purpose,
    temper: Temper,
    redefinitions: u32,
    classes: Table<&'static Class, ClassInfo>,
    methods: Table<&'static Method, MethodInfo<'static>>,
    fields: Table<Field, FieldInfo>,
    objects: Objects,
    /// Kept if the code may go in the cache.
    transcript: Option<RefCell<Transcript>>,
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

impl Oracle {
    /// # Safety
    /// The thread must not be running whenever the oracle is asked something.
    pub unsafe fn new(env: &Env<'_>, root: &'static Method, purpose: Purpose) -> Self {
        let ((classes, methods, fields), objects) = (Default::default(), Objects::default());
        objects.keep(env, root.class());
        let transcript = (recall::is_open() && purpose != Purpose::ThisRunAlone).then(RefCell::default);
        let (temper, redefinitions) = (MethodData::of(root).optimized.temper(), redefinitions());
        let oracle = Self {
            thread: env.thread(),
            root,
            purpose,
            temper,
            redefinitions,
            classes,
            methods,
            fields,
            objects,
            transcript,
        };
        oracle.class_id(root.class());
        oracle
    }

    /// What the compiler's numbers stand for in this run, and in any other.
    pub fn finish(self, env: &Env<'_>, code: Option<&CompiledCode>) -> (Tables, Option<Manifest>) {
        let place = |method: &&'static Method| (self.class_id(method.class()), method.position());
        let methods: Vec<_> = self.methods.keys().iter().map(place).collect();
        let symbol = |held| match held {
            Held::Mirror(class) => ObjectSymbol::Mirror(self.class_id(class)),
            Held::Object(_, class) => ObjectSymbol::Found(self.class_id(class)),
        };
        let objects: Vec<_> = self.objects.all().into_iter().map(symbol).collect();
        let classes = self.classes.keys();
        let mut tables = Tables::new(classes.len(), methods.clone(), objects.len());
        tables.redefinitions = self.redefinitions;
        let numbered = (0..).map(MethodId).zip(self.methods.keys());
        tables.downcalls.extend(numbered.filter(|entry| entry.1.polymorphic() == Some(Polymorphic::LinkToNative)));
        let code = code.filter(|_| tables.downcalls.is_empty());
        (0..).zip(&classes).for_each(|(id, class)| tables.bind_class(ClassId(id), class));
        (0..).zip(self.objects.release(env)).for_each(|(id, object)| tables.bind_object(ObjectId(id), object));
        let finish = |(transcript, code): (RefCell<Transcript>, _)| {
            transcript.into_inner().finish(code, &classes, methods, objects)
        };
        (tables, self.transcript.zip(code).and_then(finish))
    }

    /// Code from the cache runs without resolving anything, so an entry that it has used may still be unresolved.
    fn link_if_empty(&self, method: &Method, index: u16, link: impl FnOnce(&mut Env<'_>)) {
        if method.class().link_state(index).is_empty() && !vm().options.compile_at_once {
            // SAFETY: as promised to `new`.
            unsafe { self.thread.run(|env| link(env)) };
        }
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

    fn constant(&self, env: &Env<'_>, found: Found<'_>) -> Constant {
        match found {
            Found::Bits(bits) => Constant::Bits(bits),
            Found::Object(object) => Constant::Object(ObjectId(self.objects.number(env, object))),
        }
    }

    fn profile(&self, method: MethodId) -> Option<&'static Profile> {
        let method = self.methods.key(method.0);
        (method.class().state() >= ClassState::Linked).then(|| MethodData::any_profile(method)).flatten()
    }

    fn constancy(&self, field: Field) -> Constancy {
        let (class, access) = (field.class(), field.access());
        let is_stable = class.is_trusted() && field.image().has_annotation(b"Ljdk/internal/vm/annotation/Stable;");
        match (class.name(), field.name()) {
            // A later run has not computed it yet.
            (b"java/lang/String", b"hash" | b"hashIsZero") if self.transcript.is_some() => Constancy::Never,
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
        let is_direct = !selects || method.dispatch() == Dispatch::Direct;
        let id = self.method_id(if is_direct { method.current() } else { method });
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

impl Vm<'static> for Oracle {
    fn class(&self, class: ClassId) -> ClassInfo {
        self.classes.info(class.0, |class| {
            let (element, component) = (class.element(), class.component());
            ClassInfo {
                access: class.access(),
                is_leaf: element.is_primitive() || element.access().is_final(),
                is_primitive: class.is_primitive(),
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
                holder: self.class_id(class.original()),
                definition: method.image(),
                code: (class.state() >= ClassState::Linked).then(|| method.code()).flatten(),
                is_privileged: class.loader().is_bootstrap(),
                force_inline: method.has_jdk_annotation(b"Ljdk/internal/vm/annotation/ForceInline;"),
                dont_inline: is_forbidden
                    || method.is_superseded()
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

    fn is_for_this_run(&self) -> bool {
        self.transcript.is_none()
    }

    fn is_always_ready(&self, class: ClassId) -> bool {
        let found = self.classes.key(class.0);
        let is_ready = found.is_from_boot() || self.is_for_this_run() && found.is_initialized();
        if is_ready {
            self.note(Fact::Initialized(class));
        }
        is_ready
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
        (!element.is_interface()).then(|| {
            self.note_name(self.classes.key(context.0), element, false);
            self.class_id(class)
        })
    }

    fn field_class(&self, field: FieldId) -> Option<ClassId> {
        self.declared_class(self.field(field).holder, self.fields.key(field.0).descriptor())
    }

    fn field_at(&self, class: ClassId, offset: u32, is_static: bool) -> Option<FieldId> {
        let class = self.classes.key(class.0);
        let mut holders = class.ancestry().take(if is_static { 1 } else { usize::MAX });
        let field = holders.find_map(|holder| holder.field_at(offset, is_static))?;
        // No gate stands before such an access.
        if is_static && self.constancy(field) != Constancy::Never && self.transcript.is_some() && !class.is_from_boot()
        {
            return None;
        }
        (is_static || class.shape().kind == ShapeKind::Instance).then(|| FieldId(self.fields.number(field)))
    }

    fn cloned_fields(&self, class: ClassId) -> Option<Vec<FieldId>> {
        let class = self.classes.key(class.0);
        let is_simple = class.shape().kind == ShapeKind::Instance
            && !class.has_finalizer()
            && !class.ancestry().any(Class::has_added_fields)
            && self.with_heap(|_| CLONEABLE.is_supertype_of(class));
        let fields = class.ancestry().flat_map(Class::fields).filter(|field| !field.access().is_static());
        is_simple.then(|| fields.map(|field| FieldId(self.fields.number(field))).collect())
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
        let method = self.methods.key(method.0);
        self.link_if_empty(method, index, |env| method.try_link_constant(env, index));
        let class = method.class().resolved_class(index)?;
        self.note_name(method.class(), class, true);
        Some(self.class_id(class))
    }

    fn resolved_field(&self, method: MethodId, index: u16, is_static: bool, is_store: bool) -> Option<FieldId> {
        let method = self.methods.key(method.0);
        let class = method.class();
        self.link_if_empty(method, index, |env| method.try_link_field(env, index, FieldAccess { is_static, is_store }));
        let field = class.resolved_field(index).filter(|field| field.access().is_static() == is_static)?;
        self.note_member(class, index, field.class());
        // JVMS 6.5, putfield: only its own class's initialisers store to a final field.
        let initializer: &[u8] = if is_static { b"<clinit>" } else { b"<init>" };
        let may_store = || {
            field.class() == class.original() && (method.name() == initializer || class.image().version().major < 53)
        };
        (!is_store || !field.access().is_final() || class.is_trusted() || may_store())
            .then(|| FieldId(self.fields.number(field)))
    }

    fn resolved_call(&self, method: MethodId, bci: u32, kind: InvokeKind, index: u16) -> Option<Callee> {
        let (caller, method) = (method, self.methods.key(method.0));
        let class = method.class();
        let (link, site) = if kind == InvokeKind::Dynamic {
            (method.call_site_slot(bci), Gate::CallSite(caller, bci))
        } else {
            self.link_if_empty(method, index, |env| method.try_link_invoke(env, index, kind));
            (class.link_slot(index), Gate::Linked(self.class_id(class), index))
        };
        let link = Some(Slot(link.load(Acquire))).filter(|link| !link.is_empty())?;
        if link.has(slot::ADAPTER) && kind != InvokeKind::Static {
            let (method, appendix) = self.with_heap(|env| {
                let (adapter, appendix) = constants::adapter(env, link)?;
                Some((self.method_id(adapter), appendix.map(|appendix| ObjectId(self.objects.number(env, appendix)))))
            })?;
            self.note(Fact::Adapter { site, method, appendix });
            return Some(Callee::Adapter(method, appendix));
        }
        // SAFETY: it is the slot of a resolved call.
        let target = unsafe { link.method() };
        if link.has(slot::ADAPTER) || target.is_static() != (kind == InvokeKind::Static) {
            return None;
        }
        let named = self.note_member(class, index, target.class())?;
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
            true => Callee::Checked(self.method_id(target), self.class_id(class.original())),
            false => self.callee(target, named, false),
        })
    }

    fn resolved_constant(&self, method: MethodId, index: u16) -> Option<Constant> {
        let method = self.methods.key(method.0);
        let class = method.class();
        self.link_if_empty(method, index, |env| method.try_link_constant(env, index));
        let value = self.with_heap(|env| Some(self.constant(env, constants::pool_value(env, class, index)?)))?;
        let id = self.class_id(class);
        self.transcribe(|transcript| match (class.image().constant(index), value) {
            (PoolEntry::Class(_), _) => {}
            (PoolEntry::String(text), Constant::Object(literal)) => {
                transcript.literals.insert(literal, text);
                transcript.origins.insert(literal, Origin::ClassFile);
            }
            _ => {
                transcript.is_private |= matches!(value, Constant::Bits(bits) if !notes::is_flag(bits));
                transcript.add(Fact::Pool { class: id, index, value });
            }
        });
        Some(value)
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

    fn field_value(&self, id: ObjectId, field: FieldId) -> Option<Constant> {
        let (constancy, field) = (self.field(field).constancy, self.fields.key(field.0));
        let (offset, kind, is_static) = (field.offset(), field.kind(), field.access().is_static());
        let value = self.with_object(id, |env, object| {
            let has_field = match object.mirrored() {
                class if is_static => class == Some(field.class()) && field.class().is_initialized(),
                // Code can reach the mirror of a class that is only just defined without passing a gate.
                Some(class) if self.transcript.is_some() && !class.is_from_boot() => false,
                _ => object.class().is_subtype_of(field.class()),
            };
            // SAFETY: it has the field.
            self.fold(env, id, has_field.then(|| unsafe { constants::read(object, offset, kind) })?, Some(field))
        })?;
        match (constancy, value) {
            (Constancy::Stable(_) | Constancy::CallSiteTarget, Constant::Bits(0)) => return None,
            (Constancy::CallSiteTarget, Constant::Object(target)) => {
                self.note(Fact::CallSiteTarget { site: id, target })
            }
            _ => {
                let statics_of = is_static.then(|| self.class_id(field.class()));
                self.note(Fact::Field { object: id, statics_of, offset, kind: kind as u8, value });
            }
        }
        Some(value)
    }

    fn array_length(&self, array: ObjectId) -> Option<i32> {
        let length = self.with_object(array, |env, raw| {
            let length = raw.class().is_array().then(|| raw.length() as i32)?;
            self.fold(env, array, Found::Bits(length.into()), None).map(|_| length)
        })?;
        self.note(Fact::Length { array, length });
        Some(length)
    }

    fn element_value(&self, array: ObjectId, index: i32) -> Option<Constant> {
        let value = self.with_object(array, |env, raw| self.fold(env, array, constants::element(raw, index)?, None));
        // Only the elements of stable arrays are asked for, and zero is not yet their value.
        let value = value.filter(|&value| value != Constant::Bits(0))?;
        self.note(Fact::Element { array, index, value });
        Some(value)
    }

    fn handle_target(&self, handle: ObjectId) -> Option<MethodId> {
        let method = self.with_object(handle, |env, handle| {
            let target = constants::handle_target(handle)?;
            self.objects.keep(env, target.class());
            Some(self.method_id(target))
        })?;
        self.note(Fact::HandleTarget { handle, method });
        Some(method)
    }

    fn member_target(&self, member: ObjectId, kind: InvokeKind) -> Option<Callee> {
        let method = self.with_object(member, |_, member| constants::named_method(member))?;
        self.note(Fact::MemberTarget { member, method: self.method_id(method) });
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
            let types = self.profile(method)?.types(env, bci)?;
            // A class that only an earlier run has seen is left out. If it does come, the code is made again.
            let mut loaded = types.classes.iter().filter_map(|&(key, count)| Some((Class::with_key(env, key)?, count)));
            let number = |(class, count)| (self.class_id(self.objects.keep(env, class)), count);
            let classes = std::array::from_fn(|_| loaded.next().map(number));
            Some(TypeProfile { classes, others: types.others, saw_null: types.saw_null })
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
