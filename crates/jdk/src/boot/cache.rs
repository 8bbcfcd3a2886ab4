//! Which of the cache's files belong to this JDK and this program.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use ijen_cache::{Cache, build_id, hash_with};
use ijen_runtime::memory::account::Account;
use ijen_runtime::{Class, Env, Options, vm};

use crate::jdk;
use crate::launch::{Action, Launch};

/// The cache, with a hash of this build and the JDK's classes.
pub fn open(launch: &Launch, options: &Options) -> Option<&'static (Cache, u64)> {
    static CACHE: OnceLock<Option<(Cache, u64)>> = OnceLock::new();
    CACHE.get_or_init(|| identify(launch, options)).as_ref()
}

fn identify(launch: &Launch, options: &Options) -> Option<(Cache, u64)> {
    let replaces_classes = |name: &[u8]| name.starts_with(b"jdk.module.patch.") || name == b"jdk.module.upgrade.path";
    if launch.properties.iter().any(|(name, _)| replaces_classes(name.as_bytes())) {
        return None;
    }
    let cache = Cache::open(&options.cache).filter(Cache::can_be_of_use)?;
    let classes = cache.content_hash(&launch.java_home.join("lib/modules")).ok()?;
    Some((cache, hash_with(&classes.to_le_bytes(), build_id())))
}

/// A program is known by the name of its main class or module, which survives rebuilding and moving it.
fn recall(env: &Env<'_>, program: &[u8]) {
    if let Some((cache, platform)) = open(&jdk().launch, &vm().options) {
        vm().executor.recall(env, cache.clone(), hash_with(program, *platform));
    }
}

/// Does nothing for a JAR file, whose main class is not known yet.
pub fn recall_named_program(env: &Env<'_>) {
    match &jdk().launch.action {
        Action::Class(name) | Action::Module(name) => recall(env, name.as_bytes()),
        Action::Source => recall(env, vm().options.release.source_launcher.as_bytes()),
        Action::Jar(_) => {}
        Action::Exit | Action::ListModules | Action::DescribeModule(_) => recall(env, b""),
    }
}

pub fn recall_jar(env: &Env<'_>, main_class: &Class) {
    recall(env, &main_class.external_name());
}

/// Leaves what this run has learned for the next. The process is about to end.
pub fn remember(env: &mut Env<'_>) {
    let has_ended = env.end_program();
    if vm().options.print_memory {
        let table =
            Account::take(env).map_or_else(|error| format!("Cannot read /proc: {error}\n"), |it| it.to_string());
        // A closed pipe must not change the exit status.
        let _ = std::io::stdout().write_all(table.as_bytes());
    }
    if has_ended {
        vm().executor.remember(env);
        super::image::note_what_was_used();
    }
}
