//! What the command line asks for when the heap or the room for classes first runs out.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use ijen_runtime::Env;

use crate::flags::{self, FlagValue};
use crate::jdk;
use crate::natives::management::heap_dump;

const EXIT_STATUS: i32 = 3;

/// `-XX:HeapDumpPath` names a file or a folder.
fn dump_path() -> PathBuf {
    let id = std::process::id();
    let given = match flags::value("HeapDumpPath") {
        Some(FlagValue::Text(path)) => PathBuf::from(path.replace("%p", &id.to_string())),
        _ => PathBuf::new(),
    };
    if given.is_dir() || given.as_os_str().is_empty() { given.join(format!("java_pid{id}.hprof")) } else { given }
}

pub fn report(env: &mut Env<'_>, message: &str) {
    static HAS_HAPPENED: AtomicBool = AtomicBool::new(false);
    if HAS_HAPPENED.swap(true, Ordering::Relaxed) {
        return;
    }
    let launch = &jdk().launch;
    // A closed stream is no reason not to act.
    let say = |line: String| _ = writeln!(io::stdout(), "{line}");
    if flags::value("HeapDumpOnOutOfMemoryError") == Some(FlagValue::Boolean(true)) {
        let path = dump_path();
        say(format!("java.lang.OutOfMemoryError: {message}\nDumping heap to {} ...", path.display()));
        say(match heap_dump::write(env, &path) {
            Ok(()) => "Heap dump file created".into(),
            Err(error) => format!("Unable to create {}: {error}", path.display()),
        });
    }
    let lists = launch.flags.iter().filter_map(|(name, value)| match value {
        FlagValue::Text(list) if name == "OnOutOfMemoryError" && !list.is_empty() => Some(list),
        _ => None,
    });
    for list in lists {
        say(format!("#\n# java.lang.OutOfMemoryError: {message}\n# -XX:OnOutOfMemoryError=\"{list}\""));
        for command in list.split(';').map(str::trim).filter(|command| !command.is_empty()) {
            let command = command.split("%%").map(|part| part.replace("%p", &std::process::id().to_string()));
            let command = command.collect::<Vec<_>>().join("%");
            say(format!("#   Executing /bin/sh -c \"{command}\"..."));
            if let Err(error) = env.blocked(|| Command::new("/bin/sh").args(["-c", &command]).status()) {
                say(format!("#   That failed: {error}"));
            }
        }
    }
    if launch.is_on("CrashOnOutOfMemoryError") {
        say(format!("Aborting due to java.lang.OutOfMemoryError: {message}"));
        std::process::abort();
    }
    if launch.is_on("ExitOnOutOfMemoryError") {
        say(format!("Terminating due to java.lang.OutOfMemoryError: {message}"));
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(EXIT_STATUS) }
    }
}
