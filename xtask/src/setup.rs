//! Gets a JDK through a package manager.

use std::env;
use std::process::Command;

use ijen_locate::{Jdk, conda_prefix};

use crate::{Result, run};

type Installer = fn(&str, u32) -> Result;

/// Conda comes first because it needs no administrator.
const MANAGERS: [(&str, Installer); 5] =
    [("micromamba", conda), ("mamba", conda), ("conda", conda), ("apt-get", apt), ("dnf", dnf)];

pub fn jdk(release: u32) -> Result<Jdk> {
    let mut managers = MANAGERS.iter().filter(|(name, _)| is_on_path(name));
    loop {
        let missing = match Jdk::find_release(release) {
            Ok(jdk) => return Ok(jdk),
            Err(missing) => missing,
        };
        let (name, install) = managers.next().ok_or(missing)?;
        eprintln!("No JDK {release} found. Installing one with {name}.");
        if let Err(error) = install(name, release) {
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

fn conda(program: &str, release: u32) -> Result {
    let prefix = env::home_dir().ok_or("there is no home folder to install into")?.join(conda_prefix(release));
    let options = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
    run(Command::new(program).args(options).arg(prefix).arg(format!("openjdk={release}")))
}

fn apt(program: &str, release: u32) -> Result {
    run(as_root(program).arg("update"))?;
    run(as_root(program).args(["install", "--yes", &format!("openjdk-{release}-jdk-headless")]))
}

fn dnf(program: &str, release: u32) -> Result {
    run(as_root(program).args(["install", "--assumeyes", &format!("java-{release}-openjdk-devel")]))
}
