//! Creating classes (JVMS 5.3.3 and 5.3.5).

use std::borrow::Cow;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, Ordering};

use ijen_abi::object::FIRST_FIELD;
use ijen_abi::records::{ClassRecord, DISPLAY_LENGTH, Shape, ShapeKind, VTABLE};
use ijen_classfile::bytecode::Opcode;
use ijen_classfile::{AccessFlags, Checks, ClassImage, FormatError, Kind, MemberKey, mutf8};

use super::class::Form;
use super::exclusion::Turn;
use super::heritage::{Heritage, all_interfaces};
use super::layout::{Layout, shape_kind};
use super::vtable::VtablePlan;
use super::{Class, ClassState, Loader, Method, Package, TRANSFORMS};
use crate::execution::Outcome;
use crate::image;
use crate::memory::known_classes::{CLONEABLE, OBJECT, SERIALIZABLE};
use crate::memory::metadata::{Block, MetaSlice};
use crate::{Env, Exception, KnownMethod, Obj, Result, Thrown, Verification, vm};

const MAX_DIMENSIONS: usize = 255;

/// What makes a class hidden.
#[derive(Clone, Copy)]
pub struct Hidden<'a> {
    /// The nest that it joins. Otherwise it is alone in its own.
    pub nest_host: Option<&'static Class>,
    pub class_data: Option<Obj<'a>>,
    /// Whether its loader keeps it alive.
    pub is_strong: bool,
}

/// A class file, and what its loader says about it.
pub struct Definition<'a> {
    pub bytes: Cow<'static, [u8]>,
    /// The name that the class must have. A hidden class is given this name instead.
    pub name: Option<&'a [u8]>,
    pub protection_domain: Option<Obj<'a>>,
    /// Whether it is the JDK's own, and so is neither checked nor verified.
    pub is_trusted: bool,
    pub hidden: Option<Hidden<'a>>,
}

/// What agents have made of a class file.
pub struct Transformed {
    pub bytes: Vec<u8>,
    /// What transforming starts from again, if that is not `bytes`.
    pub untransformed: Option<Vec<u8>>,
}

/// What a [`Class`] is made from.
struct Parts {
    form: Form,
    name: Vec<u8>,
    access: AccessFlags,
    package: &'static Package,
    superclass: Option<&'static Class>,
    interfaces: Vec<&'static Class>,
    shape_kind: ShapeKind,
    layout: Layout,
    plan: Option<VtablePlan>,
    is_hidden: bool,
    is_trusted: bool,
    is_unloadable: bool,
}

impl Loader {
    pub fn define(&'static self, env: &mut Env<'_>, definition: Definition<'_>) -> Result<&'static Class> {
        self.try_define(env, definition)?.map_err(|existing| {
            let (loader, place, kind) =
                (self.describe(env), super::describe_lineage(env, existing), existing.external_kind());
            env.throw(
                Exception::Linkage,
                format_args!("loader {loader} attempted duplicate {kind} definition for {existing}. ({place})"),
            )
        })
    }

    /// The inner error is the class that already has the name.
    pub(super) fn try_define(
        &'static self,
        env: &mut Env<'_>,
        definition: Definition<'_>,
    ) -> Result<std::result::Result<&'static Class, &'static Class>> {
        static ADD_CLASS: KnownMethod = KnownMethod::new("java/lang/ClassLoader", "addClass", "(Ljava/lang/Class;)V");
        let (protection_domain, hidden) = (definition.protection_domain, definition.hidden);
        if !definition.is_trusted || hidden.is_some() {
            env.make_room_for_class(definition.bytes.len())?;
        }
        let (mut definition, mut untransformed, mut is_transformed) = (definition, None, false);
        if TRANSFORMS.load(Ordering::Relaxed) && hidden.is_none() {
            env.check_may_run_java()?;
            if let Some(transformed) = vm().library.transform(env, self, &definition)? {
                (definition.bytes, untransformed, is_transformed) =
                    (transformed.bytes.into(), transformed.untransformed, true);
            }
        }
        let class = self.derive(env, definition, is_transformed)?;
        untransformed.into_iter().for_each(|bytes| class.keep_untransformed(bytes));
        let _turn = Turn::take(env, self, class.name_hash);
        if let Some(existing) = self.find_loaded(class.name()) {
            return Ok(Err(existing));
        }
        // From here on a mirror may point to the class, so it stays even if its definition fails.
        let class: &'static Class = Box::leak(class);
        if let Some(hidden) = hidden {
            class.nest_host.get_or_init(|| hidden.nest_host.unwrap_or(class));
        }
        // The handle that this leaves keeps a hidden class alive until the caller has it.
        class.create_mirror(env, protection_domain, hidden.and_then(|hidden| hidden.class_data))?;
        if let Some(host) = hidden.and_then(|hidden| hidden.nest_host).filter(|host| host.is_hidden()) {
            class.new_constant_cell(env, Some(host.mirror(env)))?;
        }
        if let Some(loader) = self.object(env).filter(|_| hidden.is_none_or(|hidden| hidden.is_strong)) {
            ADD_CLASS.call(env, &[loader.into(), class.mirror(env).into()])?;
        }
        class.take_key(env);
        vm().executor.class_defined(env, class);
        self.add_defined(class);
        if hidden.is_some() {
            return Ok(Ok(class));
        }
        let recorded = self.record(env, class)?;
        Ok(if recorded == class { Ok(class) } else { Err(recorded) })
    }

    fn derive(
        &'static self,
        env: &mut Env<'_>,
        definition: Definition<'_>,
        is_transformed: bool,
    ) -> Result<Box<Class>> {
        let Definition { bytes, name, is_trusted, hidden, .. } = definition;
        let is_hidden = hidden.is_some();
        let hash = matches!(bytes, Cow::Owned(_)).then(|| content_hash(&bytes));
        // What passes only with preview features must not be taken to pass without.
        let check = hash.filter(|_| !is_trusted && !vm().options.enable_preview).map(Outcome::Format);
        let is_sound =
            is_trusted && !is_transformed || check.is_some_and(|check| vm().executor.recall_outcome(check).is_some());
        let checks = match (vm().options.verification, vm().options.enable_preview) {
            _ if is_sound => Checks::Trusted,
            (Verification::None, preview) => Checks::Lenient { preview },
            (_, preview) => Checks::Full { preview },
        };
        let index = ijen_classfile::parse_up_to(crate::release().class_file_major(), &bytes, checks)
            .map_err(|error| throw_format_error(env, &error, name))?;
        if let Some(check) = check.filter(|_| !is_sound) {
            vm().executor.note_outcome(check, Vec::new());
        }
        let image = ClassImage::new(&bytes, &index);
        let name = name.unwrap_or(image.name());
        if !is_hidden && name != image.name() {
            let (expected, actual) = (mutf8::to_str(name), mutf8::to_str(image.name()));
            return Err(env.throw(Exception::NoClassDefFound, format_args!("{expected} (wrong name: {actual})")));
        }
        let package = self.package_of(name);
        if !is_trusted && name.starts_with(b"java/") && !self.is_bootstrap_or_platform(env) {
            let (loader, package) = (self.describe(env), package.external_name());
            let message =
                format_args!("Class loader (instance of): {loader} tried to load prohibited package name: {package}");
            return Err(env.throw(Exception::Security, message));
        }

        let (superclass, interfaces) = self.load_supertypes(env, image, is_hidden)?;
        if !is_trusted {
            for &supertype in superclass.iter().chain(&interfaces) {
                crate::linking::check_supertype(env, image, package, supertype)?;
            }
        }
        let plan = VtablePlan::of(image, package, superclass).map_err(|method| {
            let (class, name, descriptor) =
                (dotted(name), mutf8::to_str(method.name()), mutf8::to_str(method.descriptor()));
            let message = format_args!("class {class} overrides final method {}.{name}{descriptor}", method.class());
            env.throw(Exception::IncompatibleClassChange, message)
        })?;
        Ok(assemble(Parts {
            name: name.to_vec(),
            access: image.access(),
            package,
            superclass,
            interfaces,
            shape_kind: shape_kind(name, superclass, self.is_bootstrap()),
            layout: Layout::of(image, superclass, self.is_bootstrap()),
            plan: Some(plan),
            is_hidden,
            is_trusted,
            is_unloadable: !self.is_permanent() || (hidden.is_some_and(|it| !it.is_strong) && !image::is_being_made()),
            form: Form::Declared { bytes, index, hash },
        }))
    }
}

/// Like a class's key, it has 63 bits.
fn content_hash(bytes: &[u8]) -> u64 {
    ijen_cache::hash(bytes) >> 1
}

pub(super) fn dotted(name: &[u8]) -> String {
    mutf8::to_str(name).replace('/', ".")
}

fn throw_format_error(env: &mut Env<'_>, error: &FormatError, name: Option<&[u8]>) -> Thrown {
    let message = error.message(&name.map_or("<Unknown>".into(), mutf8::to_str));
    env.throw_made(|env| {
        let class = vm().boot_loader.resolve(env, error.java_class().as_bytes())?;
        let message = env.new_string(message.as_str())?;
        env.new_exception(class, Some(message), None)
    })
}

fn declares_finalizer(image: ClassImage<'_>) -> Option<bool> {
    const FINALIZE: MemberKey<'static> = MemberKey::new(b"finalize", b"()V");
    let method = image.method(image.find_method(&FINALIZE)?);
    (!method.access().is_static()).then(|| method.code().is_none_or(|code| code.bytecode() != [Opcode::Return as u8]))
}

fn assemble(parts: Parts) -> Box<Class> {
    let Parts { form, mut name, access, package, superclass, interfaces, shape_kind, layout, plan, .. } = parts;
    let vtable_length = plan.as_ref().map_or(superclass.map_or(0, |class| class.vtable().len()), |plan| plan.length);
    let record = Block::for_class_record(VTABLE + 4 * vtable_length);
    let address = record.address();
    if parts.is_hidden {
        name.extend(format!("+0x{address:016x}").bytes());
    }
    let (image, component) = match &form {
        Form::Declared { bytes, index, .. } => (Some(ClassImage::new(bytes, index)), None),
        Form::Array(component) => (None, Some(*component)),
        Form::Primitive(_) => (None, None),
    };
    let methods = match (image, &plan) {
        (Some(image), Some(plan)) => MetaSlice::from_fn(image.method_count().into(), |position| {
            Method::new(address, image.method(position as u16), plan.dispatch[position])
        }),
        _ => MetaSlice::from_fn(0, |_| unreachable!()),
    };

    let depth = superclass.map_or(0, |class| class.depth + 1);
    let mut display = superclass.map_or([0; DISPLAY_LENGTH], |class| class.record().display);
    let mut display_slot = 0;
    if image.is_some() && !access.is_interface() && (depth as usize) < DISPLAY_LENGTH {
        display[depth as usize] = address;
        display_slot = std::mem::offset_of!(ClassRecord, display) as u32 + 4 * depth;
    }
    let image_is_absent = image.is_none();
    let class = Box::new(Class {
        heritage: Heritage::of(package, access, superclass, &interfaces, &methods, image, plan.as_ref()),
        has_finalizer: !vm().options.disable_finalization
            && image.and_then(declares_finalizer).unwrap_or(superclass.is_some_and(Class::has_finalizer)),
        state: AtomicU8::new(if image.is_some() { ClassState::Loaded } else { ClassState::Initialized } as u8),
        record,
        form,
        name_hash: super::loader::name_hash(&name),
        key: Default::default(),
        is_from_boot: (image_is_absent && !vm().has_booted()).into(),
        name: name.into(),
        access,
        is_hidden: parts.is_hidden,
        is_trusted: parts.is_trusted,
        package,
        superclass,
        edition_of: None,
        direct_interfaces: interfaces.len() as u16,
        all_interfaces: all_interfaces(interfaces, superclass),
        depth,
        vtable_length: vtable_length as u32,
        methods,
        field_offsets: layout.offsets.into(),
        more_references: layout.references.iter().skip(1).copied().collect(),
        initializing_thread: AtomicPtr::default(),
        links: Default::default(),
        array_class: Default::default(),
        nest_host: Default::default(),
        has_joined: Default::default(),
        subtypes: Default::default(),
        lookup_table: Default::default(),
        constant_cells: Default::default(),
        linkage: Default::default(),
    });
    let record = ClassRecord {
        shape: Shape {
            size: layout.size.max(FIRST_FIELD),
            kind: shape_kind,
            element_shift: component.map_or(0, |component| component.kind().size().ilog2() as u8),
            is_unloadable: parts.is_unloadable,
            references: layout.references.first().copied().unwrap_or(0),
            more_references: class.more_references.as_ptr(),
            mirror: AtomicU32::new(0),
        },
        display,
        display_slot,
        component: component.map_or(0, Class::record_address),
        lookup_mask: AtomicU32::new(0),
        lookup_table: AtomicU32::new(super::lookup_table::empty_table()),
        class: std::ptr::from_ref(&*class).cast(),
    };
    // SAFETY: the block has room for the record and its vtable, and nothing else refers to it yet.
    let vtable = unsafe {
        class.record.as_ptr::<ClassRecord>().write(record);
        std::slice::from_raw_parts_mut(class.record.as_ptr::<u8>().add(VTABLE).cast::<u32>(), vtable_length)
    };
    let inherited = superclass.map_or(&[][..], Class::vtable);
    vtable[..inherited.len()].copy_from_slice(inherited);
    for (slot, position) in plan.into_iter().flat_map(|plan| plan.entries) {
        vtable[slot] = class.methods[usize::from(position)].address();
    }
    class
}

impl Parts {
    /// For a class without a class file.
    fn synthetic(form: Form, name: Vec<u8>, is_public: bool, package: &'static Package) -> Self {
        let mut access = AccessFlags::ABSTRACT | AccessFlags::FINAL;
        access.set(AccessFlags::PUBLIC, is_public);
        Self {
            form,
            name,
            access,
            package,
            superclass: None,
            interfaces: Vec::new(),
            shape_kind: ShapeKind::Instance,
            layout: Layout::default(),
            plan: None,
            is_hidden: false,
            is_trusted: true,
            is_unloadable: false,
        }
    }
}

impl Class {
    pub(super) fn new_primitive(kind: Kind) -> &'static Self {
        let package = vm().boot_loader.package(b"java/lang");
        Box::leak(assemble(Parts::synthetic(Form::Primitive(kind), kind.name().into(), true, package)))
    }

    /// `bytes` declares what this class does.
    pub(super) fn assemble_edition(&'static self, bytes: Vec<u8>, index: Box<[u32]>) -> Box<Self> {
        let (image, is_bootstrap) = (ClassImage::new(&bytes, &index), self.loader().is_bootstrap());
        let mut edition = assemble(Parts {
            name: self.name.to_vec(),
            access: self.access,
            package: self.package,
            superclass: self.superclass,
            interfaces: self.direct_interfaces().to_vec(),
            shape_kind: self.shape().kind,
            layout: Layout::of(image, self.superclass, is_bootstrap),
            plan: Some(VtablePlan::of(image, self.package, self.superclass).expect("the original overrides the same")),
            is_hidden: false,
            is_trusted: self.is_trusted,
            is_unloadable: self.is_unloadable(),
            form: Form::Declared { hash: Some(content_hash(&bytes)), bytes: bytes.into(), index },
        });
        edition.edition_of = Some(self);
        edition.take_passing_key();
        edition.shape().mirror.store(self.mirror_reference().0, Ordering::Relaxed);
        // SAFETY: nothing else refers to the record yet.
        let record = unsafe { &mut *edition.record.as_ptr::<ClassRecord>() };
        (record.display, record.display_slot) = (self.record().display, 0);
        edition
    }

    /// The class of arrays of this class.
    #[inline]
    pub fn array_class(&'static self, env: &mut Env<'_>) -> Result<&'static Self> {
        self.existing_array_class().map_or_else(|| self.create_array_class(env), Ok)
    }

    #[cold]
    fn create_array_class(&'static self, env: &mut Env<'_>) -> Result<&'static Self> {
        if self.kind() == Kind::Void || self.name.iter().take_while(|&&byte| byte == b'[').count() == MAX_DIMENSIONS {
            return Err(env.throw_plain(Exception::IllegalArgument));
        }
        let name = [b"[", &self.descriptor()[..]].concat();
        let (superclass, interfaces) = (Some(OBJECT.load(env)?), vec![CLONEABLE.load(env)?, SERIALIZABLE.load(env)?]);
        let _turn = Turn::take(env, self.loader(), super::loader::name_hash(&name));
        if let Some(raced) = self.existing_array_class() {
            return Ok(raced);
        }
        let class: &'static Self = Box::leak(assemble(Parts {
            superclass,
            interfaces,
            shape_kind: if self.is_primitive() { ShapeKind::PrimitiveArray } else { ShapeKind::ReferenceArray },
            is_unloadable: self.is_unloadable(),
            ..Parts::synthetic(Form::Array(self), name, self.access.is_public(), self.package)
        }));
        env.scope(|env| {
            class.create_mirror(env, None, None)?;
            self.is_unloadable().then(|| self.new_constant_cell(env, Some(class.mirror(env)))).transpose()
        })?;
        class.take_key(env);
        vm().executor.class_defined(env, class);
        self.loader().add_defined(class);
        Ok(self.array_class.get_or_init(|| class))
    }
}
