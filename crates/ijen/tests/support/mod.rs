//! Runs Ijen and the JDK's tools the same way on every machine.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::LazyLock;

use ijen_locate::{Jdk, RELEASE};

pub const IJEN: &str = env!("CARGO_BIN_EXE_ijen");

/// The newest release, or the one that `IJEN_TEST_RELEASE` names.
pub static JDK: LazyLock<Jdk> = LazyLock::new(|| {
    let release = std::env::var("IJEN_TEST_RELEASE").map_or(RELEASE, |number| number.parse().unwrap());
    Jdk::find_release(release).unwrap_or_else(|error| panic!("{error}"))
});

/// A command that the user's Java settings cannot reach, and that is killed if it hangs.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--verbose", "--signal=KILL", "120"]).arg(program);
    command.env("JAVA_HOME", &JDK.home).env("LC_ALL", "C.UTF-8").env("IJEN_CACHE", "off");
    for variable in ["CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
        command.env_remove(variable);
    }
    command
}

/// Runs a tool of the JDK, which must succeed.
pub fn tool(name: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) {
    let output = prepare(&mut command(JDK.tool(name))).output().unwrap();
    assert!(output.status.success(), "{name} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}
