//! What the JDK's class library asks of a VM: booting it, its native methods, JNI, and linking method handles.
//!
//! The natives that only the VM can answer are Rust functions in `natives`, bound directly. The rest are the JDK's own
//! C code, called through `jni`.

mod agents;
mod boot;
mod boxing;
mod class_path;
mod exports;
mod flags;
mod foreign;
mod invoke;
mod jni;
pub mod launch;
mod natives;
mod objects;
mod out_of_memory;
mod shared_library;
mod signals;
mod threads;
mod x64;

use std::sync::OnceLock;
use std::time::SystemTime;

use ijen_runtime::classes::Transformed;
use ijen_runtime::execution::Activation;
use ijen_runtime::{Class, Definition, Env, Library, Loader, Method, NativeFunction, Obj, Raw, Result, Value};

pub use boot::{embed, run};
use class_path::BootClassPath;
pub use jni::is_supported_version;
use launch::Launch;
use shared_library::SharedLibrary;

/// The JDK that this process runs on.
struct Jdk {
    launch: Launch,
    class_path: BootClassPath,
    libjava: SharedLibrary,
    start_time: SystemTime,
}

static JDK: OnceLock<Jdk> = OnceLock::new();

fn jdk() -> &'static Jdk {
    JDK.get().expect("the JDK has been opened")
}

impl Library for Jdk {
    fn find_boot_class<'a>(&self, name: &'a [u8]) -> Option<Definition<'a>> {
        self.class_path.find(name)
    }

    fn transform(
        &self,
        env: &mut Env<'_>,
        loader: &'static Loader,
        definition: &Definition<'_>,
    ) -> Result<Option<Transformed>> {
        agents::transform(env, loader, definition)
    }

    fn after_collection(&self, report: ijen_runtime::memory::CollectionReport) {
        natives::management::after_collection(report);
        threads::wake_dormant();
    }

    fn unmount_to_enter(&self, env: &mut Env<'_>, monitor: Obj<'_>) -> bool {
        threads::unmounting::enter(env, monitor)
    }

    fn notified(&self, thread: Raw<'_>) {
        threads::unmounting::notified(thread);
    }

    fn ran_out_of_memory(&self, env: &mut Env<'_>, message: &str) {
        out_of_memory::report(env, message);
    }

    fn link_native(&self, env: &mut Env<'_>, method: &'static Method) -> Result<NativeFunction> {
        natives::find(method).map_or_else(|| jni::link(env, method), Ok)
    }

    fn runs_in_c(&self, method: &Method) -> bool {
        natives::find(method).is_none()
    }

    fn resolve_constant<'s>(&self, env: &mut Env<'s>, class: &'static Class, index: u16) -> Result<Value<'s>> {
        invoke::resolve_constant(env, class, index)
    }

    fn link_call_site<'s>(
        &self,
        env: &mut Env<'s>,
        site: Activation,
        index: u16,
    ) -> Result<(&'static Method, Option<Obj<'s>>)> {
        invoke::link_call_site(env, site.method.class(), index).inspect(|_| boot::note_call_site(site))
    }

    fn link_polymorphic_call<'s>(
        &self,
        env: &mut Env<'s>,
        caller: &'static Class,
        method: &'static Method,
        descriptor: &[u8],
    ) -> Result<(&'static Method, Option<Obj<'s>>)> {
        invoke::link_polymorphic_call(env, caller, method, descriptor)
    }
}
