//! `JNI_CreateJavaVM`. The rest of what the library exports is the same as the executable's.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use ijen::command_line::{self, Context};
use ijen_jdk::launch::Launch;
use ijen_locate::Jdk;

#[global_allocator]
static ALLOCATOR: ijen_runtime::image::Allocator = ijen_runtime::image::Allocator;

const OK: i32 = 0;
const ERROR: i32 = -1;
const WRONG_VERSION: i32 = -3;
const ALREADY_EXISTS: i32 = -5;
const INVALID_ARGUMENTS: i32 = -6;
/// Its arguments have another shape.
const VERSION_1_1: i32 = 0x1_0001;

#[repr(C)]
struct VmOption {
    text: *const c_char,
    extra: *mut c_void,
}

#[repr(C)]
struct InitArguments {
    version: i32,
    count: i32,
    options: *const VmOption,
    ignores_unknown: u8,
}

static IS_CLAIMED: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
unsafe extern "C" fn JNI_CreateJavaVM(vm: &mut usize, env: &mut usize, arguments: &InitArguments) -> i32 {
    if arguments.version == VERSION_1_1 || !ijen_jdk::is_supported_version(arguments.version) {
        return WRONG_VERSION;
    }
    if IS_CLAIMED.swap(true, Ordering::AcqRel) {
        return ALREADY_EXISTS;
    }
    // SAFETY: the caller vouches for its arguments.
    match unsafe { create(arguments) } {
        Ok(created) => {
            (*vm, *env) = created;
            OK
        }
        Err((status, message)) => {
            eprintln!("{message}");
            // Nothing has been started, so the caller may try again.
            IS_CLAIMED.store(false, Ordering::Release);
            status
        }
    }
}

unsafe fn create(arguments: &InitArguments) -> Result<(usize, usize), (i32, String)> {
    let (mut words, mut launch) = (Vec::new(), Launch::default());
    if arguments.ignores_unknown != 0 {
        words.push("-XX:+IgnoreUnrecognizedVMOptions".into());
    }
    for index in 0..arguments.count.max(0) as usize {
        // SAFETY: the caller vouches for the options, and for the type of the hook.
        unsafe {
            let option = &*arguments.options.add(index);
            match CStr::from_ptr(option.text).to_bytes() {
                b"exit" => launch.exit_hook = Some(option.extra as usize).filter(|&hook| hook != 0),
                b"vfprintf" | b"abort" => {}
                text => words.push(OsStr::from_bytes(text).to_owned()),
            }
        }
    }
    let mut context = Context { variable: &|name| std::env::var_os(name), note: &mut |note| eprintln!("{note}") };
    let (options, launch) =
        command_line::parse_for_host(words, launch, &mut context).map_err(|error| (INVALID_ARGUMENTS, error))?;
    let jdk = Jdk::find(own_home()).map_err(|error| (ERROR, format!("Error: {error}")))?;
    let (options, launch) = ijen::on_jdk(jdk, options, launch);
    Ok(ijen_jdk::embed(options, launch, &ijen_engine::EXECUTOR))
}

/// The folder that has this library as its `lib/server/libjvm.so`.
fn own_home() -> Option<&'static Path> {
    // SAFETY: zeros are a valid `Dl_info`, and the name is a C string that lasts as long as the library.
    let path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(JNI_CreateJavaVM as *const c_void, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    let path: &Path = Box::leak(Path::new(OsStr::from_bytes(path.to_bytes())).canonicalize().ok()?.into());
    path.ancestors().nth(3).filter(|_| path.ends_with("lib/server/libjvm.so"))
}
