//! The cache's folder: which files may be trusted, and how they come and go.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::Xxh3;
use zerocopy::{FromBytes, IntoBytes};

use crate::{Mode, Settings, hash};

/// Only files that end in this are ever deleted, as the folder may hold others.
const SUFFIX: &str = ".ijen";
const PARTIAL: &str = "partial-";
const DIGEST: &str = "digest";
/// Digests take no room to speak of, so those of files that have changed must go by their age.
const DIGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
/// How finely the time of last use is kept, and how long a partial file may be in the making.
const TICK: Duration = Duration::from_secs(600);

/// What a file is for, and a hash of all that its contents depend on.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Name(pub &'static str, pub u64);

#[derive(Clone, Debug)]
pub struct Cache {
    directory: PathBuf,
    is_writable: bool,
    max_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Usage {
    pub files: usize,
    pub bytes: u64,
}

/// The files hold machine code, so no other ordinary user may have had a hand in them.
fn is_trusted(metadata: &Metadata) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    (metadata.uid() == user || metadata.uid() == 0) && metadata.mode() & 0o022 == 0
}

fn age(metadata: &Metadata) -> Duration {
    metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

impl Cache {
    /// What [`Self::publish_sealed`] adds to a file.
    pub const SEAL_BYTES: u64 = 8;

    /// `None` if there is to be no cache, or its folder cannot be trusted. The folder is made by the first write.
    pub fn open(settings: &Settings) -> Option<Self> {
        let directory = settings.directory.clone().filter(|_| settings.mode != Mode::Off)?;
        let is_usable = match fs::metadata(&directory) {
            Ok(metadata) => metadata.is_dir() && is_trusted(&metadata),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        is_usable.then_some(Self { directory, is_writable: settings.mode == Mode::On, max_bytes: settings.max_bytes })
    }

    /// Whether a write is allowed and likely to succeed.
    pub fn is_writable(&self) -> bool {
        self.is_writable && self.partial_file().is_ok()
    }

    /// Whether it has files, or could be given some.
    pub fn can_be_of_use(&self) -> bool {
        fs::read_dir(&self.directory).is_ok_and(|mut entries| entries.next().is_some()) || self.is_writable()
    }

    fn path(&self, Name(kind, key): Name) -> PathBuf {
        self.directory.join(format!("{kind}-{key:016x}{SUFFIX}"))
    }

    /// Opens a file and counts that as a use of it.
    pub fn file(&self, name: Name) -> Option<(File, u64)> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(self.path(name)).ok()?;
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file() && is_trusted(metadata))?;
        if self.is_writable && age(&metadata) > TICK {
            let _ = file.set_modified(SystemTime::now());
        }
        Some((file, metadata.len()))
    }

    fn partial_file(&self) -> io::Result<tempfile::NamedTempFile> {
        if !self.is_writable {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        tempfile::Builder::new().prefix(PARTIAL).suffix(SUFFIX).tempfile_in(&self.directory)
    }

    /// Makes or replaces a file, and then evicts the least recently used until the cache fits.
    pub fn publish(&self, name: Name, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let mut partial = self.partial_file()?;
        write(partial.as_file_mut())?;
        if partial.as_file().metadata()?.len() > self.max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // Some file systems write a file out at once if it is renamed over another.
        self.remove(name);
        partial.persist(self.path(name))?;
        self.evict()
    }

    /// As [`Self::publish`], with a checksum at the end.
    pub fn publish_sealed(&self, name: Name, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        self.publish(name, |file| {
            write(file)?;
            let seal = hash_of(file, file.metadata()?.len())? ^ name.1;
            file.write_all(seal.as_bytes())?;
            // It may be mapped, so it must be replaced and never written over.
            file.set_permissions(fs::Permissions::from_mode(0o400))
        })
    }

    /// Opens a file that [`Self::publish_sealed`] made, if it is intact. It is read whole only once.
    pub fn sealed_file(&self, name: Name) -> Option<File> {
        let ((file, length), mut seal) = (self.file(name)?, 0u64);
        let length = length.checked_sub(Self::SEAL_BYTES)?;
        file.read_exact_at(seal.as_mut_bytes(), length).ok()?;
        (self.remembered_hash(&file, length).ok()? ^ name.1 == seal).then_some(file)
    }

    pub fn remove(&self, name: Name) {
        if self.is_writable {
            let _ = fs::remove_file(self.path(name));
        }
    }

    fn files(&self) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let entries = match fs::read_dir(&self.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.flatten(),
        };
        let ours = entries.filter(|entry| entry.file_name().as_encoded_bytes().ends_with(SUFFIX.as_bytes()));
        Ok(ours.filter_map(|entry| Some((entry.path(), entry.metadata().ok().filter(Metadata::is_file)?))).collect())
    }

    fn evict(&self) -> io::Result<()> {
        let mut files = self.files()?;
        files.sort_by_key(|(_, metadata)| std::cmp::Reverse(metadata.modified().ok()));
        let mut kept = 0;
        for (path, metadata) in files {
            let is =
                |kind: &str| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(kind.as_bytes()));
            let is_left_over = (is(PARTIAL) && age(&metadata) > TICK) || (is(DIGEST) && age(&metadata) > DIGEST_LIFE);
            kept += metadata.len();
            if kept > self.max_bytes || is_left_over {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    pub fn usage(&self) -> io::Result<Usage> {
        let files = self.files()?;
        Ok(Usage { files: files.len(), bytes: files.iter().map(|(_, metadata)| metadata.len()).sum() })
    }

    pub fn clear(&self) -> io::Result<()> {
        self.files()?.into_iter().try_for_each(|(path, _)| match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        })
    }

    /// A hash of a large file, which is read only if it has changed in any way since it last was.
    pub fn content_hash(&self, path: &Path) -> io::Result<u64> {
        let file = File::open(path)?;
        self.remembered_hash(&file, file.metadata()?.len())
    }

    fn remembered_hash(&self, file: &File, length: u64) -> io::Result<u64> {
        let status = file.metadata()?;
        // Unlike the time of modification, that of change cannot be set back.
        let identity = [status.dev(), status.ino(), status.len(), status.ctime() as u64, status.ctime_nsec() as u64];
        let name = Name(DIGEST, hash(identity.as_bytes()));
        let seal = |digest: u64| [digest, hash([digest, name.1].as_bytes())];
        let known = self.file(name).and_then(|(file, _)| <[u64; 2]>::read_from_io(file).ok());
        if let Some([digest, _]) = known.filter(|known| *known == seal(known[0])) {
            return Ok(digest);
        }
        let digest = hash_of(file, length)?;
        let _ = self.publish(name, |file| file.write_all(seal(digest).as_bytes()));
        Ok(digest)
    }
}

/// Of the first `length` bytes.
fn hash_of(file: &File, length: u64) -> io::Result<u64> {
    let (mut hasher, mut buffer) = (Xxh3::new(), vec![0; 256 << 10]);
    for offset in (0..length).step_by(buffer.len()) {
        let part = &mut buffer[..(length - offset).min(256 << 10) as usize];
        file.read_exact_at(part, offset)?;
        hasher.update(part);
    }
    Ok(hasher.digest())
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn cache_in(folder: &Path, mode: Mode, max_bytes: u64) -> Option<Cache> {
        Cache::open(&Settings { directory: Some(folder.join("cache")), mode, max_bytes })
    }

    fn put(cache: &Cache, key: u64, length: usize) -> io::Result<()> {
        cache.publish(Name("test", key), |file| file.write_all(&vec![7; length]))
    }

    #[test]
    fn the_least_recently_used_files_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path(), Mode::On, 350).unwrap();
        for key in 0..3 {
            put(&cache, key, 100).unwrap();
            let long_ago = SystemTime::now() - TICK * (10 - key as u32);
            File::open(cache.path(Name("test", key))).unwrap().set_modified(long_ago).unwrap();
        }
        cache.file(Name("test", 0)).unwrap();
        put(&cache, 3, 100).unwrap();
        assert!(put(&cache, 4, 351).is_err());
        assert_eq!(
            [0, 1, 2, 3, 4].map(|key| cache.file(Name("test", key)).is_some()),
            [true, false, true, true, false]
        );
    }

    #[test]
    fn other_files_in_the_folder_are_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path(), Mode::On, 150).unwrap();
        put(&cache, 0, 100).unwrap();
        fs::write(cache.directory.join("notes.txt"), [0; 1000]).unwrap();
        put(&cache, 1, 10).unwrap();
        assert_eq!(cache.usage().unwrap(), Usage { files: 2, bytes: 110 });
        cache.clear().unwrap();
        assert_eq!(fs::read_dir(&cache.directory).unwrap().count(), 1);
    }

    #[test]
    fn what_others_can_write_is_ignored() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path(), Mode::On, 1000).unwrap();
        put(&cache, 0, 1).unwrap();
        assert_eq!(fs::metadata(cache.path(Name("test", 0))).unwrap().mode() & 0o777, 0o600);
        fs::set_permissions(cache.path(Name("test", 0)), fs::Permissions::from_mode(0o660)).unwrap();
        assert!(cache.file(Name("test", 0)).is_none());
        fs::set_permissions(&cache.directory, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(cache_in(folder.path(), Mode::On, 1000).is_none());
    }

    #[test]
    fn a_read_only_cache_is_not_even_made() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path(), Mode::ReadOnly, 1000).unwrap();
        assert!(!cache.is_writable() && put(&cache, 0, 1).is_err() && !cache.directory.exists());
    }

    #[test]
    fn a_hash_follows_the_content_alone() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path(), Mode::On, 1000).unwrap();
        let (path, copy) = (folder.path().join("a"), folder.path().join("b"));
        fs::write(&path, "one").unwrap();
        fs::write(&copy, "one").unwrap();
        let (first, status) = (cache.content_hash(&path).unwrap(), fs::metadata(&path).unwrap());
        assert_eq!([&path, &copy].map(|path| cache.content_hash(path).unwrap()), [first; 2]);
        // The clock behind a file's times ticks coarsely.
        while fs::metadata(&path).unwrap().ctime_nsec() == status.ctime_nsec() {
            fs::write(&path, "two").unwrap();
            File::open(&path).unwrap().set_modified(status.modified().unwrap()).unwrap();
        }
        assert_ne!(cache.content_hash(&path).unwrap(), first);
    }
}
