//! What the system lets this process use, and how large a heap follows from that.

mod budget;
mod cgroup;

use std::num::NonZero;
use std::sync::OnceLock;

pub use budget::has_spare;
pub(crate) use budget::{after_collection, after_large_allocation, trim_allocator};
use cgroup::{Groups, MemoryLimit};
use ijen_abi::address::HEAP;

use crate::Options;

const MIB: usize = 1 << 20;
/// The rest of the heap's addresses are for the gaps between large objects.
const LARGEST_DEFAULT_HEAP: usize = (HEAP.end - HEAP.start) / 8 * 7;
/// HotSpot gives a heap this much before it turns from `MinRAMPercentage` to `MaxRAMPercentage`.
const MODEST_HEAP: usize = 126 * MIB;
/// The addresses of the JDK's classes, libraries, the first threads and the first of everything else.
const FIXED_ADDRESSES: usize = 384 * MIB;
/// The C library reserves 64 MiB for each of its arenas, and by default makes eight for each processor.
const ADDRESSES_PER_ARENA: usize = 2048 * MIB;

/// The flags that size things by the machine.
#[derive(Clone, Copy, PartialEq, Debug, Default)]
pub struct Sizing {
    /// `-XX:-UseContainerSupport`.
    pub ignores_containers: bool,
    /// `-XX:MaxRAM`.
    pub max_ram: Option<usize>,
    pub max_percentage: Option<f64>,
    pub min_percentage: Option<f64>,
    pub initial_percentage: Option<f64>,
    /// `-XX:ErgoHeapSizeLimit`.
    pub heap_limit: Option<usize>,
}

#[derive(Debug)]
pub struct Limits {
    pub processors: NonZero<usize>,
    pub max_heap: usize,
    pub initial_heap: usize,
    /// Whether a control group allows less than the machine has.
    pub is_contained: bool,
    /// The resident memory that the whole process keeps within.
    pub memory: Option<usize>,
    /// `ulimit -v`.
    pub addresses: Option<usize>,
    group: Option<MemoryLimit>,
}

static LIMITS: OnceLock<Limits> = OnceLock::new();

#[inline]
pub fn limits() -> &'static Limits {
    LIMITS.get().expect("the limits have been read")
}

/// The first call reads them.
pub fn read(options: &Options) -> &'static Limits {
    LIMITS.get_or_init(|| {
        let groups = if options.sizing.ignores_containers { None } else { Groups::open("/".as_ref()) };
        let (installed, scheduled, addresses) = (installed_memory(), scheduled_processors(), address_limit());
        let group = groups.as_ref().and_then(Groups::memory).filter(|limit| limit.bytes < installed);
        let quota = groups.as_ref().and_then(Groups::processors).filter(|&quota| quota < scheduled);
        if let Some(addresses) = addresses.filter(|_| std::env::var_os("MALLOC_ARENA_MAX").is_none()) {
            // SAFETY: this has no preconditions.
            unsafe { libc::mallopt(libc::M_ARENA_MAX, (addresses / ADDRESSES_PER_ARENA).clamp(1, 64) as i32) };
        }
        let allowed = group.as_ref().map(|limit| limit.bytes);
        let (max_heap, initial_heap) = heap_sizes(options, installed, allowed, addresses);
        Limits {
            processors: options
                .processors
                .or(NonZero::new(quota.unwrap_or(scheduled)))
                .unwrap_or(NonZero::<usize>::MIN),
            max_heap,
            initial_heap,
            is_contained: group.is_some() || quota.is_some(),
            memory: memory_to_keep_within(options, allowed),
            addresses,
            group,
        }
    })
}

impl Limits {
    /// How many addresses a heap of `max_bytes` may take, if they are scarce.
    pub(crate) fn heap_addresses(&self, max_bytes: usize) -> Option<usize> {
        self.addresses
            .map(|all| (all.saturating_sub(FIXED_ADDRESSES) / 5 * 3).max(max_bytes.saturating_add(max_bytes / 8)))
    }

    /// Making a boot image takes a process that never collects, and whose `bytes` nothing watches.
    pub fn allow_making_image(&self, bytes: usize) -> bool {
        let memory = self.memory.into_iter().chain(self.group.as_ref().map(|it| it.bytes.saturating_sub(it.held())));
        memory.min().is_none_or(|room| room >= bytes) && self.addresses.is_none_or(|all| all >= 1900 * MIB)
    }
}

/// Whoever gives `-Xmx` has made their own plan, which may count on swap space.
fn memory_to_keep_within(options: &Options, allowed: Option<usize>) -> Option<usize> {
    let Sizing { max_ram, max_percentage, min_percentage, .. } = options.sizing;
    // With a percentage, `-XX:MaxRAM` is only a figure to take it of.
    let declared = max_ram.filter(|_| max_percentage.or(min_percentage).is_none());
    allowed.into_iter().chain(declared).min().filter(|_| options.max_heap.is_none())
}

/// The maximum and the initial size.
fn heap_sizes(options: &Options, installed: usize, allowed: Option<usize>, addresses: Option<usize>) -> (usize, usize) {
    let sizing = options.sizing;
    let limit = sizing.max_ram.or(allowed);
    let share = |percentage: f64| (limit.unwrap_or(installed) as f64 * percentage / 100.0) as usize;
    let fitting = match (limit, sizing.max_percentage, sizing.min_percentage) {
        (Some(limit), None, None) => (limit / 4 * 3).saturating_sub(32 * MIB).max(limit / 2),
        (_, large, small) => match share(small.unwrap_or(50.0)) {
            small @ ..MODEST_HEAP => small,
            _ => share(large.unwrap_or(25.0)).max(MODEST_HEAP),
        },
    };
    let addressable = addresses.map(|all| (all.saturating_sub(FIXED_ADDRESSES) / 2).max(16 * MIB));
    let fitting = sizing.heap_limit.into_iter().chain(addressable).fold(fitting.min(LARGEST_DEFAULT_HEAP), usize::min);
    let fitting = fitting.max(1).next_multiple_of(2 * MIB);
    let max = options.max_heap.unwrap_or(fitting.max(options.initial_heap.unwrap_or(0)));
    (max, options.initial_heap.or(sizing.initial_percentage.map(share)).unwrap_or(0).min(max))
}

fn installed_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE)) as usize }
}

/// Those that the scheduler may run the process on, which a `cpuset` narrows too.
fn scheduled_processors() -> usize {
    let mut mask = [0_u64; 128];
    // SAFETY: the mask has the size that is given.
    unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    mask.iter().map(|word| word.count_ones() as usize).sum()
}

fn address_limit() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In MiB, on a machine with 16 GiB.
    fn sizes(sizing: Sizing, allowed: Option<usize>) -> (usize, usize) {
        let (max, initial) =
            heap_sizes(&Options { sizing, ..Options::default() }, 16384 * MIB, allowed.map(|it| it * MIB), None);
        (max / MIB, initial / MIB)
    }

    #[test]
    fn a_limited_process_gets_at_least_the_heap_that_hotspot_gives() {
        assert_eq!(sizes(Sizing::default(), None), (4096, 0));
        for (allowed, heap) in [(64, 32), (128, 64), (256, 160), (512, 352), (4096, 3040)] {
            assert_eq!(sizes(Sizing::default(), Some(allowed)), (heap, 0));
        }
    }

    #[test]
    fn percentages_work_as_on_hotspot() {
        let sizing = Sizing { max_percentage: Some(80.0), initial_percentage: Some(10.0), ..Sizing::default() };
        assert_eq!(sizes(sizing, Some(1000)), (800, 100));
        assert_eq!(sizes(sizing, Some(200)), (100, 20));
        assert_eq!(sizes(Sizing { max_percentage: Some(1.0), ..sizing }, Some(1000)), (126, 100));
        assert_eq!(sizes(Sizing { heap_limit: Some(64 * MIB), ..sizing }, Some(1000)), (64, 64));
        assert_eq!(sizes(Sizing { max_ram: Some(1 << 40), ..sizing }, None).0, LARGEST_DEFAULT_HEAP / MIB);
    }
}
