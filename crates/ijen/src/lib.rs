//! What the `ijen` command and `libjvm.so` share.

pub mod command_line;

use ijen_jdk::launch::Launch;
use ijen_locate::Jdk;
use ijen_runtime::Options;

/// Fills in what the command line leaves open.
pub fn on_jdk(jdk: Jdk, options: Options, launch: Launch) -> (Options, Launch) {
    (options, Launch { java_home: jdk.home, ..launch })
}
