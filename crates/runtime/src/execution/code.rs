//! The code space, and finding the code at an address.
//!
//! A side table has the owner of every 64 bytes of code, so that a frame walk never searches.

use std::any::Any;
use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use ijen_abi::ObjRef;
use ijen_abi::address::CODE;
use memmap2::MmapMut;
use parking_lot::Mutex;

use super::Frame;
use super::keeper::Keeper;
use crate::memory::metadata::MetaSlice;
use crate::{Method, fatal, vm};

const GRAIN: usize = 64;
/// The process may have a limit on its addresses.
const MAPPING_STEP: usize = 16 << 20;

/// What the frame walker needs to know of a frame of optimised code, whose `pc` is a return address.
pub trait OptimizedFrames: Any + Send + Sync {
    /// Visits each place that holds a reference, once.
    fn visit_references(&self, frame: &Frame, visit: &mut dyn FnMut(&mut ObjRef));

    /// Reports the method and bci of each activation in the frame, innermost first.
    fn activations(&self, pc: usize, report: &mut dyn FnMut(&'static Method, u32));

    /// The object in a local of the activation that is `depth` from the innermost. Null if it was never allocated.
    fn local_object(&self, frame: &Frame, depth: usize, local: usize) -> ObjRef;

    /// The objects that the code names so far, and the mirrors of its classes that can be unloaded.
    fn named_objects(&self) -> Vec<ObjRef>;
}

pub enum CodeKind {
    /// Its frames say which method they run. Native methods have such frames too.
    Interpreter,
    /// The way from Rust into Java.
    Entry,
    /// Has no frames that a walk meets.
    Stubs,
    Baseline(BaselineCode),
    Optimized(Box<dyn OptimizedFrames>),
}

pub struct BaselineCode {
    pub method: &'static Method,
    /// Ascending code offsets, each with the bci that the code from there on belongs to.
    pub positions: Box<[(u32, u32)]>,
    /// Ascending bcis of loop headers, each with its code offset.
    pub loops: Box<[(u32, u32)]>,
    /// The same for handlers, which take the exception in the result register.
    pub handlers: Box<[(u32, u32)]>,
}

pub struct Code {
    range: Range<usize>,
    pub kind: CodeKind,
    pub(super) keeper: Keeper,
}

struct Space {
    owners: MmapMut,
    top: usize,
    mapped: usize,
    /// Starts and ends.
    free: BTreeMap<usize, usize>,
    installed: BTreeMap<usize, MetaSlice<Code>>,
    perf_map: Option<std::fs::File>,
    /// What [`named`] has made, by the hash of each name.
    named: Vec<(u64, usize)>,
}

/// The code of a boot image: the interpreter and stubs.
pub(crate) struct CodeImage {
    bytes: &'static [u8],
    installed: &'static [MetaSlice<Code>],
    named: &'static [(u64, usize)],
}

impl CodeImage {
    pub fn take() -> Self {
        let mut space = SPACE.1.lock();
        // SAFETY: the space is mapped that far.
        let bytes = unsafe { std::slice::from_raw_parts(CODE.start as *const u8, space.top - CODE.start) };
        let installed: Vec<_> = std::mem::take(&mut space.installed).into_values().collect();
        Self { bytes: bytes.to_vec().leak(), installed: installed.leak(), named: space.named.clone().leak() }
    }

    /// It is copied, since the cache may be on a file system that allows no execution. No code may exist yet.
    pub fn restore(&self) {
        let mut room = std::mem::ManuallyDrop::new(Reservation::new(self.bytes.len() - 1).expect("the space is empty"));
        assert_eq!(room.start(), CODE.start);
        room.bytes().copy_from_slice(self.bytes);
        let mut space = SPACE.1.lock();
        for code in self.installed {
            let name = if matches!(code[0].kind, CodeKind::Interpreter) { "interpreter" } else { "stub" };
            space.announce(code, || name.into());
        }
        space.named = self.named.to_vec();
    }
}

impl Space {
    fn map_to(&mut self, end: usize) -> bool {
        let range = self.mapped..end.next_multiple_of(MAPPING_STEP);
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        if end > self.mapped && end <= CODE.end {
            match crate::memory::map_fixed(range.clone(), protection) {
                Ok(()) => self.mapped = range.end,
                Err(error) if self.mapped == CODE.start => fatal(format_args!("cannot map memory for code: {error}")),
                Err(_) => {}
            }
        }
        end <= self.mapped
    }

    fn announce(&mut self, code: &MetaSlice<Code>, name: impl FnOnce() -> String) {
        let range = code[0].range();
        range.clone().step_by(GRAIN).for_each(|address| owner_of(address).store(code.address(), Ordering::Release));
        if let Some(file) = &mut self.perf_map {
            let _ = file.write_all(format!("{:x} {:x} {}\n", range.start, range.len(), name()).as_bytes());
        }
    }
}

/// The address of something that lasts as long as the VM, which is made unless it has been, here or in the boot image.
pub fn named(name: &str, make: impl FnOnce() -> usize) -> usize {
    let hash = ijen_cache::hash(name.as_bytes());
    let find = |space: &Space| space.named.iter().find(|entry| entry.0 == hash).map(|entry| entry.1);
    let known = find(&SPACE.1.lock());
    known.unwrap_or_else(|| {
        let made = make();
        let mut space = SPACE.1.lock();
        space.named.push((hash, made));
        find(&space).expect("it has just been added")
    })
}

static USED: AtomicUsize = AtomicUsize::new(0);

static SPACE: LazyLock<(usize, Mutex<Space>)> = LazyLock::new(|| {
    let owners = MmapMut::map_anon(CODE.len() / GRAIN * 4);
    let owners = owners.unwrap_or_else(|error| fatal(format_args!("cannot map memory for code: {error}")));
    let path = || format!("/tmp/perf-{}.map", std::process::id());
    let perf_map = vm()
        .options
        .perf_map
        .then(|| std::fs::remove_file(path()))
        .and_then(|_| std::fs::File::create_new(path()).ok());
    let (free, installed, named) = Default::default();
    let space = Space { owners, top: CODE.start, mapped: CODE.start, free, installed, perf_map, named };
    (space.owners.as_ptr() as usize, Mutex::new(space))
});

#[inline]
fn owner_of(address: usize) -> &'static AtomicU32 {
    assert!(CODE.contains(&address));
    // SAFETY: the table covers the code space, and is never unmapped.
    unsafe { &*(SPACE.0 as *const AtomicU32).add((address - CODE.start) / GRAIN) }
}

/// Room for code that is not installed yet.
pub struct Reservation(Range<usize>);

impl Reservation {
    /// `None` if the code space is full.
    pub fn new(bytes: usize) -> Option<Self> {
        // The spare byte keeps the return address of a final call inside.
        let bytes = (bytes + 1).next_multiple_of(GRAIN);
        let mut space = SPACE.1.lock();
        if let Some((&start, &end)) = space.free.iter().find(|&(start, end)| end - start >= bytes) {
            space.free.remove(&start);
            if start + bytes < end {
                space.free.insert(start + bytes, end);
            }
            return Some(Self::counted(start..start + bytes));
        }
        let start = space.top;
        space.map_to(start + bytes).then(|| {
            space.top += bytes;
            Self::counted(start..start + bytes)
        })
    }

    fn counted(range: Range<usize>) -> Self {
        USED.fetch_add(range.len(), Ordering::Relaxed);
        Self(range)
    }

    pub fn start(&self) -> usize {
        self.0.start
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the range is mapped, and ours alone.
        unsafe { std::slice::from_raw_parts_mut(self.0.start as *mut u8, self.0.len()) }
    }

    pub fn install(self, kind: CodeKind, name: impl FnOnce() -> String) -> &'static Code {
        let range = std::mem::ManuallyDrop::new(self).0.clone();
        let mut kind = Some(kind);
        let code = MetaSlice::from_fn(1, |_| Code {
            range: range.clone(),
            kind: kind.take().expect("made once"),
            keeper: Keeper::default(),
        });
        let mut space = SPACE.1.lock();
        space.announce(&code, name);
        space.installed.insert(range.start, code);
        Code::containing(range.start).expect("it was just installed")
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Range { mut start, mut end } = self.0;
        USED.fetch_sub(end - start, Ordering::Relaxed);
        let mut space = SPACE.1.lock();
        end = space.free.remove(&end).unwrap_or(end);
        if let Some((&before, _)) = space.free.range(..start).next_back().filter(|&(_, &end)| end == start) {
            start = before;
        }
        space.free.insert(start, end);
    }
}

impl Code {
    /// Safe to call from a signal handler.
    #[inline]
    pub fn containing(address: usize) -> Option<&'static Self> {
        let owner = CODE.contains(&address).then(|| owner_of(address).load(Ordering::Acquire))?;
        // SAFETY: an owner is zero or installed code.
        unsafe { (owner as usize as *const Self).as_ref() }
    }

    pub fn start(&self) -> usize {
        self.range.start
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// # Safety
    /// No frame may be in the code, and nothing may enter or refer to it again.
    pub unsafe fn free(&'static self) {
        let range = self.range();
        range.clone().step_by(GRAIN).for_each(|address| owner_of(address).store(0, Ordering::Release));
        let code = SPACE.1.lock().installed.remove(&range.start);
        drop((code, Reservation(range)));
    }

    pub(super) fn for_each(visit: impl FnMut(&Self)) {
        SPACE.1.lock().installed.values().map(|code| &code[0]).for_each(visit);
    }

    /// The bytes that code takes up.
    pub fn space_used() -> usize {
        USED.load(Ordering::Relaxed)
    }
}

impl BaselineCode {
    /// The bci of the instruction that ends at `offset`.
    pub fn bci_before(&self, offset: usize) -> u32 {
        self.positions[self.positions.partition_point(|&(start, _)| (start as usize) < offset) - 1].1
    }
}
