//! Gets a JDK through a package manager.

use std::env;
use std::process::Command;

use ijen_locate::{CONDA_PREFIX, Jdk, RELEASE};

use crate::{Result, run};

type Installer = fn(&str) -> Result;

/// Conda comes first because it needs no administrator.
const MANAGERS: [(&str, Installer); 5] =
    [("micromamba", conda), ("mamba", conda), ("conda", conda), ("apt-get", apt), ("dnf", dnf)];

pub fn jdk() -> Result<Jdk> {
    let mut managers = MANAGERS.iter().filter(|(name, _)| is_on_path(name));
    loop {
        let missing = match Jdk::find_any() {
            Ok(jdk) => return Ok(jdk),
            Err(missing) => missing,
        };
        let (name, install) = managers.next().ok_or(missing)?;
        eprintln!("No JDK {RELEASE} found. Installing one with {name}.");
        if let Err(error) = install(name) {
            eprintln!("{error}");
        }
    }
}

fn is_on_path(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

fn as_root(program: &str) -> Command {
    // SAFETY: `geteuid` has no preconditions.
    if unsafe { libc::geteuid() } == 0 {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}

fn conda(program: &str) -> Result {
    let prefix = env::home_dir().ok_or("there is no home folder to install into")?.join(CONDA_PREFIX);
    let options = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
    run(Command::new(program).args(options).arg(prefix).arg(format!("openjdk={RELEASE}")))
}

fn apt(program: &str) -> Result {
    run(as_root(program).arg("update"))?;
    run(as_root(program).args(["install", "--yes", &format!("openjdk-{RELEASE}-jdk-headless")]))
}

fn dnf(program: &str) -> Result {
    run(as_root(program).args(["install", "--assumeyes", &format!("java-{RELEASE}-openjdk-devel")]))
}
