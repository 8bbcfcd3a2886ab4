//! What the `ijen` command and `libjvm.so` share.

pub mod command_line;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ijen_jdk::launch::Launch;
use ijen_locate::Jdk;
use ijen_runtime::{Options, Release};

/// Fills in what the command line leaves open.
pub fn on_jdk(jdk: Jdk, options: Options, mut launch: Launch) -> (Options, Launch) {
    let release = Release::numbered(jdk.release).expect("only a supported JDK is found");
    for (_, command) in launch.properties.iter_mut().filter(|(name, _)| name == "sun.java.command") {
        if let Some(rest) = command.as_bytes().strip_prefix(Release::NEWEST.source_launcher.as_bytes()) {
            *command = [release.source_launcher.as_ref(), OsStr::from_bytes(rest)].join(OsStr::new(""));
        }
    }
    (Options { release, ..options }, Launch { java_home: jdk.home, ..launch })
}
