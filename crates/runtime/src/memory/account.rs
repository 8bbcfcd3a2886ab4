//! What each resident page of the process is used for. Nothing is counted until someone asks.
//!
//! The kernel says how much of each mapping is resident, and a mapping's place or file gives its kind. The VM's parts
//! then claim what they hold in the mappings that several kinds share. So the rows always add up to the resident set.

use std::ops::Range;
use std::{fmt, fs, io};

use ijen_abi::address::{CARDS, CODE, COUNTDOWNS, HEAP, JDK_CLASSES, METADATA};

use super::Env;
use crate::{Class, vm};

const PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Use {
    Heap,
    Collector,
    Classes,
    Profiles,
    Code,
    Compiler,
    Cache,
    Stacks,
    Allocator,
    BootImage,
    JdkClasses,
    Executable,
    Libraries,
    OtherFiles,
}

/// In the order of [`Use`].
const LABELS: [&str; 14] = [
    "Java heap",
    "Collector's tables",
    "Class data",
    "Profiles",
    "Code",
    "Compiler's arenas",
    "Cache records",
    "Stacks",
    "Allocator",
    "Boot image",
    "lib/modules",
    "Executable",
    "Libraries",
    "Other files",
];

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Resident {
    pub bytes: usize,
    /// The part that no file holds, and so no other process shares.
    pub private: usize,
}

struct Mapping {
    range: Range<usize>,
    kind: Use,
    /// What has not been claimed.
    left: Resident,
}

pub struct Account {
    mappings: Vec<Mapping>,
    claimed: [usize; LABELS.len()],
    /// The most bytes that have been resident.
    pub peak: usize,
}

fn kind_of(start: usize, path: &str, executable: &str) -> Use {
    let name = path.rsplit('/').next().unwrap_or_default();
    match start {
        _ if name == "[stack]" => Use::Stacks,
        _ if path.is_empty() || name == "[heap]" || name.starts_with("[anon") => match start {
            _ if HEAP.contains(&start) => Use::Heap,
            _ if CARDS.contains(&start) => Use::Collector,
            _ if CODE.contains(&start) => Use::Code,
            _ if METADATA.contains(&start) || COUNTDOWNS.contains(&start) => Use::Classes,
            _ => Use::Allocator,
        },
        _ if crate::image::STARTS.contains(&start) => Use::BootImage,
        _ if start == JDK_CLASSES || path.ends_with("/lib/modules") => Use::JdkClasses,
        _ if path == executable => Use::Executable,
        _ if name.contains(".so") || name.starts_with('[') => Use::Libraries,
        _ => Use::OtherFiles,
    }
}

/// The value of a line such as `Rss:  12 kB`.
fn amount(line: &str, name: &str) -> Option<usize> {
    line.strip_prefix(name)?.strip_suffix("kB")?.trim().parse::<usize>().ok().map(|kib| kib << 10)
}

fn read_text(path: &str) -> io::Result<String> {
    fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

impl Account {
    pub fn take(env: &Env<'_>) -> io::Result<Self> {
        let executable = fs::read_link("/proc/self/exe")?;
        let mut account = Self::of_mappings(&read_text("/proc/self/smaps")?, &executable.to_string_lossy());
        let peak = read_text("/proc/self/status")?.lines().find_map(|line| amount(line, "VmHWM:"));
        account.peak = peak.unwrap_or(0).max(account.total().bytes);
        env.threads().into_iter().for_each(|thread| account.claim_pages(Use::Stacks, thread.stack()));
        account.claim_pages(Use::Collector, vm().heap.side_tables());
        Class::all(env).into_iter().for_each(|class| class.claim_memory(&mut account));
        vm().executor.claim_memory(env, &mut account);
        Ok(account)
    }

    fn of_mappings(smaps: &str, executable: &str) -> Self {
        let mut mappings = Vec::<Mapping>::new();
        for line in smaps.lines() {
            let mut words = line.splitn(6, ' ');
            let address = |digits| usize::from_str_radix(digits, 16).ok();
            let range = words.next().and_then(|range| range.split_once('-'));
            if let Some((start, end)) = range.and_then(|(start, end)| address(start).zip(address(end))) {
                let kind = kind_of(start, words.nth(4).unwrap_or_default().trim_start(), executable);
                mappings.push(Mapping { range: start..end, kind, left: Resident::default() });
            } else if let Some(Mapping { left, .. }) = mappings.last_mut() {
                left.bytes += amount(line, "Rss:").unwrap_or(0);
                left.private += amount(line, "Anonymous:").unwrap_or(0);
            }
        }
        Self { mappings, claimed: Default::default(), peak: 0 }
    }

    /// Counts bytes of the mapping at `address` as `kind`, as far as it has them. What lies in a file stays the file's.
    pub fn claim_bytes(&mut self, kind: Use, address: usize, bytes: usize) {
        let position = self.mappings.partition_point(|mapping| mapping.range.end <= address);
        let is_shared =
            |it: &&mut Mapping| it.range.contains(&address) && matches!(it.kind, Use::Allocator | Use::Classes);
        if let Some(Mapping { left, .. }) = self.mappings.get_mut(position).filter(is_shared) {
            let bytes = bytes.min(left.private);
            (left.bytes, left.private) = (left.bytes - bytes, left.private - bytes);
            self.claimed[kind as usize] += bytes;
        }
    }

    pub fn claim<T: ?Sized>(&mut self, kind: Use, value: &T) {
        self.claim_bytes(kind, std::ptr::from_ref(value).addr(), size_of_val(value));
    }

    /// For a range of which only some pages have been touched.
    fn claim_pages(&mut self, kind: Use, range: Range<usize>) {
        let mut pages = vec![0u8; range.len() / PAGE];
        // SAFETY: there is a byte for each page. They stay zero if the range is no longer mapped.
        unsafe { libc::mincore(range.start.next_multiple_of(PAGE) as _, pages.len() * PAGE, pages.as_mut_ptr()) };
        let resident = pages.into_iter().zip(range.step_by(PAGE)).filter(|(state, _)| state & 1 != 0);
        resident.for_each(|(_, address)| self.claim_bytes(kind, address, PAGE));
    }

    /// Each kind by its name.
    pub fn rows(&self) -> [(&'static str, Resident); LABELS.len()] {
        let claimed = |kind: usize| Resident { bytes: self.claimed[kind], private: self.claimed[kind] };
        let mut rows = std::array::from_fn(|kind| (LABELS[kind], claimed(kind)));
        for Mapping { kind, left, .. } in &self.mappings {
            rows[*kind as usize].1.bytes += left.bytes;
            rows[*kind as usize].1.private += left.private;
        }
        rows
    }

    pub fn total(&self) -> Resident {
        let rows = self.rows().map(|row| row.1);
        Resident { bytes: rows.iter().map(|row| row.bytes).sum(), private: rows.iter().map(|row| row.private).sum() }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{:20}{:>10}{:>10}", "Memory, KiB", "Resident", "Private")?;
        // Rounding the running sum keeps the columns adding up.
        let mut sum = Resident::default();
        for (label, row) in self.rows() {
            let before = sum;
            sum = Resident { bytes: sum.bytes + row.bytes, private: sum.private + row.private };
            let step = |before: usize, after: usize| (after >> 10) - (before >> 10);
            writeln!(out, "{label:20}{:10}{:10}", step(before.bytes, sum.bytes), step(before.private, sum.private))?;
        }
        writeln!(out, "{:20}{:10}{:10}", "Total", sum.bytes >> 10, sum.private >> 10)?;
        writeln!(out, "{:20}{:10}", "Peak", self.peak >> 10)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMAPS: &str = "\
20000000-20010000 rw-p 00001000 fe:00 7      /my cache/image.ijen
Rss:                  12 kB
Anonymous:             4 kB
82000000-83000000 rw-p 00000000 00:00 0
Rss:                 100 kB
Anonymous:           100 kB
550000000000-550000100000 r-xp 00000000 fe:00 9   /my tools/ijen
Rss:                  40 kB
Anonymous:             0 kB
7f0000000000-7f0000100000 rw-p 00000000 00:00 0
Rss:                   8 kB
Anonymous:             8 kB
";

    #[test]
    fn claims_move_bytes_between_rows_and_never_change_the_total() {
        let mut account = Account::of_mappings(SMAPS, "/my tools/ijen");
        account.claim_bytes(Use::Profiles, 0x2000_0010, 500);
        account.claim_bytes(Use::Profiles, 0x7E00_0000_0000, 500);
        account.claim_bytes(Use::Profiles, 0x7F00_0000_0010, 1000);
        account.claim_bytes(Use::Compiler, 0x7F00_0000_0010, usize::MAX);
        let kinds = [Use::BootImage, Use::Heap, Use::Executable, Use::Profiles, Use::Compiler, Use::Allocator];
        assert_eq!(kinds.map(|kind| account.rows()[kind as usize].1.bytes), [12288, 102400, 40960, 1000, 7192, 0]);
        assert_eq!(account.total(), Resident { bytes: 160 << 10, private: 112 << 10 });
    }
}
