//! Turns `java`'s command line into plain data.
//!
//! There are two stages, as in `java`. The launcher stage finds what to run and passes every other option on, each as
//! one word. The VM stage reads those between `JAVA_TOOL_OPTIONS` and `_JAVA_OPTIONS`, which can hold only its options.

mod arguments;
mod cache;
pub mod class_path;
mod flags;
mod launcher;
#[cfg(test)]
mod tests;
mod vm;
mod words;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ijen_runtime::Options;

use ijen_jdk::launch::{Launch, Stream};

pub const HELP: &str = include_str!("help.txt");

#[derive(Debug, PartialEq)]
pub enum Request {
    /// `launch.java_home` is still to be filled in.
    Run {
        options: Box<Options>,
        launch: Box<Launch>,
    },
    Help(Stream),
    /// One line of version, which needs no VM.
    FullVersion(Stream),
    CacheInfo,
    CacheClear,
    MakeHome(PathBuf),
}

#[derive(Debug, PartialEq)]
pub struct CommandLine {
    /// `--jdk`.
    pub jdk: Option<PathBuf>,
    pub cache: ijen_cache::Settings,
    pub request: Request,
}

/// A command line that `java` would refuse too, in its words. The exit status is always 1.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UsageError {
    #[error("Error: {0}")]
    Launcher(String),
    #[error(
        "{0}\nError: Could not create the Java Virtual Machine.\nError: A fatal exception has occurred. Program will exit."
    )]
    Vm(String),
    #[error("Error occurred during initialization of VM\n{0}")]
    Initialization(&'static str),
    #[error("{}", HELP.trim_end())]
    NothingToRun,
}

impl UsageError {
    fn launcher(message: impl Into<String>) -> Self {
        Self::Launcher(message.into())
    }

    pub fn stream(&self) -> Stream {
        if matches!(self, Self::Initialization(_)) { Stream::Out } else { Stream::Err }
    }
}

/// The surroundings of the process, which tests replace.
pub struct Context<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
    /// Takes each note and warning, as a line for standard error.
    pub note: &'a mut dyn FnMut(String),
}

/// `arguments` leaves out the name of the program.
pub fn parse(arguments: Vec<OsString>, context: &mut Context<'_>) -> Result<CommandLine, UsageError> {
    let mut launcher = launcher::read(arguments, context)?;
    let request = match launcher.request.take() {
        Some(request) => request,
        None => {
            let (options, launch) = vm::read(launcher.vm_options, launcher.launch, Starter::Launcher, context)?;
            if !launcher.has_purpose {
                return Err(UsageError::NothingToRun);
            }
            Request::Run { options: Box::new(options), launch: Box::new(launch) }
        }
    };
    Ok(CommandLine { jdk: launcher.jdk, cache: cache::settings(&launcher.cache_options, context)?, request })
}

/// The options of `JNI_CreateJavaVM`, which knows only the VM stage. The error is for standard error.
pub fn parse_for_host(
    words: Vec<OsString>,
    launch: Launch,
    context: &mut Context<'_>,
) -> Result<(Options, Launch), String> {
    let describe = |error| if let UsageError::Vm(message) = error { message } else { error.to_string() };
    let (options, launch) = vm::read(words, launch, Starter::Host, context).map_err(describe)?;
    Ok((Options { cache: cache::settings(&[], context).map_err(describe)?, ..options }, launch))
}

#[derive(PartialEq)]
enum Starter {
    Launcher,
    Host,
}

fn os(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).to_owned()
}

/// Splits at the first `separator`.
fn split_once(text: &OsStr, separator: u8) -> (&OsStr, Option<&OsStr>) {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == separator).map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}
