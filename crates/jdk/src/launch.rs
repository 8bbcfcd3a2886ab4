//! What the command line asks the class library to do.

use std::ffi::OsString;
use std::path::PathBuf;

pub use crate::flags::FlagValue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// What to do once the VM is up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Action {
    /// Nothing more, as after `-version` or `--validate-modules`.
    #[default]
    Exit,
    Class(OsString),
    Jar(OsString),
    /// `MODULE` or `MODULE/CLASS`.
    Module(OsString),
    /// Run the source launcher. The source file is the first argument.
    Source,
    ListModules,
    DescribeModule(OsString),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assertions {
    pub user: bool,
    pub system: bool,
    /// In command-line order, as written: `a.B` for a class, `a...` for a package.
    pub rules: Vec<(String, bool)>,
}

/// `-XX:MallocLimit`, which bounds the memory that Java code allocates outside the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MallocLimit {
    pub bytes: usize,
    /// Whether reaching it ends the process, rather than failing the allocation.
    pub is_fatal: bool,
}

/// How a failure to set up the modules is reported.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BootErrors {
    pub to_stderr: bool,
    pub has_stack_trace: bool,
}

/// What exceptions record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traces {
    pub is_recorded: bool,
    pub max_depth: usize,
    pub shows_hidden_frames: bool,
    pub shows_carrier_frames: bool,
    pub explains_nulls: bool,
}

impl Default for Traces {
    fn default() -> Self {
        Self {
            is_recorded: true,
            max_depth: 1024,
            shows_hidden_frames: false,
            shows_carrier_frames: false,
            explains_nulls: true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub java_home: PathBuf,
    pub action: Action,
    /// For `main`.
    pub arguments: Vec<OsString>,
    /// System properties, each name once. They include `java.class.path`, `sun.java.command` and `jdk.module.*`.
    pub properties: Vec<(OsString, OsString)>,
    /// The VM's options as `VM.getRuntimeArguments` reports them. The source launcher reads these.
    pub vm_arguments: Vec<OsString>,
    /// `-Xbootclasspath/a`.
    pub boot_class_path: Vec<PathBuf>,
    pub assertions: Assertions,
    /// Print the version before the action.
    pub show_version: Option<Stream>,
    /// A `-XshowSettings` option, whole.
    pub show_settings: Option<String>,
    /// `--dry-run`: load the main class but do not run it.
    pub dry_run: bool,
    /// What follows each `-javaagent:`.
    pub agents: Vec<OsString>,
    /// Whether a `com.sun.management` property asks for the JMX server.
    pub starts_management: bool,
    pub traces: Traces,
    /// `-XX:+DisableExplicitGC`.
    pub ignores_gc_requests: bool,
    pub boot_errors: BootErrors,
    pub malloc_limit: Option<MallocLimit>,
    /// `-Xrs`: leave the shutdown signals alone.
    pub reduce_signals: bool,
    /// The `-XX` flags that were given, in order.
    pub flags: Vec<(String, FlagValue)>,
    /// The address of a C function of the embedding program, which takes the exit status.
    pub exit_hook: Option<usize>,
}

impl Launch {
    /// `None` unless the boolean flag was given.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.flags.iter().rfind(|given| given.0 == name).map(|given| given.1 == FlagValue::Boolean(true))
    }

    /// For a flag that is off by default.
    pub fn is_on(&self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }
}
