//! The one VM of this process.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use ijen_abi::ObjRef;
use ijen_heap::{Config, Heap, ReserveError};
use parking_lot::Mutex;

use crate::classes::Universe;
use crate::image::Image;
use crate::memory::strings::StringTable;
use crate::memory::{CollectionRecord, PendingReferences, RootTable};
use crate::threads::{MonitorTable, Threads};
use crate::{Executor, Library, Loader, Options, limits};

pub type StartError = ReserveError;

pub struct Vm {
    pub options: Options,
    pub started: Instant,
    pub heap: Heap,
    pub collections: Mutex<CollectionRecord>,
    pub boot_loader: &'static Loader,
    pub globals: RootTable,
    pub weak_globals: RootTable,
    pub executor: &'static dyn Executor,
    pub library: &'static dyn Library,
    has_booted: AtomicBool,
    /// What the boot image's own table of roots holds. None of it moves.
    pub(crate) image_roots: &'static [ObjRef],
    pub(crate) universe: Universe,
    pub(crate) threads: Threads,
    pub(crate) monitors: MonitorTable,
    pub(crate) strings: StringTable,
    pub(crate) pending_references: PendingReferences,
}

static VM: OnceLock<Vm> = OnceLock::new();

#[inline]
pub fn vm() -> &'static Vm {
    VM.get().expect("the VM has been created")
}

impl Vm {
    pub fn has_booted(&self) -> bool {
        self.has_booted.load(Ordering::Acquire)
    }

    /// The library is ready, and what follows depends on the program.
    pub fn finish_boot(&self) {
        self.has_booted.store(true, Ordering::Release);
    }

    /// Creates the VM, with no thread. Without an image, the first thread then calls [`crate::Env::load_first_classes`].
    pub fn create(
        options: Options,
        executor: &'static dyn Executor,
        library: &'static dyn Library,
        image: Option<Image>,
    ) -> Result<&'static Self, StartError> {
        let limits = limits::read(&options);
        let (max_bytes, initial_bytes, processors) = (limits.max_heap, limits.initial_heap, Some(limits.processors));
        let ask_for_collection = Some(crate::memory::background::ask_for_collection as fn());
        let config = Config { max_bytes, initial_bytes, stress: options.gc_stress, processors, ask_for_collection };
        let heap = Heap::new(config, limits.heap_addresses(max_bytes))?;
        Ok(Self::with_heap(options, heap, executor, library, image))
    }

    /// Creates the VM whose memory becomes an [`Image`].
    pub fn create_for_image(
        options: Options,
        executor: &'static dyn Executor,
        library: &'static dyn Library,
    ) -> Result<(), StartError> {
        Heap::for_image(limits::read(&options).heap_addresses(0))
            .map(|heap| _ = Self::with_heap(options, heap, executor, library, None))
    }

    fn with_heap(
        options: Options,
        heap: Heap,
        executor: &'static dyn Executor,
        library: &'static dyn Library,
        image: Option<Image>,
    ) -> &'static Self {
        let (boot_loader, universe, strings) = image.as_ref().map_or_else(
            || {
                let boot_loader = Loader::bootstrap();
                (boot_loader, Universe::new(boot_loader), StringTable::default())
            },
            Image::foundations,
        );
        let created = VM.set(Self {
            options,
            started: Instant::now(),
            heap,
            collections: Mutex::default(),
            boot_loader,
            globals: RootTable::default(),
            image_roots: image.as_ref().map_or(&[], Image::roots),
            weak_globals: RootTable::default(),
            executor,
            library,
            has_booted: AtomicBool::new(false),
            universe,
            threads: Threads::default(),
            monitors: MonitorTable::default(),
            strings,
            pending_references: PendingReferences::default(),
        });
        assert!(created.is_ok(), "a process has one VM");
        image.into_iter().for_each(Image::restore);
        executor.start();
        vm()
    }
}

/// Ends the process because the VM cannot go on.
pub fn fatal(reason: std::fmt::Arguments<'_>) -> ! {
    eprintln!("Error: {reason}");
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(1) }
}
