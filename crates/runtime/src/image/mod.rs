//! The boot image: a VM that has booted, as the very memory that it takes up.
//!
//! Class records and methods, objects, and all that Rust allocated for them each have a fixed address, so those
//! stretches are mapped from a file and used as they are. Nothing in them may point into the executable or be hashed
//! with a seed of the process. The library's side sees to it that they hold nothing of the run that made them.
//!
//! ```text
//! header page | metadata | countdowns | heap | arena
//! ```

mod arena;
mod making;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

pub use arena::{Allocator, is_open as is_being_made};
use ijen_abi::ObjRef;
use ijen_abi::address::{COUNTDOWNS, HEAP, IMAGE_ARENA, METADATA};
pub use making::{Maker, forget_initialization, resolve_among_loaded};

use crate::classes::{self, KeyTable, Universe};
use crate::execution::code::CodeImage;
use crate::linking::Specializations;
use crate::linking::constraints::Constraints;
use crate::memory::metadata;
use crate::memory::strings::{ImageStrings, StringTable};
use crate::{Loader, vm};

const PAGE: usize = 4096;
pub(crate) const STARTS: [usize; 4] = [METADATA.start, COUNTDOWNS.start, HEAP.start, IMAGE_ARENA.start];

/// The length of each stretch, then the address of the [`Contents`].
type Header = [usize; 5];

/// What the rest of an image is reached from.
struct Contents {
    /// The bootstrap loader comes first. Each has the number of classes that it has defined.
    loaders: &'static [(&'static Loader, usize)],
    class_count: u64,
    universe: Universe,
    roots: &'static [ObjRef],
    strings: ImageStrings,
    code: CodeImage,
    tables: Tables,
    notes: &'static [u8],
}

/// The runtime's statics that describe classes.
#[derive(Default)]
struct Tables(KeyTable, Constraints, Specializations);

impl Tables {
    fn exchange(&mut self) {
        self.0.exchange();
        self.1.exchange();
        self.2.exchange();
    }
}

/// An image that is mapped, until it is dropped or a VM is created from it.
pub struct Image {
    header: Header,
    mapped_stretches: usize,
}

impl Image {
    /// # Safety
    /// The file must be as a [`Maker`] of this executable left it, and the JDK's classes where they were then.
    pub unsafe fn map(file: &File) -> io::Result<Self> {
        let mut bytes = [0; size_of::<Header>()];
        file.read_exact_at(&mut bytes, 0)?;
        let header: Header = std::array::from_fn(|word| usize::from_ne_bytes(bytes.as_chunks().0[word]));
        let (mut image, mut offset) = (Self { header, mapped_stretches: 0 }, PAGE);
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE);
        for (start, length) in STARTS.into_iter().zip(header) {
            // SAFETY: no existing mapping is replaced.
            let mapped = unsafe { libc::mmap(start as _, length, protection, flags, file.as_raw_fd(), offset as i64) };
            if mapped == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            image.mapped_stretches += 1;
            offset += length;
        }
        Ok(image)
    }

    fn contents(&self) -> *const Contents {
        self.header[4] as *const Contents
    }

    /// What the library's side gave to [`Maker::write`], and each loader with the number of its classes in the image.
    /// Neither may be used once the image has been dropped.
    pub fn notes(&self) -> (&'static [u8], &'static [(&'static Loader, usize)]) {
        // SAFETY: the header says where they are.
        unsafe { ((*self.contents()).notes, (*self.contents()).loaders) }
    }

    pub(crate) fn roots(&self) -> &'static [ObjRef] {
        // SAFETY: the header says where they are.
        unsafe { (*self.contents()).roots }
    }

    /// Called once, for the VM that is being created.
    pub(crate) fn foundations(&self) -> (&'static Loader, Universe, StringTable) {
        metadata::start_after(self.header[0]);
        // SAFETY: the header says where they are, and the strings are taken once.
        let (contents, strings) = unsafe { (&*self.contents(), (&raw const (*self.contents()).strings).read()) };
        (contents.loaders[0].0, contents.universe.clone(), StringTable::new(strings))
    }

    /// Puts the rest in place, in a VM that has just been created.
    pub(crate) fn restore(self) {
        // SAFETY: the header says where they are, and the tables are taken once.
        let (contents, mut tables) = unsafe { (&*self.contents(), (&raw const (*self.contents()).tables).read()) };
        std::mem::forget(self);
        tables.exchange();
        contents.code.restore();
        contents.loaders[1..].iter().for_each(|(loader, _)| classes::register_loader(loader));
        classes::count_image_classes(contents.class_count);
        if vm().options.compile_at_once {
            let classes = contents.loaders.iter().flat_map(|(loader, _)| loader.defined_classes());
            classes.for_each(|class| vm().executor.class_linked(class));
        }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        for (start, length) in STARTS.into_iter().zip(self.header).take(self.mapped_stretches) {
            // SAFETY: the mapping is this value's, and no VM uses it.
            unsafe { libc::munmap(start as _, length) };
        }
    }
}
