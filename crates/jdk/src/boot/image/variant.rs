//! The part of a command line that a boot image is made for.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use ijen_cache::hash_with;
use ijen_runtime::{Options, Verification};

use crate::launch::{Assertions, Launch};

/// They choose among the JDK's modules.
const CHOOSING: [&str; 2] = ["jdk.module.main", "jdk.module.addmods."];
/// They are applied to the modules of an image.
const ADJUSTING: [&str; 5] = [
    "jdk.module.addreads.",
    "jdk.module.addexports.",
    "jdk.module.addopens.",
    "jdk.module.enable.native.access.",
    "jdk.module.illegal.native.access",
];
const JDK_PACKAGES: [&str; 4] = ["java.", "jdk.", "sun.", "com.sun."];

fn is_among(prefixes: &[&str], name: &OsString) -> bool {
    prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}

fn is_for_modules(name: &OsString) -> bool {
    is_among(&["jdk.module."], name)
}

pub fn has_module_options(launch: &Launch) -> bool {
    launch.properties.iter().any(|(name, _)| is_for_modules(name) && name != "jdk.module.main")
}

/// What is left of `launch` for making its image.
pub fn essence(launch: &Launch) -> Launch {
    Launch {
        java_home: launch.java_home.clone(),
        properties: launch.properties.iter().filter(|(name, _)| is_among(&CHOOSING, name)).cloned().collect(),
        assertions: Assertions { system: launch.assertions.system, ..Assertions::default() },
        ..Launch::default()
    }
}

/// `None` if the JDK must boot from nothing.
pub fn key(launch: &Launch, options: &Options, platform: u64) -> Option<u64> {
    let is_known = |name| !is_for_modules(name) || is_among(&CHOOSING, name) || is_among(&ADJUSTING, name);
    let reaches_jdk = |rule: &str| {
        let start = rule.trim_end_matches('.');
        !start.is_empty() && JDK_PACKAGES.iter().any(|it| start.starts_with(it) || it.starts_with(&format!("{start}.")))
    };
    let is_ordinary = !options.disable_finalization
        && !options.disable_leaves
        && launch.agents.is_empty()
        && options.verification != Verification::All
        && launch.properties.iter().all(|(name, _)| is_known(name))
        && !launch.assertions.rules.iter().any(|(rule, _)| reaches_jdk(rule));
    let Launch { java_home, properties, assertions, .. } = essence(launch);
    let flags = hash_with(&[assertions.system.into(), options.enable_preview.into()], platform);
    let texts = properties.iter().flat_map(|(name, value)| [name.as_os_str(), value]).chain([java_home.as_os_str()]);
    is_ordinary.then(|| texts.fold(flags, |key, text| hash_with(text.as_bytes(), key)))
}
