//! Runs `javac` and the two VMs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs, io};

use ijen_locate::Jdk;

/// What a comparison needs.
pub struct Rig<'a> {
    pub jdk: &'a Jdk,
    pub ijen: &'a Path,
    /// For scratch files. The input of each case that differs is left here.
    pub folder: &'a Path,
}

#[derive(Debug)]
pub struct Difference {
    pub seed: u64,
    /// How the case was made or run.
    pub setting: String,
    pub input: PathBuf,
    pub hotspot: String,
    pub ijen: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, setting, input, hotspot, ijen } = self;
        write!(f, "seed {seed} ({setting}): {}\n  HotSpot: {hotspot}\n  Ijen:    {ijen}", input.display())
    }
}

impl Rig<'_> {
    /// A command that the user's Java settings cannot reach, and that is killed if it hangs.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", "120"]).arg(program).current_dir(self.folder);
        command.env("JAVA_HOME", &self.jdk.home).env("LC_ALL", "C.UTF-8").env("IJEN_CACHE", "off");
        for variable in ["CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
            command.env_remove(variable);
        }
        command
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
        fs::write(&path, contents).map(|()| path)
    }

    /// Compiles pairs of file name and text into the subfolder `into`, which is emptied first.
    pub(crate) fn compile(&self, into: &str, sources: &[(String, String)]) -> io::Result<()> {
        if self.folder.join(into).exists() {
            fs::remove_dir_all(self.folder.join(into))?;
        }
        let mut javac = self.command(&self.jdk.tool("javac"));
        javac.args([
            "-J-XX:TieredStopAtLevel=1",
            "-J-XX:+UseSerialGC",
            "-g",
            "-parameters",
            "-XDstringConcat=inline",
            "-d",
            into,
        ]);
        for (name, text) in sources {
            let name = format!("{into}/{name}");
            self.write(&name, text)?;
            javac.arg(name);
        }
        let output = javac.output()?;
        if output.status.success() {
            return Ok(());
        }
        Err(io::Error::other(format!("javac failed:\n{}", String::from_utf8_lossy(&output.stderr))))
    }

    /// The result of each case, from a driver that takes their names as arguments and prints a line for each.
    ///
    /// If the VM dies, that is the result of the case it was on, and a new one takes the rest.
    pub(crate) fn run(&self, vm: &Path, options: &str, cases: &[impl AsRef<OsStr>]) -> io::Result<Vec<String>> {
        let mut results = Vec::new();
        while results.len() < cases.len() {
            let output = self.command(vm).args(options.split_whitespace()).args(&cases[results.len()..]).output()?;
            let text = String::from_utf8_lossy(&output.stdout);
            let Some((_, lines)) = text.split_once("ready\n") else {
                let errors = String::from_utf8_lossy(&output.stderr);
                return Err(io::Error::other(format!("{} {options} did not start:\n{text}{errors}", vm.display())));
            };
            results.extend(lines.lines().filter_map(|line| line.strip_prefix("= ")).map(String::from));
            if results.len() < cases.len() {
                let errors = String::from_utf8_lossy(&output.stderr);
                let first: Vec<_> = errors.lines().filter(|line| !line.is_empty()).take(3).collect();
                results.push(format!("died ({}): {}", output.status, first.join(" / ")));
            }
        }
        Ok(results)
    }
}
