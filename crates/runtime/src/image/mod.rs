//! The boot image: classes of the JDK that are loaded and resolved, as the very memory that they take up.
//!
//! Class records and methods, mirrors, and all that Rust allocated for them each have a fixed address, so the three
//! stretches are mapped from a file and used as they are. Nothing in them may point into the executable or be hashed
//! with a seed of the process. No class in an image is linked or initialised, so none knows of the run that made it.
//!
//! ```text
//! header page | metadata | heap | arena
//! ```

mod arena;

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

pub use arena::Allocator;
use ijen_abi::ObjRef;
use ijen_abi::address::{HEAP, IMAGE_ARENA, METADATA};
use ijen_classfile::Constant;
use ijen_classfile::bytecode::InvokeKind;

use crate::classes::{KeyTable, Polymorphic};
use crate::linking::FieldAccess;
use crate::memory::{RootTable, map_fixed, metadata};
use crate::{Class, Env, Exception, Loader, Module, Result, vm};

const PAGE: usize = 4096;
const STARTS: [usize; 3] = [METADATA.start, HEAP.start, IMAGE_ARENA.start];

/// The length of each stretch, then the address of the [`Image`].
type Header = [usize; 4];

/// What the rest of an image is reached from.
pub struct Image {
    pub(crate) boot_loader: &'static Loader,
    pub(crate) java_base: &'static Module,
    pub(crate) primitives: [&'static Class; 10],
    pub(crate) globals: RootTable,
    keys: KeyTable,
    /// Those of the boot loader's first classes, which are the image's. Listed so that those need not be touched.
    pub(crate) mirrors: &'static [ObjRef],
}

impl Image {
    /// Maps an image, before the VM is created.
    ///
    /// # Safety
    /// The file must be as [`Self::write`] of this executable left it, and the JDK's classes where they were then.
    pub unsafe fn map(file: &File) -> io::Result<Self> {
        let mut bytes = [0; size_of::<Header>()];
        file.read_exact_at(&mut bytes, 0)?;
        let header: Header = std::array::from_fn(|word| usize::from_ne_bytes(bytes.as_chunks().0[word]));
        let mut offset = PAGE;
        for (position, (start, length)) in STARTS.into_iter().zip(header).enumerate() {
            let (protection, flags) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE);
            // SAFETY: no existing mapping is replaced, and only those made here are undone.
            unsafe {
                if libc::mmap(start as _, length, protection, flags, file.as_raw_fd(), offset as i64)
                    == libc::MAP_FAILED
                {
                    let error = io::Error::last_os_error();
                    STARTS
                        .into_iter()
                        .zip(header)
                        .take(position)
                        .for_each(|(start, length)| _ = libc::munmap(start as _, length));
                    return Err(error);
                }
            }
            offset += length;
        }
        metadata::start_after(header[0]);
        // SAFETY: the header says where it is, and it is taken once.
        let mut image = unsafe { (header[3] as *const Self).read() };
        image.keys.exchange();
        Ok(image)
    }

    /// Makes this process one that only makes an image. It must have one thread, and not yet a VM.
    pub fn begin() -> io::Result<()> {
        map_fixed(IMAGE_ARENA, libc::PROT_READ | libc::PROT_WRITE).inspect(|()| arena::open())
    }

    /// Loads the classes in order, and resolves their references to each other.
    pub fn fill<'a>(env: &mut Env<'_>, names: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let boot = vm().boot_loader;
        env.load_first_classes()?;
        for name in names {
            env.scope(|env| boot.load(env, name))?;
        }
        let class = Exception::StackOverflow.class().load(env)?;
        let error = env.allocate_instance(class)?;
        env.set_error_for_giving_up(error);
        for class in boot.defined_classes() {
            resolve_among_loaded(env, class);
            class.prepare_methods(Vec::new());
        }
        Ok(())
    }

    /// The VM cannot be used afterwards.
    pub fn write(out: &mut impl Write) -> io::Result<()> {
        let vm = vm();
        let mirrors = vm.boot_loader.defined_classes().iter().map(|class| class.mirror_reference()).collect::<Vec<_>>();
        for mirror in &mirrors {
            // SAFETY: it is an object. A store has listed it for a collection that the image's users will not know of.
            unsafe { *(mirror.address() as *mut u32) |= ijen_abi::object::header::WATCHED };
        }
        let mut keys = KeyTable::default();
        keys.exchange();
        let image: *const Self = Box::leak(Box::new(Self {
            boot_loader: vm.boot_loader,
            java_base: vm.universe.java_base,
            primitives: ijen_classfile::Kind::ALL.map(Class::primitive),
            globals: vm.globals.take(),
            keys,
            mirrors: mirrors.leak(),
        }));
        let ends = [metadata::end(), vm.heap.image_end(), arena::close()];
        let stretches: [Range<usize>; 3] = std::array::from_fn(|at| STARTS[at]..ends[at].next_multiple_of(PAGE));
        let header: Header = [stretches[0].len(), stretches[1].len(), stretches[2].len(), image as usize];
        let mut page = header.map(usize::to_ne_bytes).concat();
        page.resize(PAGE, 0);
        out.write_all(&page)?;
        // SAFETY: each stretch is mapped, and nothing changes it any more.
        stretches
            .into_iter()
            .try_for_each(|it| out.write_all(unsafe { std::slice::from_raw_parts(it.start as _, it.len()) }))
    }
}

fn resolve_among_loaded(env: &mut Env<'_>, class: &'static Class) {
    let Some((image, method)) = class.try_image().zip(class.methods().first()) else { return };
    let is_loaded = |name: &[u8]| vm().boot_loader.find_loaded(name).is_some();
    for index in 1..image.constant_count() {
        match image.constant(index) {
            Constant::Class(name) if is_loaded(name) => method.try_link_constant(env, index),
            Constant::FieldRef(field) if is_loaded(field.class_name) => {
                for is_store in [false, true] {
                    method.try_link_field(env, index, FieldAccess { is_static: false, is_store });
                }
            }
            // The methods that the VM implements itself have code, which an image does not hold.
            Constant::MethodRef(callee)
                if is_loaded(callee.class_name) && Polymorphic::named(callee.name).is_none() =>
            {
                let kind = match (callee.name, callee.is_interface) {
                    (b"<init>", _) => InvokeKind::Special,
                    (_, true) => InvokeKind::Interface,
                    (_, false) => InvokeKind::Virtual,
                };
                method.try_link_invoke(env, index, kind);
            }
            _ => {}
        }
    }
}
