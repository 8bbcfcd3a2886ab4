//! The limits of the process's control groups, in version 1 or 2. Each group above its own counts too.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const USUAL_MOUNT: &str = "sys/fs/cgroup";

/// The tightest limit on memory.
#[derive(Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    pub bytes: usize,
    /// The `memory.stat` of the group that has it.
    statistics: PathBuf,
}

impl MemoryLimit {
    /// What all the processes under the limit hold that the kernel cannot simply drop.
    pub fn held(&self) -> usize {
        let text = read(&self.statistics).unwrap_or_default();
        let sum = |keys: [&str; 2]| keys.into_iter().filter_map(|key| statistic(&text, key)).sum::<usize>();
        sum(["anon", "shmem"]).max(sum(["total_rss", "total_shmem"]))
    }
}

pub struct Groups<'a> {
    root: &'a Path,
    membership: String,
}

/// The process's group for one controller.
struct Group {
    mount: PathBuf,
    folder: PathBuf,
    is_v2: bool,
}

impl Group {
    fn lineage(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.mount))
    }
}

impl<'a> Groups<'a> {
    /// `root` is that of the file system.
    pub fn open(root: &'a Path) -> Option<Self> {
        Some(Self { root, membership: read(&root.join("proc/self/cgroup"))? })
    }

    pub fn memory(&self) -> Option<MemoryLimit> {
        let group = self.group("memory")?;
        let limit = |folder: &Path, bytes| MemoryLimit { bytes, statistics: folder.join("memory.stat") };
        let name = if group.is_v2 { "memory.max" } else { "memory.limit_in_bytes" };
        let visible = group.lineage().filter_map(|folder| Some(limit(folder, number(&read(&folder.join(name))?)?)));
        // Version 1 also tells of the groups above the mount. Only the true root has a release agent.
        let has_hidden = !group.is_v2 && !group.mount.join("release_agent").exists();
        let statistics = has_hidden.then(|| read(&group.mount.join("memory.stat"))).flatten();
        let hidden = statistics.and_then(|text| statistic(&text, "hierarchical_memory_limit"));
        visible.chain(hidden.map(|bytes| limit(&group.mount, bytes))).min_by_key(|limit| limit.bytes)
    }

    /// The tightest quota of processor time, rounded up to whole processors.
    pub fn processors(&self) -> Option<usize> {
        let group = self.group("cpu")?;
        let quota = |folder: &Path| {
            let (quota, period) = if group.is_v2 {
                let text = read(&folder.join("cpu.max"))?;
                let (quota, period) = text.split_once(' ')?;
                (number(quota)?, number(period)?)
            } else {
                (number(&read(&folder.join("cpu.cfs_quota_us"))?)?, number(&read(&folder.join("cpu.cfs_period_us"))?)?)
            };
            (period > 0).then(|| quota.div_ceil(period))
        };
        group.lineage().filter_map(quota).min()
    }

    fn group(&self, controller: &str) -> Option<Group> {
        let entries = || self.membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let has_controller = |list: &str| list.split(',').any(|name| name == controller);
        let (list, path) =
            entries().find(|entry| has_controller(entry.0)).or_else(|| entries().find(|entry| entry.0.is_empty()))?;
        let (is_v2, path) = (list.is_empty(), Path::new(path));
        let under = |mount: PathBuf, path: &Path| Group { folder: mount.join(path), mount, is_v2 };

        // The list of mounts takes longer to read than all the rest.
        let usual = under(self.root.join(USUAL_MOUNT).join(list), path.strip_prefix("/").ok()?);
        if usual.folder.join("cgroup.procs").exists() {
            return Some(usual);
        }
        let mounts = read(&self.root.join("proc/self/mountinfo"))?;
        let candidates = mounts.lines().filter_map(|line| {
            let (place, kind) = line.split_once(" - ")?;
            let (mut place, mut kind) = (place.split(' ').skip(3), kind.split(' '));
            let (top, mount) = (unescape(place.next()?), unescape(place.next()?));
            let fits = match kind.next()? {
                "cgroup2" => is_v2,
                "cgroup" => !is_v2 && has_controller(kind.nth(1)?),
                _ => false,
            };
            fits.then(|| {
                under(self.root.join(mount.trim_start_matches('/')), path.strip_prefix(top).unwrap_or("".as_ref()))
            })
        });
        // Of several mounts, the one that shows most of the process's own path.
        candidates.max_by_key(|group| group.lineage().count())
    }
}

/// Unlike `fs::read_to_string`, it does not ask for a size that these files lack.
pub fn read(path: &Path) -> Option<String> {
    let mut bytes = Vec::with_capacity(1024);
    File::open(path).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// `None` for `max` and `-1`, which mean no limit.
fn number(text: &str) -> Option<usize> {
    text.trim().parse().ok()
}

fn statistic(text: &str, key: &str) -> Option<usize> {
    text.lines().find_map(|line| number(line.strip_prefix(key)?.strip_prefix(' ')?))
}

fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The memory limit, what is held under it, and the processors.
    fn limits(files: &[(&str, &str)]) -> (Option<(usize, usize)>, Option<usize>) {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path.replace('~', USUAL_MOUNT));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let Some(groups) = Groups::open(root.path()) else { return (None, None) };
        (groups.memory().map(|limit| (limit.bytes, limit.held())), groups.processors())
    }

    #[test]
    fn version_2_in_a_container() {
        let files = [
            ("proc/self/cgroup", "0::/\n"),
            ("~/cgroup.procs", ""),
            ("~/memory.max", "5000\n"),
            ("~/memory.stat", "anon 100\nfile 900\nshmem 20\nanon_thp 64\n"),
            ("~/cpu.max", "150000 100000\n"),
        ];
        assert_eq!(limits(&files), (Some((5000, 120)), Some(2)));
    }

    #[test]
    fn the_tightest_of_nested_groups_counts() {
        let files = [
            ("proc/self/cgroup", "0::/a.slice/b:c/d\n"),
            ("~/a.slice/memory.max", "3000\n"),
            ("~/a.slice/memory.stat", "anon 7\n"),
            ("~/a.slice/cpu.max", "max 100000\n"),
            ("~/a.slice/b:c/memory.max", "4000\n"),
            ("~/a.slice/b:c/cpu.max", "300000 100000\n"),
            ("~/a.slice/b:c/d/cgroup.procs", ""),
            ("~/a.slice/b:c/d/memory.max", "max\n"),
            ("~/a.slice/b:c/d/cpu.max", "800000 100000\n"),
        ];
        assert_eq!(limits(&files), (Some((3000, 7)), Some(3)));
    }

    #[test]
    fn version_1_wins_where_it_has_the_controller() {
        let files = [
            ("proc/self/cgroup", "5:cpuset:/\n4:memory:/a\n2:cpu,cpuacct:/a\n0::/\n"),
            ("~/memory/release_agent", ""),
            ("~/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("~/memory/a/cgroup.procs", ""),
            ("~/memory/a/memory.limit_in_bytes", "8192\n"),
            ("~/memory/a/memory.stat", "rss 1\nshmem 2\ntotal_rss 30\ntotal_rss_huge 9\ntotal_shmem 4\n"),
            ("~/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"),
            ("~/cpu,cpuacct/a/cgroup.procs", ""),
            ("~/cpu,cpuacct/a/cpu.cfs_quota_us", "1000\n"),
            ("~/cpu,cpuacct/a/cpu.cfs_period_us", "100000\n"),
        ];
        assert_eq!(limits(&files), (Some((8192, 34)), Some(1)));
    }

    #[test]
    fn a_mount_may_show_part_of_the_tree_anywhere() {
        let mounts = "30 20 0:5 / /proc rw - proc proc rw\n\
                      31 20 0:6 /docker/x /my\\040groups ro shared:4 - cgroup cgroup rw,memory\n\
                      32 20 0:7 /docker/x /cpuset ro - cgroup cgroup rw,cpuset\n";
        let mut files = vec![
            ("proc/self/cgroup", "4:memory:/docker/x/job\n3:cpu:/docker/x\n"),
            ("proc/self/mountinfo", mounts),
            ("my groups/memory.limit_in_bytes", "9000\n"),
            ("my groups/job/memory.limit_in_bytes", "7000\n"),
        ];
        assert_eq!(limits(&files), (Some((7000, 0)), None));
        files.push(("my groups/memory.stat", "hierarchical_memory_limit 6000\n"));
        assert_eq!(limits(&files), (Some((6000, 0)), None));
    }

    #[test]
    fn what_is_missing_or_garbled_is_no_limit() {
        assert_eq!(limits(&[]), (None, None));
        assert_eq!(limits(&[("proc/self/cgroup", "0::/gone\nnonsense")]), (None, None));
        let garbled =
            [("proc/self/cgroup", "0::/"), ("~/cgroup.procs", ""), ("~/memory.max", "1e9"), ("~/cpu.max", "5 0")];
        assert_eq!(limits(&garbled), (None, None));
    }
}
