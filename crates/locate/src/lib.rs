//! Finds a JDK whose class library Ijen can run on.
#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

/// The feature releases that Ijen supports.
pub const RELEASES: [u32; 3] = [RELEASE, 21, 17];
/// The newest of them.
pub const RELEASE: u32 = 25;

/// Folders of JDKs: absolute, or under the user's home.
const INSTALL_FOLDERS: [&str; 10] = [
    "/usr/lib/jvm",
    "/usr/lib64/jvm",
    "/usr/java",
    "/opt",
    "/opt/java",
    ".sdkman/candidates/java",
    ".jdks",
    ".gradle/jdks",
    ".asdf/installs/java",
    ".local/share/mise/installs/java",
];

/// The conda environment, under the user's home, into which `cargo xtask` installs a JDK.
pub fn conda_prefix(release: u32) -> String {
    if release == RELEASE { ".local/share/ijen/jdk".into() } else { format!(".local/share/ijen/jdk{release}") }
}

/// In a home that Ijen has made, a link to the JDK whose files it uses.
pub const STOCK_LINK: &str = "lib/stock-jdk";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Jdk {
    /// Absolute, with no symbolic link in it.
    pub home: PathBuf,
    /// Such as `25.0.3+9-LTS`.
    pub version: String,
    pub release: u32,
}

/// What was looked at, and what was wrong with each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotFound {
    wanted: Vec<u32>,
    /// The setting that named the JDK, if one did.
    named_by: Option<&'static str>,
    rejected: Vec<String>,
}

impl Jdk {
    /// The JDK that `--jdk` names, else the one that `JAVA_HOME` names, else the newest supported one installed.
    pub fn find(option: Option<&Path>) -> Result<Jdk, NotFound> {
        let named = |home: &Path, by| {
            Jdk::open(home, &RELEASES).map_err(|why| NotFound {
                wanted: RELEASES.into(),
                named_by: Some(by),
                rejected: vec![why],
            })
        };
        match (option, env::var_os("JAVA_HOME").filter(|home| !home.is_empty())) {
            (Some(home), _) => named(home, "--jdk"),
            (None, Some(home)) => named(home.as_ref(), "JAVA_HOME"),
            (None, None) => newest(candidates(), &RELEASES),
        }
    }

    /// A JDK of that release, from `JAVA_HOME` if it is one. For tests and tools.
    pub fn find_release(release: u32) -> Result<Jdk, NotFound> {
        let named = Jdk::find(None).ok().filter(|jdk| jdk.release == release);
        named.map_or_else(|| newest(candidates(), &[release]), Ok)
    }

    /// One of the newest release.
    pub fn find_any() -> Result<Jdk, NotFound> {
        Jdk::find_release(RELEASE)
    }

    /// The same as `home`, unless Ijen has made that.
    pub fn stock_home(&self) -> PathBuf {
        self.home.join(STOCK_LINK).canonicalize().unwrap_or_else(|_| self.home.clone())
    }

    /// A stock program, which runs on HotSpot.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.stock_home().join("bin").join(name)
    }

    fn open(folder: &Path, wanted: &[u32]) -> Result<Jdk, String> {
        let shown = folder.display();
        let release = fs::read_to_string(folder.join("release"))
            .map_err(|error| format!("{shown} is not a JDK: cannot read its file `release`: {error}"))?;
        let value = |key: &str| {
            let line = release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))?;
            Some(line.trim().trim_matches('"'))
        };
        let version = value("JAVA_RUNTIME_VERSION").or(value("JAVA_VERSION")).unwrap_or("(unknown)").to_owned();
        let Some(number) = numbers(&version).first().copied().filter(|number| wanted.contains(number)) else {
            return Err(format!("{shown} is Java {version}"));
        };
        if let Some(machine) = value("OS_ARCH").filter(|machine| !matches!(*machine, "x86_64" | "amd64")) {
            return Err(format!("{shown} is for {machine}, not x86_64"));
        }
        if !folder.join("lib/modules").is_file() {
            return Err(format!("{shown} is incomplete: it has no lib/modules"));
        }
        Ok(Jdk { home: folder.canonicalize().map_err(|error| format!("{shown}: {error}"))?, version, release: number })
    }
}

/// The leading dotted numbers of a version.
fn numbers(version: &str) -> Vec<u32> {
    version
        .split(['+', '-', '_'])
        .take(1)
        .flat_map(|dotted| dotted.split('.'))
        .map_while(|part| part.parse().ok())
        .collect()
}

/// Folders that may be JDKs, those on `PATH` first.
fn candidates() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let launchers = env::split_paths(&path).map(|folder| folder.join("java")).filter(|launcher| launcher.is_file());
    let on_path = launchers.filter_map(|launcher| Some(launcher.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    let user = env::home_dir().unwrap_or_else(|| "/".into());
    let installed = INSTALL_FOLDERS.iter().flat_map(|folder| {
        let mut homes: Vec<_> =
            fs::read_dir(user.join(folder)).into_iter().flatten().flatten().map(|home| home.path()).collect();
        homes.sort();
        homes
    });
    on_path.chain(installed).chain(RELEASES.map(|release| user.join(conda_prefix(release)).join("lib/jvm"))).collect()
}

/// The first candidate of the highest supported version.
fn newest(candidates: Vec<PathBuf>, wanted: &[u32]) -> Result<Jdk, NotFound> {
    let mut rejected = Vec::new();
    let jdks = candidates.iter().filter(|folder| folder.join("release").is_file()).filter_map(|folder| {
        Jdk::open(folder, wanted).map_err(|why| rejected.extend((!rejected.contains(&why)).then_some(why))).ok()
    });
    jdks.min_by_key(|jdk| std::cmp::Reverse(numbers(&jdk.version))).ok_or(NotFound {
        wanted: wanted.into(),
        named_by: None,
        rejected,
    })
}

impl fmt::Display for NotFound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (newest, names) = (self.wanted[0], self.wanted.iter().map(u32::to_string).collect::<Vec<_>>().join(" or "));
        match self.named_by {
            Some(setting) => writeln!(f, "Ijen needs JDK {names}, and {setting} does not name one.")?,
            None => writeln!(f, "Ijen needs JDK {names}, and there is none on PATH or in the usual install folders.")?,
        }
        self.rejected.iter().try_for_each(|why| writeln!(f, "  {why}"))?;
        write!(
            f,
            "Name one with --jdk DIR or JAVA_HOME. To install one, use any of:\n  \
             apt-get install openjdk-{newest}-jdk-headless\n  \
             dnf install java-{newest}-openjdk-devel\n  \
             conda install -c conda-forge openjdk={newest}"
        )
    }
}

impl std::error::Error for NotFound {}

#[cfg(test)]
mod tests {
    use super::*;

    fn install(root: &Path, name: &str, release: &str) -> PathBuf {
        let home = root.join(name);
        fs::create_dir_all(home.join("lib")).unwrap();
        fs::write(home.join("lib/modules"), "").unwrap();
        fs::write(home.join("release"), release).unwrap();
        home
    }

    #[test]
    fn the_newest_supported_jdk_wins() {
        let root = tempfile::tempdir().unwrap();
        let homes = ["25", "21.0.11", "26.0.1", "25.0.10+7", "25.0.9", "1.8.0_402"].map(|version| {
            install(root.path(), version, &format!("JAVA_VERSION_DATE=\"x\"\r\nJAVA_VERSION=\"{version}\"\r\n"))
        });
        assert_eq!(newest(homes.to_vec(), &RELEASES).unwrap().version, "25.0.10+7");
    }

    #[test]
    fn the_error_says_what_was_found() {
        let root = tempfile::tempdir().unwrap();
        let old = install(root.path(), "old", "JAVA_VERSION=\"11.0.2\"");
        let foreign = install(root.path(), "foreign", "JAVA_VERSION=\"25\"\nOS_ARCH=\"aarch64\"");
        let message =
            newest(vec![old.clone(), foreign, root.path().join("absent")], &RELEASES).unwrap_err().to_string();
        for part in ["old is Java 11.0.2", "foreign is for aarch64", "apt-get install"] {
            assert!(message.contains(part), "{message}");
        }
        assert!(!message.contains("absent"));
        assert!(Jdk::find(Some(&old)).unwrap_err().to_string().contains("--jdk does not name one"));
    }
}
