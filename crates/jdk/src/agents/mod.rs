//! Agents. The JDK's own `libinstrument` runs Java agents, on the part of JVMTI that is here.

pub mod attach;
mod jvmti;
mod transforming;

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use ijen_runtime::{Env, KnownMethod, Result};

use crate::shared_library::SharedLibrary;
use crate::{jdk, jni};
pub use jvmti::{is_version, new_environment};
pub use transforming::transform;

/// Calls one of `libinstrument`'s entry points with `JAR[=OPTIONS]`, and returns its status.
fn enter_instrument(entry: &CStr, argument: &OsStr) -> i32 {
    let library = SharedLibrary::of_jdk(&jdk().launch.java_home, "libinstrument.so");
    let Ok(argument) = CString::new(argument.as_bytes()) else { return -1 };
    // SAFETY: JVMTI gives both entry points this type.
    let entry: extern "C" fn(usize, *const c_char, usize) -> i32 = unsafe { library.function(entry) };
    entry(jni::java_vm(), argument.as_ptr(), 0)
}

/// Reads the manifests of the command line's agents, before there is a thread. Ends the process if one is unusable.
pub fn load() {
    if jdk().launch.agents.iter().any(|agent| enter_instrument(c"Agent_OnLoad", agent) != 0) {
        println!("Error occurred during initialization of VM\nagent library failed Agent_OnLoad: instrument");
        crate::boot::halt(1);
    }
}

/// Runs their `premain` methods, once the library is ready.
pub fn start(env: &mut Env<'_>) -> Result<()> {
    jvmti::go_live(env)
}

/// Starts an agent in the running VM, and returns `libinstrument`'s status.
fn load_late(env: &mut Env<'_>, argument: &OsStr) -> Result<i32> {
    static LOAD_MODULE: KnownMethod =
        KnownMethod::new("jdk/internal/module/Modules", "loadModule", "(Ljava/lang/String;)Ljava/lang/Module;");
    let name = env.new_string("java.instrument")?;
    LOAD_MODULE.call(env, &[name.into()])?;
    jni::call_out(env, |_| enter_instrument(c"Agent_OnAttach", argument))
}

/// Whether the library is to warn of an agent that was not on the command line.
#[unsafe(no_mangle)]
extern "C" fn JVM_PrintWarningAtDynamicAgentLoad() -> bool {
    jdk().launch.flag("EnableDynamicAgentLoading").is_none()
}
