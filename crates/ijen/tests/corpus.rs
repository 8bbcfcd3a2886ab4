//! Runs each program of `tests/corpus` in each mode. Its output and exit status must be HotSpot's.
//!
//! A test is named `Program::mode`. Comments in a program change how it runs: `// options: ...` gives VM options,
//! `// also: ...` adds a mode for each option, and `// gc-stress: N` spaces out the collections of one that allocates a lot.
//!
//! On an older release, the programs are those that its `javac` accepts and those in `older`, and its HotSpot runs each.

mod support;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use support::{IJEN, JDK};

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/corpus");

/// Without `invokedynamic` behind every `+`, a fault in method handles fails only the programs about them.
const JAVAC_OPTIONS: [&str; 3] = ["-g", "-XDstringConcat=inline", "-d"];

static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    if !is_older() {
        support::tool("javac", |javac| javac.args(JAVAC_OPTIONS).arg(class_folder()).args(sources()));
    }
    class_folder()
});

fn is_older() -> bool {
    JDK.release != ijen_locate::RELEASE
}

fn class_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("corpus-{}", JDK.release))
}

fn sources() -> Vec<PathBuf> {
    let folders = [CORPUS.into()].into_iter().chain(is_older().then(|| Path::new(CORPUS).join("older")));
    let files = folders.flat_map(|folder| fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    let mut sources: Vec<_> = files.filter(|path| path.extension() == Some("java".as_ref())).collect();
    sources.sort();
    sources
}

/// Compiles those that an older release can.
fn compile_accepted(mut sources: Vec<PathBuf>) -> Vec<PathBuf> {
    loop {
        let mut javac = support::command(JDK.tool("javac"));
        let output =
            javac.args(["-Xmaxerrs", "9999"]).args(JAVAC_OPTIONS).arg(class_folder()).args(&sources).output().unwrap();
        let (messages, count) = (String::from_utf8_lossy(&output.stderr), sources.len());
        if output.status.success() {
            return sources;
        }
        let errors = || messages.lines().filter(|line| line.contains(": error: "));
        sources.retain(|source| !errors().any(|line| line.starts_with(source.to_str().unwrap())));
        assert!(sources.len() < count, "{messages}");
    }
}

#[derive(Clone)]
struct Program {
    name: String,
    text: String,
    expected: PathBuf,
    /// What an older HotSpot does.
    observed: Arc<OnceLock<String>>,
}

impl Program {
    fn read(source: &Path) -> Self {
        let name = source.file_stem().unwrap().to_str().unwrap().to_owned();
        Self {
            name,
            text: fs::read_to_string(source).unwrap(),
            expected: source.with_extension("expected"),
            observed: Arc::default(),
        }
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix("// ")?.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The standard output followed by the exit status, and the standard error. `mode` has an option on each line.
    fn run(&self, vm: impl AsRef<OsStr>, mode: &str) -> (String, String) {
        let options = mode
            .split('\n')
            .filter(|option| !option.is_empty())
            .chain(self.setting("options").unwrap_or_default().split_whitespace());
        let output = support::command(vm).args(options).arg("-cp").arg(&*CLASSES).arg(&self.name).output().unwrap();
        let result = format!("{}[{}]\n", String::from_utf8_lossy(&output.stdout), output.status);
        (result, String::from_utf8_lossy(&output.stderr).into())
    }

    fn check(&self, mode: &str) -> Result<(), Failed> {
        let expected = if is_older() {
            self.observed.get_or_init(|| self.run(JDK.tool("java"), "-Xint").0).clone()
        } else {
            fs::read_to_string(&self.expected).map_err(|error| format!("{error}: run `cargo xtask bless`"))?
        };
        let (actual, errors) = self.run(IJEN, mode);
        if actual == expected {
            return Ok(());
        }
        let line = 1 + actual.lines().zip(expected.lines()).take_while(|(actual, expected)| actual == expected).count();
        Err(format!("differs at line {line}\n--- expected\n{expected}--- actual\n{actual}--- standard error\n{errors}")
            .into())
    }

    /// The first run fills a cache, the second adds to it as it ends, and the others use what they left.
    fn check_warm(&self) -> Result<(), Failed> {
        let cache = tempfile::tempdir()?;
        let options = format!("--cache=on\n--cache-dir={}", cache.path().display());
        let stress = format!("-Xgc-stress={}", 50 * self.setting("gc-stress").unwrap_or("1").parse::<u32>()?);
        ["-Xbatch", "", "", &stress].iter().try_for_each(|extra| self.check(&format!("{options}\n{extra}")))
    }

    fn trials(self) -> impl Iterator<Item = Trial> {
        let stress = format!("-Xgc-stress={}", self.setting("gc-stress").unwrap_or("1"));
        let program = self.clone();
        let warm = Trial::test(format!("{}::warm", self.name), move || program.check_warm());
        let others = self.setting("also").unwrap_or_default().split_whitespace().map(|option| {
            let (program, mode) = (self.clone(), format!("-Xbatch\n{option}"));
            Trial::test(format!("{}::{option}", self.name), move || program.check(&mode))
        });
        let others: Vec<_> = others.collect();
        [
            ("interpreted", "-Xint"),
            ("baseline", "-Xbaseline"),
            ("optimized", "-Xcomp"),
            ("default", ""),
            ("gc_stress", &stress),
        ]
        .map(|(name, mode)| {
            let (program, mode) = (self.clone(), mode.to_owned());
            Trial::test(format!("{}::{name}", self.name), move || program.check(&mode))
        })
        .into_iter()
        .chain([warm])
        .chain(others)
    }

    /// Records what HotSpot does, provided that its interpreter and its compilers agree.
    fn bless(self) -> Trial {
        Trial::test(format!("{}::bless", self.name), move || {
            let [interpreted, compiled] = ["-Xint", "-Xbatch"].map(|mode| self.run(JDK.tool("java"), mode).0);
            assert_eq!(interpreted, compiled, "the program is not deterministic");
            Ok(fs::write(&self.expected, interpreted)?)
        })
    }
}

fn main() {
    let sources = if is_older() { compile_accepted(sources()) } else { sources() };
    let programs = sources.into_iter().map(|source| Program::read(&source));
    let trials = match env::var_os("IJEN_BLESS") {
        Some(_) => programs.map(Program::bless).collect(),
        None => programs.flat_map(Program::trials).collect(),
    };
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
