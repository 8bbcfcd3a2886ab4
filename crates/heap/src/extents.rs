//! A set of free address ranges.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Neighbours merge, and allocation takes the best fit.
#[derive(Default)]
pub struct Extents {
    ends_by_start: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
    bytes: usize,
}

impl Extents {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn insert(&mut self, mut range: Range<usize>) {
        if let Some(before) = self.take_ending_at(range.start) {
            range.start = before.start;
        }
        if let Some(after) = self.take_starting_at(range.end) {
            range.end = after.end;
        }
        if !range.is_empty() {
            self.bytes += range.len();
            self.by_length.insert((range.len(), range.start));
            self.ends_by_start.insert(range.start, range.end);
        }
    }

    pub fn longest(&self) -> usize {
        self.by_length.last().map_or(0, |&(length, _)| length)
    }

    /// Takes the last `bytes` of the shortest extent that has them.
    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let &(_, start) = self.by_length.range((bytes, 0)..).next()?;
        let end = self.take_starting_at(start)?.end;
        self.insert(start..end - bytes);
        Some(end - bytes..end)
    }

    /// Takes the start of the lowest extent, up to `bytes` of it.
    pub fn take_lowest(&mut self, bytes: usize) -> Option<Range<usize>> {
        let extent = self.take_starting_at(*self.ends_by_start.keys().next()?)?;
        let split = extent.start + bytes.min(extent.len());
        self.insert(split..extent.end);
        Some(extent.start..split)
    }

    pub fn take_starting_at(&mut self, start: usize) -> Option<Range<usize>> {
        let end = self.ends_by_start.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        self.bytes -= end - start;
        Some(start..end)
    }

    pub fn take_ending_at(&mut self, end: usize) -> Option<Range<usize>> {
        let (&start, _) = self.ends_by_start.range(..end).next_back().filter(|&(_, &found)| found == end)?;
        self.take_starting_at(start)
    }
}
