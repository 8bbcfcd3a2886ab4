//! The system properties that come from the VM and its command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use ijen_runtime::{Tiers, vm};

use crate::jdk;
use crate::launch::Launch;

const LIBRARY_PATH: &str = "/usr/java/packages/lib:/usr/lib64:/lib64:/lib:/usr/lib";

fn adds_vector_module(launch: &Launch) -> bool {
    let mut lists = launch.properties.iter().filter(|(name, _)| name.as_bytes().starts_with(b"jdk.module.addmods."));
    lists.any(|(_, list)| {
        list.as_bytes().split(|&byte| byte == b',').any(|it| it.trim_ascii() == b"jdk.incubator.vector")
    })
}

/// Names and values in turn. A later pair replaces an earlier one.
pub fn system_properties() -> Vec<OsString> {
    let (launch, options) = (&jdk().launch, &vm().options);
    let mode = match (options.tiers, options.compile_at_once) {
        (Tiers::Interpreter, _) => "interpreted mode",
        (_, true) => "compiled mode",
        (_, false) => "mixed mode",
    };
    // Libraries take this word to mean that C2 is missing, and so that the Vector API is too slow to use.
    let vectors = if adds_vector_module(launch) { ", emulated-client" } else { "" };
    let mut library_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    library_path.extend([if library_path.is_empty() { "" } else { ":" }, LIBRARY_PATH].map(std::ffi::OsStr::new));
    let mut properties: Vec<(&str, OsString)> = vec![
        ("java.home", launch.java_home.clone().into()),
        ("sun.boot.library.path", launch.java_home.join("lib").into()),
        ("java.library.path", library_path),
        ("java.vm.specification.name", "Java Virtual Machine Specification".into()),
        ("java.vm.specification.vendor", "Oracle Corporation".into()),
        ("java.vm.specification.version", options.release.number.to_string().into()),
        ("java.vm.name", "Ijen 64-Bit Server VM".into()),
        ("java.vm.vendor", "Ijen".into()),
        ("java.vm.version", env!("CARGO_PKG_VERSION").into()),
        ("java.vm.info", format!("{mode}{vectors}").into()),
        ("java.vm.compressedOopsMode", "Zero based".into()),
        ("jdk.debug", "release".into()),
    ];
    if options.tiers != Tiers::Interpreter {
        properties.push(("sun.management.compiler", "Ijen 64-Bit Tiered Compilers".into()));
    }
    if let Some(paths) = std::env::join_paths(&launch.boot_class_path).ok().filter(|paths| !paths.is_empty()) {
        properties.push(("jdk.boot.class.path.append", paths));
    }
    let given = launch.properties.iter().flat_map(|(name, value)| [name.clone(), value.clone()]);
    properties.into_iter().flat_map(|(name, value)| [name.into(), value]).chain(given).collect()
}
