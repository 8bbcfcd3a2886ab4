//! HotSpot's flags as they are true of this VM, for the scripts and libraries that read them.

use std::collections::BTreeMap;
use std::fmt::Write;

use ijen_runtime::limits::limits;
use ijen_runtime::{Tiers, vm};
use parking_lot::Mutex;

use crate::jdk;

#[derive(Clone, Debug, PartialEq)]
pub enum FlagValue {
    Boolean(bool),
    Integer(i128),
    Real(f64),
    Text(String),
}

pub struct Flag {
    pub name: String,
    pub value: FlagValue,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Default,
    Ergonomic,
    CommandLine,
    Management,
}

/// Those that the program can change.
pub const WRITABLE: [&str; 2] = ["HeapDumpOnOutOfMemoryError", "HeapDumpPath"];
static CHANGED: Mutex<BTreeMap<String, FlagValue>> = Mutex::new(BTreeMap::new());

pub fn change(name: String, value: FlagValue) {
    CHANGED.lock().insert(name, value);
}

pub fn value(name: &str) -> Option<FlagValue> {
    all().into_iter().find(|flag| flag.name == name).map(|flag| flag.value)
}

/// By name. A flag that has no effect here is listed only if it was given, or if readers count on it.
pub fn all() -> Vec<Flag> {
    use FlagValue::{Boolean, Integer, Real};
    let (launch, options, limits) = (&jdk().launch, &vm().options, limits());
    let size = |bytes: usize| Integer(bytes as i128);
    let facts = [
        ("MaxHeapSize", size(limits.max_heap)),
        ("InitialHeapSize", size(limits.initial_heap)),
        ("MinHeapSize", size(limits.initial_heap)),
        ("ThreadStackSize", size(options.stack_size.map_or(1024, |bytes| bytes >> 10))),
        ("ObjectAlignmentInBytes", size(ijen_abi::object::ALIGNMENT)),
        ("UseCompressedOops", Boolean(true)),
        ("UseCompressedClassPointers", Boolean(true)),
        ("CompactStrings", Boolean(true)),
        // The mode in which a monitor does not pin a virtual thread.
        ("LockingMode", Integer(2)),
        ("TieredCompilation", Boolean(options.tiers != Tiers::Interpreter)),
        ("UseG1GC", Boolean(false)),
        ("UseParallelGC", Boolean(false)),
        ("UseSerialGC", Boolean(false)),
        ("UseShenandoahGC", Boolean(false)),
        ("UseZGC", Boolean(false)),
    ];
    let defaults = [
        ("ActiveProcessorCount", Integer(-1)),
        ("AutoBoxCacheMax", Integer(128)),
        ("BackgroundCompilation", Boolean(!options.wait_for_compiler)),
        ("CrashOnOutOfMemoryError", Boolean(false)),
        ("DisableExplicitGC", Boolean(false)),
        ("ExitOnOutOfMemoryError", Boolean(false)),
        ("HeapDumpOnOutOfMemoryError", Boolean(false)),
        ("HeapDumpPath", FlagValue::Text(String::new())),
        ("InitialRAMPercentage", Real(0.0)),
        ("MaxDirectMemorySize", Integer(0)),
        ("MaxJavaStackTraceDepth", Integer(1024)),
        ("MaxMetaspaceSize", size(usize::MAX)),
        ("MaxRAMPercentage", Real(25.0)),
        ("MinRAMPercentage", Real(50.0)),
        ("OmitStackTraceInFastThrow", Boolean(false)),
        ("OnOutOfMemoryError", FlagValue::Text(String::new())),
        ("ReduceSignalUsage", Boolean(launch.reduce_signals)),
        ("ReservedCodeCacheSize", size(ijen_abi::address::CODE.len())),
        ("TieredStopAtLevel", Integer(4)),
        ("UseContainerSupport", Boolean(true)),
    ];
    let changed = CHANGED.lock();
    let origin = |name: &str| match name {
        _ if changed.contains_key(name) => Origin::Management,
        _ if launch.flags.iter().any(|given| given.0 == name) => Origin::CommandLine,
        "MaxHeapSize" | "InitialHeapSize" | "MinHeapSize" => Origin::Ergonomic,
        _ => Origin::Default,
    };
    let given = launch.flags.iter().rev().map(|(name, value)| (name, value));
    let given = changed.iter().chain(given).map(|(name, value)| (&**name, value.clone()));
    let flag = |(name, value): (&str, _)| Flag { name: name.into(), value, origin: origin(name) };
    let mut flags: Vec<_> = facts.into_iter().chain(given).chain(defaults).map(flag).collect();
    flags.sort_by(|a, b| a.name.cmp(&b.name));
    flags.dedup_by(|later, first| later.name == first.name);
    flags
}

impl Flag {
    /// The name of its type, and its value.
    fn describe(&self) -> (&'static str, String) {
        match &self.value {
            FlagValue::Boolean(value) => ("bool", value.to_string()),
            FlagValue::Integer(value) if self.name == "MaxDirectMemorySize" => ("uint64_t", value.to_string()),
            FlagValue::Integer(value) if self.name.ends_with("Size") && !self.name.contains("Stack") => {
                ("size_t", value.to_string())
            }
            FlagValue::Integer(value) => ("intx", value.to_string()),
            FlagValue::Real(value) => ("double", format!("{value:.6}")),
            FlagValue::Text(value) => ("ccstr", value.clone()),
        }
    }
}

/// What `-XX:+PrintCommandLineFlags` and `-XX:+PrintFlagsFinal` ask for.
pub fn listing() -> String {
    let (launch, mut text) = (&jdk().launch, String::new());
    if launch.is_on("PrintCommandLineFlags") {
        for flag in all().iter().filter(|flag| flag.origin != Origin::Default) {
            let _ = match flag.value {
                FlagValue::Boolean(is_on) => write!(text, "-XX:{}{} ", if is_on { '+' } else { '-' }, flag.name),
                _ => write!(text, "-XX:{}={} ", flag.name, flag.describe().1),
            };
        }
        text.push('\n');
    }
    if launch.is_on("PrintFlagsFinal") {
        text.push_str("[Global flags]\n");
        for flag in all() {
            let (kind, value) = flag.describe();
            let origin = match flag.origin {
                Origin::Default => "default",
                Origin::Ergonomic => "ergonomic",
                Origin::CommandLine => "command line",
                Origin::Management => "management",
            };
            let _ = writeln!(text, "{kind:>9} {:<40} = {value:<30} {:>20} {{{origin}}}", flag.name, "{product}");
        }
    }
    text
}
