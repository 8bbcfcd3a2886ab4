//! The socket through which `com.sun.tools.attach` reaches a running VM. Only the VM's own user is served.
//!
//! A client makes a file and sends `SIGQUIT`, and the VM then starts to listen. A request is a version, a command and
//! three arguments, each ending in a zero byte. The reply is a status on a line of its own, and then text.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ijen_runtime::{Env, KnownMethod, Result, Thread};

use crate::{jdk, threads};

const MOST_REQUEST_BYTES: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

static IS_LISTENING: AtomicBool = AtomicBool::new(false);

fn socket_path() -> PathBuf {
    format!("/tmp/.java_pid{}", std::process::id()).into()
}

fn is_own_user(user: u32) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    user == 0 || user == unsafe { libc::geteuid() }
}

/// On `SIGQUIT`. Returns whether that came from a client that wants to attach.
pub fn start_if_asked() -> bool {
    let name = format!(".attach_pid{}", std::process::id());
    let is_asked =
        |folder: &str| fs::symlink_metadata(Path::new(folder).join(&name)).is_ok_and(|it| is_own_user(it.uid()));
    if jdk().launch.is_on("DisableAttachMechanism") || !(is_asked(".") || is_asked("/tmp")) {
        return false;
    }
    // Something that tidies the folder may have taken the socket away.
    if !(IS_LISTENING.load(Relaxed) && socket_path().exists())
        && let Err(error) = bind().and_then(|it| threads::spawn(Thread::native_stack_size(None), move || serve(&it)))
    {
        eprintln!("Warning: cannot listen at {}: {error}", socket_path().display());
    }
    true
}

/// As the process ends.
pub fn remove_socket() {
    if IS_LISTENING.load(Relaxed) {
        let _ = fs::remove_file(socket_path());
    }
}

fn bind() -> io::Result<UnixListener> {
    // A client connects as soon as it sees the name, and refuses a socket that others may use.
    let draft = socket_path().with_extension("tmp");
    let _ = fs::remove_file(&draft);
    let listener = UnixListener::bind(&draft)?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o600))?;
    // SAFETY: `getegid` has no preconditions.
    std::os::unix::fs::chown(&draft, None, Some(unsafe { libc::getegid() }))?;
    fs::rename(draft, socket_path())?;
    IS_LISTENING.store(true, Relaxed);
    Ok(listener)
}

fn serve(listener: &UnixListener) {
    let thread = threads::attach_current();
    for mut client in listener.incoming().flatten().filter(|client| peer_of(client).is_some_and(is_own_user)) {
        let Ok(request) = read_request(&client) else { continue };
        let respond = |env: &mut Env<'_>| {
            obey(env, &request).unwrap_or_else(|thrown| {
                let exception = env.catch(thrown);
                Err(format!("{}: {}", exception.class(env), env.exception_message(exception).unwrap_or_default()))
            })
        };
        // SAFETY: the thread is attached and not running.
        let reply = match unsafe { thread.run(respond) } {
            Ok(text) => [b"0\n", &text[..]].concat(),
            Err(reason) => format!("-1\n{reason}\n").into_bytes(),
        };
        // A client that has gone is no concern of the program's.
        let _ = client.write_all(&reply);
    }
}

fn peer_of(client: &UnixStream) -> Option<u32> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the pointers are valid for the call.
    let status = unsafe {
        libc::getsockopt(client.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    (status == 0).then_some(peer.uid)
}

fn read_request(client: &UnixStream) -> io::Result<Vec<Vec<u8>>> {
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    BufReader::new(client.take(MOST_REQUEST_BYTES)).split(0).take(5).collect()
}

fn obey(env: &mut Env<'_>, request: &[Vec<u8>]) -> Result<std::result::Result<Vec<u8>, String>> {
    const SUPPORT: &str = "jdk/internal/vm/VMSupport";
    static PROPERTIES: KnownMethod = KnownMethod::new(SUPPORT, "serializePropertiesToByteArray", "()[B");
    static AGENT_PROPERTIES: KnownMethod = KnownMethod::new(SUPPORT, "serializeAgentPropertiesToByteArray", "()[B");
    if env.current_thread().is_none() {
        threads::create_object(env, Some(b"Attach Listener"), threads::system_group(env), true)?;
    }
    let bytes_from = |env: &mut Env<'_>, method: &KnownMethod| {
        let array = method.call(env, &[])?.object();
        Ok(env.non_null(array)?.raw(env).elements::<u8>().to_vec())
    };
    let words: Vec<_> = request.iter().map(Vec::as_slice).collect();
    Ok(Ok(match words[..] {
        [b"1", b"properties", ..] => bytes_from(env, &PROPERTIES)?,
        [b"1", b"agentProperties", ..] => bytes_from(env, &AGENT_PROPERTIES)?,
        [b"1", b"threaddump", options, ..] => {
            threads::snapshot::dump(env, options.windows(2).any(|it| it == b"-l")).into_bytes()
        }
        [b"1", b"load", ..] if jdk().launch.flag("EnableDynamicAgentLoading") == Some(false) => {
            return Ok(Err(
                "Dynamic agent loading is not enabled. Use -XX:+EnableDynamicAgentLoading to launch target VM.".into(),
            ));
        }
        [b"1", b"load", b"instrument", _, argument] => {
            format!("return code: {}\n", super::load_late(env, OsStr::from_bytes(argument))?).into_bytes()
        }
        [b"1", b"load", library, ..] => {
            return Ok(Err(format!("Ijen does not support native agents: {}", library.escape_ascii())));
        }
        [b"1", command, ..] => {
            return Ok(Err(format!("Ijen does not support the operation {}", command.escape_ascii())));
        }
        _ => return Ok(Err("The request is not of version 1".into())),
    }))
}
