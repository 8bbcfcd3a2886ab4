//! Which of the cache's files belong to this JDK and this program.

use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use ijen_cache::{Cache, build_id, hash_with};
use ijen_runtime::{Class, Env, vm};

use crate::jdk;
use crate::launch::Action;

/// The cache, with a hash of this build and the JDK's classes.
static CACHE: LazyLock<Option<(Cache, u64)>> = LazyLock::new(|| {
    let launch = &jdk().launch;
    let replaces_classes = |name: &[u8]| name.starts_with(b"jdk.module.patch.") || name == b"jdk.module.upgrade.path";
    if launch.properties.iter().any(|(name, _)| replaces_classes(name.as_bytes())) {
        return None;
    }
    let cache = Cache::open(&vm().options.cache)?;
    let classes = cache.content_hash(&launch.java_home.join("lib/modules")).ok()?;
    Some((cache, hash_with(&classes.to_le_bytes(), build_id())))
});

/// A program is known by the name of its main class or module, which survives rebuilding and moving it.
fn recall(env: &Env<'_>, program: &[u8]) {
    if let Some((cache, platform)) = &*CACHE {
        vm().executor.recall(env, cache.clone(), hash_with(program, *platform));
    }
}

/// Does nothing for a JAR file, whose main class is not known yet.
pub fn recall_named_program(env: &Env<'_>) {
    match &jdk().launch.action {
        Action::Class(name) | Action::Module(name) => recall(env, name.as_bytes()),
        Action::Source => recall(env, crate::launch::SOURCE_LAUNCHER.as_bytes()),
        Action::Jar(_) => {}
        Action::Exit | Action::ListModules | Action::DescribeModule(_) => recall(env, b""),
    }
}

pub fn recall_jar(env: &Env<'_>, main_class: &Class) {
    recall(env, &main_class.external_name());
}
