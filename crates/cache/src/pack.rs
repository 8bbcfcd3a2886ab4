//! A file of small records that are read one at a time.
//!
//! ```text
//! header | entries, sorted by group and item | records
//! ```
//!
//! Records are read, not mapped, so that a file cut short under a running VM is an error and not a fault.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::{Cache, Name, hash, hash_with};

const BUFFER: usize = 128 << 10;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    /// Of the entries, the two fields below and the file's name.
    checksum: u64,
    entry_count: u32,
    note: u32,
}

impl Header {
    fn new(name: Name, entries: &[Entry], note: u32) -> Self {
        let checksum = hash_with(entries.as_bytes(), hash([name.1, note.into()].as_bytes()));
        Self { checksum, entry_count: entries.len() as u32, note }
    }
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    pub group: u64,
    pub item: u32,
    /// The writer's own.
    pub tag: u32,
    checksum: u64,
    offset: u32,
    length: u32,
}

#[derive(Default)]
pub struct Pack {
    file: Option<File>,
    entries: Vec<Entry>,
    /// Groups are hashes. This has where the entries start for each value of a group's leading bits.
    directory: Vec<u32>,
    shift: u32,
    /// The writer's own.
    pub note: u32,
}

impl Pack {
    fn new(file: Option<File>, entries: Vec<Entry>, note: u32) -> Self {
        let bits = |number: u64| u64::BITS - number.leading_zeros();
        let last = entries.last().map_or(0, |entry| entry.group);
        let shift = bits(last).saturating_sub(bits(entries.len() as u64 / 4).max(1));
        let mut directory = Vec::with_capacity((last >> shift) as usize + 2);
        (0..)
            .zip(&entries)
            .for_each(|(position, entry)| directory.resize((entry.group >> shift) as usize + 1, position));
        directory.push(entries.len() as u32);
        Self { file, entries, directory, shift, note }
    }

    /// Empty if the file is missing or damaged.
    pub fn open(cache: &Cache, name: Name) -> Self {
        let open = || {
            let ((file, length), mut header) = (cache.file(name)?, Header::new_zeroed());
            file.read_exact_at(header.as_mut_bytes(), 0).ok()?;
            let count =
                Some(header.entry_count as usize).filter(|count| count * size_of::<Entry>() <= length as usize)?;
            let mut entries = Entry::new_vec_zeroed(count).ok()?;
            file.read_exact_at(entries.as_mut_bytes(), size_of::<Header>() as u64).ok()?;
            let is_intact = Header::new(name, &entries, header.note).checksum == header.checksum;
            is_intact.then(|| Self::new(Some(file), entries, header.note))
        };
        open().unwrap_or_default()
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn group(&self, group: u64) -> &[Entry] {
        let bucket = self.directory.get((group >> self.shift) as usize..).and_then(<[u32]>::first_chunk);
        let bucket = bucket.map_or(&[][..], |&[start, end]| &self.entries[start as usize..end as usize]);
        let rest = &bucket[bucket.partition_point(|entry| entry.group < group)..];
        &rest[..rest.iter().take_while(|entry| entry.group == group).count()]
    }

    pub fn find(&self, group: u64, item: u32) -> Option<&Entry> {
        self.group(group).iter().find(|entry| entry.item == item)
    }

    /// `None` if the record is damaged.
    pub fn read(&self, entry: &Entry) -> Option<Vec<u8>> {
        let mut record = vec![0; entry.length as usize];
        self.file.as_ref()?.read_exact_at(&mut record, entry.offset.into()).ok()?;
        (hash(&record) == entry.checksum).then_some(record)
    }
}

/// The records of a pack to be.
#[derive(Default)]
pub struct PackWriter<'a> {
    /// Each record is in two parts, so that the second need not be copied before it is written.
    new: Vec<(Entry, Vec<u8>, &'a [u8])>,
    /// In the pack that is being replaced. Any damage is copied along, and found by whoever reads the record.
    kept: Vec<Entry>,
}

impl<'a> PackWriter<'a> {
    /// Of several records with one group and item, the first counts.
    pub fn insert(&mut self, group: u64, item: u32, tag: u32, record: Vec<u8>) {
        self.insert_joined(group, item, tag, record, &[]);
    }

    pub fn insert_joined(&mut self, group: u64, item: u32, tag: u32, head: Vec<u8>, rest: &'a [u8]) {
        self.new.push((Entry { group, item, tag, ..Entry::new_zeroed() }, head, rest));
    }

    /// Takes a record over from the pack that is given to [`Self::publish`], unless there is a new one in its place.
    pub fn keep(&mut self, entry: &Entry, tag: u32) {
        self.kept.push(Entry { tag, ..*entry });
    }

    pub fn publish(self, old: &Pack, cache: &Cache, name: Name, note: u32) -> io::Result<()> {
        let (Self { mut new, kept: mut entries }, address) = (self, |entry: &Entry| (entry.group, entry.item));
        new.sort_by_key(|record| address(&record.0));
        new.dedup_by_key(|record| address(&record.0));
        entries.retain(|entry| new.binary_search_by_key(&address(entry), |record| address(&record.0)).is_err());
        entries.sort_unstable_by_key(|entry| entry.offset);
        entries.reserve_exact(new.len());
        cache.publish(name, |file| {
            let mut end = file.seek(SeekFrom::Start(Self::records_start(entries.len() + new.len())))?;
            let (mut out, mut window) = (BufWriter::with_capacity(BUFFER, &*file), Window::default());
            let mut append = |record: &[u8]| {
                end += record.len() as u64;
                let offset = u32::try_from(end).map_err(|_| io::ErrorKind::FileTooLarge)? - record.len() as u32;
                out.write_all(record).map(|()| offset)
            };
            for entry in &mut entries {
                entry.offset = append(window.onto(old, entry))?;
            }
            for (entry, mut record, rest) in new {
                record.extend(rest);
                entries.push(Entry {
                    checksum: hash(&record),
                    offset: append(&record)?,
                    length: record.len() as u32,
                    ..entry
                });
            }
            out.flush()?;
            entries.sort_unstable_by_key(address);
            file.write_all_at(Header::new(name, &entries, note).as_bytes(), 0)?;
            file.write_all_at(entries.as_bytes(), size_of::<Header>() as u64)
        })
    }

    fn records_start(count: usize) -> u64 {
        (size_of::<Header>() + count * size_of::<Entry>()) as u64
    }
}

/// Reads a pack's records in the order in which they lie.
#[derive(Default)]
struct Window {
    start: usize,
    bytes: Vec<u8>,
}

impl Window {
    fn onto(&mut self, pack: &Pack, entry: &Entry) -> &[u8] {
        let (offset, length) = (entry.offset as usize, entry.length as usize);
        if offset < self.start || offset + length > self.start + self.bytes.len() {
            self.start = offset;
            self.bytes.resize(length.max(BUFFER), 0);
            // The end of the file comes early for the last records. What is missing of others fails their checksums.
            let _ = pack.file.as_ref().map(|file| file.read_exact_at(&mut self.bytes, offset as u64));
        }
        &self.bytes[offset - self.start..][..length]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Mode;
    use crate::folder::tests::cache_in;

    const NAME: Name = Name("pack", 1);

    fn contents(pack: &Pack) -> Vec<(u64, u32, u32, Vec<u8>)> {
        let read = |entry: &Entry| Some((entry.group, entry.item, entry.tag, pack.read(entry)?));
        pack.entries().iter().filter_map(read).collect()
    }

    #[test]
    fn groups_are_found_however_they_are_spread() {
        for spread in [|n: u64| hash(&n.to_le_bytes()), |n| n, |n| u64::MAX - n * n * n] {
            let mut groups: Vec<_> = (0..900).map(|n| spread(n / 3 * 2)).collect();
            groups.sort_unstable();
            let entries = groups.into_iter().map(|group| Entry { group, ..Entry::new_zeroed() }).collect();
            let pack = Pack::new(None, entries, 0);
            (0..600).for_each(|n| assert_eq!(pack.group(spread(n)).len(), if n % 2 == 0 { 3 } else { 0 }));
        }
        assert!(Pack::default().group(1).is_empty());
    }

    #[test]
    fn damage_anywhere_loses_records_and_changes_none() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path(), Mode::On, 1 << 20).unwrap();
        let mut writer = PackWriter::default();
        for (group, item, text) in [(9, 2, "last"), (4, 1, "first"), (9, 1, "middle")] {
            writer.insert(group, item, item + 10, text.into());
        }
        writer.publish(&Pack::default(), &cache, NAME, 4).unwrap();
        let (old, mut writer) = (Pack::open(&cache, NAME), PackWriter::default());
        writer.insert_joined(4, 1, 11, b"re".into(), b"placed");
        writer.insert(4, 1, 11, b"too late".into());
        old.entries().iter().for_each(|entry| writer.keep(entry, entry.tag));
        writer.publish(&old, &cache, NAME, 5).unwrap();
        let pack = Pack::open(&cache, NAME);
        assert_eq!((pack.note, pack.group(9).len(), pack.group(5).len()), (5, 2, 0));
        assert_eq!(pack.read(pack.find(9, 1).unwrap()).unwrap(), b"middle");
        assert_eq!(pack.read(pack.find(4, 1).unwrap()).unwrap(), b"replaced");

        let intact = contents(&pack);
        let path = std::fs::read_dir(folder.path().join("cache")).unwrap().next().unwrap().unwrap().path();
        let bytes = std::fs::read(&path).unwrap();
        for position in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[position] ^= 0x40;
            for damaged in [&flipped[..], &bytes[..position]] {
                std::fs::write(&path, damaged).unwrap();
                let left = contents(&Pack::open(&cache, NAME));
                assert!(left.len() < intact.len() && left.iter().all(|record| intact.contains(record)), "{position}");
            }
        }
    }
}
