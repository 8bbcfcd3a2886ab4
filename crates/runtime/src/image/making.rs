//! Turning the VM of this process into an image.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::ObjRef;
use ijen_abi::address::{IMAGE_ARENA, countdown_address};
use ijen_classfile::Constant;
use ijen_classfile::bytecode::{Instruction, InvokeKind};

use super::{Contents, Header, PAGE, STARTS, Tables, arena};
use crate::classes::{self, Polymorphic};
use crate::execution::code::CodeImage;
use crate::linking::{FieldAccess, slot};
use crate::memory::known_classes::STRING;
use crate::memory::{map_fixed, metadata};
use crate::{Class, Env, Loader, Raw, vm};

/// Proof that this process only makes an image.
pub struct Maker(());

impl Maker {
    /// No other thread may allocate from now on, and the process must not yet have a VM.
    pub fn begin() -> io::Result<Self> {
        map_fixed(IMAGE_ARENA, libc::PROT_READ | libc::PROT_WRITE)?;
        arena::open();
        Ok(Self(()))
    }

    /// Writes the image, unless `refuses` one of its objects. The VM cannot be used afterwards.
    pub fn write(
        self,
        env: &mut Env<'_>,
        notes: Vec<u8>,
        refuses: impl Fn(Raw<'_>) -> bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let vm = vm();
        // SAFETY: there is no other thread, and from here on only the image's objects are used.
        let objects = unsafe {
            vm.heap
                .close_image(|visit| [&vm.globals, &vm.weak_globals].into_iter().for_each(|it| it.visit(true, visit)))
        };
        let objects = objects.ok_or_else(|| io::Error::other("the objects do not fit"))?;
        // SAFETY: they are the image's objects.
        let objects = objects.iter().map(|&it| unsafe { Raw::new(env, it) });
        // Text that has only been interned tells no code anything.
        let is_idle = |holder: Raw<'_>| STRING.is(holder.class()) && !objects.clone().any(|it| holds(it, holder));
        let is_only_interned =
            |object: Raw<'_>| object.class().is_array() && objects.clone().filter(|&it| holds(it, object)).all(is_idle);
        if let Some(object) = objects.clone().find(|&it| refuses(it) && !is_only_interned(it)) {
            return Err(io::Error::other(format!("{} belongs to this run", describe_with_holders(object, objects))));
        }
        let loaders = Loader::permanent();
        loaders.iter().for_each(|loader| loader.allocate_tables());
        // What has run so far must not count as warm.
        Class::all(env).into_iter().for_each(|class| vm.executor.class_linked(class));
        pack_classes(&loaders);
        let (mut roots, mut tables) = (Vec::<ObjRef>::new(), Tables::default());
        vm.globals.visit(true, &mut |root| roots.extend((!root.is_null()).then_some(*root)));
        tables.exchange();
        let contents: *const Contents = Box::leak(Box::new(Contents {
            loaders: loaders.into_iter().map(|it| (it, it.defined_classes().len())).collect::<Vec<_>>().leak(),
            class_count: classes::class_counts().loaded,
            universe: vm.universe.clone(),
            roots: roots.leak(),
            strings: vm.strings.to_image(env),
            code: CodeImage::take(),
            tables,
            notes: notes.leak(),
        }));
        let ends = [metadata::end(), countdown_address(metadata::end()), vm.heap.image_range().end, arena::close()];
        let stretches: [Range<usize>; 4] = std::array::from_fn(|at| STARTS[at]..ends[at].next_multiple_of(PAGE));
        let header: Header = std::array::from_fn(|at| stretches.get(at).map_or(contents as usize, Range::len));
        let mut page = header.map(usize::to_ne_bytes).concat();
        page.resize(PAGE, 0);
        out.write_all(&page)?;
        // SAFETY: each stretch is mapped, and nothing changes it any more.
        let bytes = |it: Range<usize>| unsafe { std::slice::from_raw_parts(it.start as *const u8, it.len()) };
        stretches.into_iter().try_for_each(|stretch| out.write_all(bytes(stretch)))
    }
}

/// Copies the classes out of the JDK's file, where each lies among others that are not used and is mostly not read.
fn pack_classes(loaders: &[&'static Loader]) {
    let (classes, packed) = arena::outside(|| {
        let classes = loaders.iter().flat_map(|loader| loader.defined_classes());
        let classes: Vec<_> = classes.filter(|class| class.is_read_in_place()).collect();
        let packed = ijen_classfile::pack(&classes.iter().map(|class| class.image()).collect::<Vec<_>>());
        (classes, packed)
    });
    let bytes: &[u8] = packed.bytes.to_vec().leak();
    for (class, index) in classes.into_iter().zip(&packed.indexes) {
        // SAFETY: the VM has ended, and the class came from a box.
        unsafe { Class::repack(std::ptr::from_ref(class).cast_mut(), bytes, index) };
    }
}

/// Makes these classes linked and no more, so that each run initialises them for itself.
pub fn forget_initialization(env: &Env<'_>, forgotten: &[&'static Class]) {
    forgotten.iter().filter(|class| class.is_initialized()).for_each(|class| class.forget_initialization(env));
    for class in Class::all(env) {
        let Some((image, slots)) = class.try_image().zip(class.links.get()) else { continue };
        for index in (1..image.constant_count()).filter(|&index| !class.link_state(index).is_empty()) {
            let state = class.link_state(index);
            // SAFETY: the slot is resolved, and is read as its entry says.
            let (target, flags) = unsafe {
                match image.constant(index) {
                    Constant::Class(_) => (state.class(), slot::NEW),
                    Constant::FieldRef(_) => (state.field_class(), slot::GET_STATIC | slot::PUT_STATIC),
                    Constant::MethodRef(_) => (state.method().class(), slot::INVOKE_STATIC),
                    _ => continue,
                }
            };
            if forgotten.contains(&target) {
                slots[usize::from(index)].fetch_and(!u64::from(flags), Relaxed);
            }
        }
    }
}

/// Any word that looks like a reference is taken for one.
fn holds(holder: Raw<'_>, held: Raw<'_>) -> bool {
    // SAFETY: the offsets are within the object.
    (4..holder.size() as u32).step_by(4).any(|at| unsafe { holder.read::<u32>(at) } == held.reference().0)
}

fn describe_with_holders<'e>(object: Raw<'e>, all: impl Iterator<Item = Raw<'e>> + Clone) -> String {
    const MOST_HOLDERS: usize = 12;
    let holder = |&held: &Raw<'e>| all.clone().find(|&it| holds(it, held)).filter(|_| held.mirrored().is_none());
    let name = |it: Raw<'e>| it.mirrored().map_or_else(|| format!("a {}", it.class()), |class| class.to_string());
    std::iter::successors(Some(object), holder).take(MOST_HOLDERS).map(name).collect::<Vec<_>>().join(" in ")
}

/// Links each instruction of a linked class, as far as that loads and initialises nothing and runs no Java code.
pub fn resolve_among_loaded(env: &mut Env<'_>, class: &'static Class) {
    let Some(image) = class.try_image() else { return };
    let is_loaded = |name: &[u8]| {
        let element = name.iter().position(|&byte| byte != b'[').filter(|&start| start > 0);
        let element = element.map_or(Some(name), |start| ijen_classfile::descriptor::class_name(&name[start..]));
        element.is_none_or(|name| [class.loader(), vm().boot_loader].iter().any(|it| it.find_loaded(name).is_some()))
    };
    let has_class = |index| match image.constant(index) {
        Constant::Class(name) => is_loaded(name),
        Constant::FieldRef(member) => is_loaded(member.class_name),
        // Only the call sites that programs have used are worth their stubs.
        Constant::MethodRef(member) => is_loaded(member.class_name) && Polymorphic::named(member.name).is_none(),
        // What `String.intern` returns should not depend on which classes other programs have used.
        Constant::String(_) => class.is_initialized(),
        _ => true,
    };
    for method in class.methods() {
        for (_, instruction) in method.code().into_iter().flat_map(|code| code.instructions()) {
            use Instruction::*;
            let field = |is_static, is_store| FieldAccess { is_static, is_store };
            match instruction {
                GetField(at) if has_class(at) => method.try_link_field(env, at, field(false, false)),
                PutField(at) if has_class(at) => method.try_link_field(env, at, field(false, true)),
                GetStatic(at) if has_class(at) => method.try_link_field(env, at, field(true, false)),
                PutStatic(at) if has_class(at) => method.try_link_field(env, at, field(true, true)),
                Invoke(kind, at) if kind != InvokeKind::Dynamic && has_class(at) => {
                    method.try_link_invoke(env, at, kind)
                }
                New(at) if has_class(at) => method.try_link_new(env, at),
                Ldc(at) | Ldc2(at) | CheckCast(at) | InstanceOf(at) | NewReferenceArray(at) if has_class(at) => {
                    method.try_link_constant(env, at);
                }
                _ => {}
            }
        }
    }
}
