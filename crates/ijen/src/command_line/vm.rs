//! The VM stage: settings and system properties, from options of one word each.

use std::time::Duration;

use std::ffi::{OsStr, OsString};
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;

use ijen_runtime::{Options, Tiers, Verification};

use super::flags::{self, FlagError, Value};
use super::{Context, Starter, UsageError, arguments, split_once, words};
use ijen_jdk::launch::{FlagValue, Launch};

/// Each module option and its property, after `jdk.module.`. One that ends with a dot is numbered from 0.
const MODULE_OPTIONS: [(&str, &str); 10] = [
    ("--module-path", "path"),
    ("--upgrade-module-path", "upgrade.path"),
    ("--limit-modules", "limitmods"),
    ("--illegal-native-access", "illegal.native.access"),
    ("--add-modules", "addmods."),
    ("--add-exports", "addexports."),
    ("--add-opens", "addopens."),
    ("--add-reads", "addreads."),
    ("--patch-module", "patch."),
    ("--enable-native-access", "enable.native.access."),
];

/// Options that tune or check parts of HotSpot that Ijen does not have.
const NO_EFFECT: &str = "-Xshare:on -Xshare:off -Xshare:auto -Xnoclassgc -noclassgc -Xcheck:jni -Xdebug -Xnoagent \
                         -Xlog:disable -Xlog:async";

const MIN_HEAP: usize = 2 << 20;
const MIN_STACK: usize = 136 << 10;
const MAX_STACK: usize = 1 << 30;

struct Reader<'a, 'c> {
    context: &'a mut Context<'c>,
    options: Options,
    launch: Launch,
    ignores_unknown: bool,
    has_patched_base: bool,
    /// `-XX:TieredStopAtLevel`, which limits whichever mode is chosen.
    stop_level: i128,
    /// How many of each of [`MODULE_OPTIONS`] there have been.
    module_counts: [usize; MODULE_OPTIONS.len()],
}

fn refuse<T>(message: String) -> Result<T, UsageError> {
    Err(UsageError::Vm(message))
}

pub fn read(
    from_launcher: Vec<OsString>,
    launch: Launch,
    starter: Starter,
    context: &mut Context<'_>,
) -> Result<(Options, Launch), UsageError> {
    let sources = [variable("JAVA_TOOL_OPTIONS", context)?, from_launcher, variable("_JAVA_OPTIONS", context)?];
    let mut all = Vec::new();
    for option in sources.into_iter().flatten() {
        match option.as_bytes().strip_prefix(b"-XX:VMOptionsFile=").map(OsStr::from_bytes) {
            Some(path) => all.extend(split(&arguments::read(path)?, &path.to_string_lossy())?),
            None => all.push(option),
        }
    }
    // The flags in such a file lack their `-XX:`, and come before all others.
    if let Some(path) = all.iter().rev().find_map(|option| option.as_bytes().strip_prefix(b"-XX:Flags=")) {
        let flags = words::of_argument_file(&arguments::read(OsStr::from_bytes(path))?);
        all.splice(0..0, flags.into_iter().map(|flag| [OsStr::new("-XX:"), &flag].join(OsStr::new(""))));
        all.retain(|option| !option.as_bytes().starts_with(b"-XX:Flags="));
    }
    // This flag covers the options before it too.
    let setting = all.iter().rfind(|option| option.as_bytes().ends_with(b"IgnoreUnrecognizedVMOptions"));
    let ignores_unknown = setting.is_some_and(|option| option == "-XX:+IgnoreUnrecognizedVMOptions");

    let options = Options::default();
    let mut reader = Reader {
        context,
        options,
        launch,
        ignores_unknown,
        has_patched_base: false,
        stop_level: 4,
        module_counts: Default::default(),
    };
    reader.set_property("java.class.path".as_ref(), "".as_ref());
    if starter == Starter::Launcher {
        reader.set_property("sun.java.launcher".as_ref(), "SUN_STANDARD".as_ref());
    }
    for option in all {
        reader.option(&option)?;
        if !["-Djava.class.path=", "-Dsun.java.command="]
            .iter()
            .any(|own| option.as_bytes().starts_with(own.as_bytes()))
        {
            reader.launch.vm_arguments.push(option);
        }
    }
    reader.finish()
}

fn variable(name: &str, context: &mut Context<'_>) -> Result<Vec<OsString>, UsageError> {
    let Some(value) = (context.variable)(name) else { return Ok(Vec::new()) };
    (context.note)(format!("Picked up {name}: {}", value.display()));
    split(value.as_bytes(), name)
}

fn split(text: &[u8], source: &str) -> Result<Vec<OsString>, UsageError> {
    words::of_variable(text).ok_or_else(|| UsageError::Vm(format!("Unmatched quote in {source}")))
}

impl Reader<'_, '_> {
    fn warn(&mut self, message: &str) {
        (self.context.note)(format!("Ijen 64-Bit Server VM warning: {message}"));
    }

    fn set_property(&mut self, name: &OsStr, value: &OsStr) {
        self.launch.properties.retain(|(known, _)| known != name);
        self.launch.properties.push((name.into(), value.into()));
    }

    /// Options whose values are paths or properties keep their bytes. The rest are text.
    fn option(&mut self, option: &OsStr) -> Result<(), UsageError> {
        let after = |prefix: &str| option.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes);
        if let Some(definition) = after("-D") {
            return self.define(definition);
        }
        if let Some(paths) = after("-Xbootclasspath/a:") {
            self.launch
                .boot_class_path
                .extend(std::env::split_paths(paths).filter(|path| !path.as_os_str().is_empty()));
            return Ok(());
        }
        if let (name, Some(value)) = split_once(option, b'=')
            && let Some(position) = MODULE_OPTIONS.iter().position(|&(known, _)| name == known)
        {
            if name == "--patch-module" && !value.as_bytes().contains(&b'=') {
                return refuse("Missing '=' in --patch-module specification".into());
            }
            let patches_base = name == "--patch-module" && value.as_bytes().starts_with(b"java.base=");
            if patches_base && std::mem::replace(&mut self.has_patched_base, true) {
                return Err(UsageError::Initialization("Cannot specify java.base more than once to --patch-module"));
            }
            let mut property = format!("jdk.module.{}", MODULE_OPTIONS[position].1);
            if property.ends_with('.') {
                property += &self.module_counts[position].to_string();
                self.module_counts[position] += 1;
            }
            self.set_property(property.as_ref(), value);
            return Ok(());
        }
        self.text_option(&option.to_string_lossy())
    }

    fn define(&mut self, definition: &OsStr) -> Result<(), UsageError> {
        let (name, value) = split_once(definition, b'=');
        let (text, value) = (name.to_string_lossy(), value.unwrap_or_default());
        let is_reserved = text.strip_prefix("jdk.module.").is_some_and(|rest| {
            MODULE_OPTIONS.iter().any(|&(_, own)| rest == own || (own.ends_with('.') && rest.starts_with(own)))
        });
        if is_reserved {
            self.warn(&format!("Ignoring -D{text}, whose name is reserved for internal use"));
        } else if matches!(&*text, "java.ext.dirs" | "java.endorsed.dirs") && !value.is_empty() && value != "\"\"" {
            return refuse(format!("-D{} is not supported.  Use -classpath instead.", definition.display()));
        } else {
            self.set_property(name, value);
        }
        if text.starts_with("com.sun.management") && !std::mem::replace(&mut self.launch.starts_management, true) {
            return self.option("--add-modules=jdk.management.agent".as_ref());
        }
        Ok(())
    }

    fn text_option(&mut self, option: &str) -> Result<(), UsageError> {
        if let Some(flag) = option.strip_prefix("-XX:") {
            return self.flag(flag);
        }
        if let Some((name @ ("-Xmx" | "-Xms" | "-Xmn" | "-Xss"), size)) = option.split_at_checked(4) {
            return self.size(name, flags::size(size), option);
        }
        let (name, value) = option.split_once([':', '=']).map_or((option, None), |(name, value)| (name, Some(value)));
        let (options, assertions) = (&mut self.options, &mut self.launch.assertions);
        match (name, value) {
            ("-ea" | "-enableassertions" | "-da" | "-disableassertions", _) => match value {
                None | Some("") => assertions.user = name.starts_with("-e"),
                Some(scope) => assertions.rules.push((scope.into(), name.starts_with("-e"))),
            },
            ("-esa" | "-enablesystemassertions", None) => assertions.system = true,
            ("-dsa" | "-disablesystemassertions", None) => assertions.system = false,
            ("-Xint", None) => (options.tiers, options.compile_at_once) = (Tiers::Interpreter, false),
            ("-Xbaseline", None) => (options.tiers, options.compile_at_once) = (Tiers::Baseline, true),
            ("-Xcomp", None) => (options.tiers, options.compile_at_once) = (Tiers::Optimizing, true),
            ("-Xmixed", None) => (options.tiers, options.compile_at_once) = (Tiers::Optimizing, false),
            ("-Xno-leaves", None) => options.disable_leaves = true,
            ("-Xbatch", None) => options.wait_for_compiler = true,
            ("-Xtailor-after", Some(value)) => match value.parse() {
                Ok(time) => options.tailor_after = Some(Duration::from_millis(u32::into(time))),
                Err(_) => return refuse(format!("Invalid number of milliseconds: {option}")),
            },
            ("-Xgc-stress", _) => match value.map_or(Ok(1), str::parse) {
                Ok(period @ 1..) => options.gc_stress = period,
                _ => return refuse(format!("Invalid number of allocations between collections: {option}")),
            },
            ("-Xverify" | "-verify", None) | ("-Xverify", Some("all")) => options.verification = Verification::All,
            ("-verifyremote", None) | ("-Xverify", Some("remote")) => options.verification = Verification::Remote,
            ("-noverify", None) | ("-Xverify", Some("none")) => options.verification = Verification::None,
            ("-Xrs", None) => self.launch.reduce_signals = true,
            ("--enable-preview", None) => options.enable_preview = true,
            ("--finalization", Some(value @ ("enabled" | "disabled"))) => {
                options.disable_finalization = value == "disabled"
            }
            ("--finalization", Some(value)) => {
                return refuse(format!("Invalid finalization value '{value}', must be 'disabled' or 'enabled'."));
            }
            ("--sun-misc-unsafe-memory-access", Some(value)) => match value {
                "allow" | "warn" | "debug" | "deny" => {
                    self.set_property("sun.misc.unsafe.memory.access".as_ref(), value.as_ref())
                }
                _ => return refuse(format!("Value specified to {name} not recognized: '{value}'")),
            },
            ("--illegal-access", Some(_)) => {
                self.warn(&format!("Ignoring option {option}; support was removed in 17.0"))
            }
            ("-Xbootclasspath" | "-Xbootclasspath/p", Some(_)) => {
                return refuse(format!("{name} is no longer a supported option."));
            }
            ("-javaagent", Some(agent)) => {
                self.launch.agents.push(agent.into());
                return self.option("--add-modules=java.instrument".as_ref());
            }
            ("-agentlib" | "-agentpath" | "-Xrunjdwp", Some(_)) => {
                return refuse(format!("Ijen does not support native agents: {option}"));
            }
            ("-Xlog", Some("init=debug" | "init=trace")) => self.launch.boot_errors.has_stack_trace = true,
            ("-Xlog" | "-verbose", Some("gc")) | ("-verbosegc", None) => self.options.logs_collections = true,
            // Scripts silence HotSpot's logs, or send its warnings elsewhere.
            ("-Xlog", Some(selection)) if flags::logs_only_warnings(selection) => {}
            ("-Xfuture", None) => options.verification = Verification::All,
            _ if NO_EFFECT.split(' ').any(|known| known == option) => {}
            ("-Xlog" | "-Xloggc" | "-verbose", _) => self.warn(&format!("Ignoring {option}; Ijen has no such log")),
            _ if self.ignores_unknown => {}
            _ => return refuse(format!("Unrecognized option: {option}")),
        }
        Ok(())
    }

    /// `name` says which size this is, and `option` is how the user wrote it.
    fn size(&mut self, name: &str, size: Option<usize>, option: &str) -> Result<(), UsageError> {
        let unless_zero = size.filter(|&size| size != 0);
        let flag = [("-Xmx", "MaxHeapSize"), ("-Xms", "InitialHeapSize"), ("-Xss", "ThreadStackSize")];
        if let Some((&(_, flag), size)) = flag.iter().find(|entry| entry.0 == name).zip(size) {
            self.record(flag, Value::Integer(size as i128));
        }
        match (name, size) {
            ("-Xmx", Some(1..)) => self.options.max_heap = size,
            ("-Xmx", _) => return refuse(format!("Invalid maximum heap size: {option}")),
            ("-Xms", Some(_)) => self.options.initial_heap = unless_zero,
            ("-Xms", None) => return refuse(format!("Invalid initial heap size: {option}")),
            // The nursery sizes itself.
            ("-Xmn", Some(1..)) => {}
            ("-Xmn", _) => return refuse(format!("Invalid initial young generation size: {option}")),
            (_, Some(0..=MAX_STACK)) => self.options.stack_size = unless_zero,
            _ => return refuse(format!("Invalid thread stack size: {option}")),
        }
        Ok(())
    }

    fn record(&mut self, name: &str, value: Value<'_>) {
        let value = match value {
            Value::Boolean(value) => FlagValue::Boolean(value),
            Value::Integer(value) => FlagValue::Integer(value),
            Value::Real(value) => FlagValue::Real(value),
            Value::Text(value) => FlagValue::Text(value.into()),
        };
        self.launch.flags.push((name.into(), value));
    }

    fn share_of_memory(&mut self, name: &str, percentage: f64, flag: &str) -> Result<(), UsageError> {
        if !(0.0..=100.0).contains(&percentage) {
            return refuse(format!("Improperly specified VM option '{flag}'"));
        }
        match &name[..3] {
            "Max" => self.options.sizing.max_percentage = Some(percentage),
            "Min" => self.options.sizing.min_percentage = Some(percentage),
            _ => self.options.sizing.initial_percentage = Some(percentage),
        }
        Ok(())
    }

    fn flag(&mut self, flag: &str) -> Result<(), UsageError> {
        let parsed = match flags::parse(flag) {
            Ok(parsed) => parsed,
            Err(FlagError::Unknown(_)) if self.ignores_unknown => return Ok(()),
            Err(FlagError::Unknown(message) | FlagError::Invalid(message)) => return refuse(message),
        };
        self.record(parsed.0, parsed.1);
        let mut size = |name, bytes: i128| self.size(name, bytes.try_into().ok(), &format!("-XX:{flag}"));
        match parsed {
            ("MaxHeapSize", Value::Integer(bytes)) => size("-Xmx", bytes)?,
            ("InitialHeapSize", Value::Integer(bytes)) => size("-Xms", bytes)?,
            ("ThreadStackSize", Value::Integer(kibibytes)) => size("-Xss", kibibytes * 1024)?,
            ("AutoBoxCacheMax", Value::Integer(most)) => {
                self.set_property("java.lang.Integer.IntegerCache.high".as_ref(), most.to_string().as_ref());
            }
            ("StartFlightRecording", _) => self.warn("Ignoring -XX:StartFlightRecording; Ijen has no flight recorder"),
            ("MaxDirectMemorySize", Value::Integer(bytes @ 0..)) => {
                self.set_property("sun.nio.MaxDirectMemorySize".as_ref(), bytes.to_string().as_ref());
            }
            ("MaxMetaspaceSize", Value::Integer(bytes)) => self.options.max_metaspace = bytes.try_into().ok(),
            ("ReservedCodeCacheSize", Value::Integer(bytes @ 1..)) => self.options.max_code = bytes.try_into().ok(),
            ("TieredStopAtLevel", Value::Integer(level @ 0..=4)) => self.stop_level = level,
            ("TieredStopAtLevel" | "MaxDirectMemorySize", _) => {
                return refuse(format!("Improperly specified VM option '{flag}'"));
            }
            ("BackgroundCompilation", Value::Boolean(is_on)) => self.options.wait_for_compiler = !is_on,
            ("PrintCompilation", Value::Boolean(is_on)) => self.options.print_compilation = is_on,
            ("PrintNMTStatistics", Value::Boolean(is_on)) => self.options.print_memory = is_on,
            ("PrintGC", Value::Boolean(is_on)) => self.options.logs_collections = is_on,
            ("BytecodeVerificationLocal" | "BytecodeVerificationRemote", Value::Boolean(is_on)) => {
                // Verifying the bootstrap loader's classes implies verifying the rest.
                self.options.verification = match (flag.ends_with("Local"), is_on, self.options.verification) {
                    (true, true, _) | (false, _, Verification::All) => Verification::All,
                    (true, false, Verification::None) | (false, false, _) => Verification::None,
                    _ => Verification::Remote,
                }
            }
            ("DeoptimizeALot", Value::Boolean(is_on)) => self.options.deoptimize_a_lot = is_on,
            ("RelaxAccessControlCheck", Value::Boolean(is_on)) => self.options.relax_access = is_on,
            ("MallocLimit", Value::Text(text)) => match flags::malloc_limit(text) {
                Ok(limit) => self.launch.malloc_limit = limit,
                Err(()) => return refuse(format!("Improperly specified VM option '{flag}'")),
            },
            ("DisplayVMOutputToStderr", Value::Boolean(is_on)) => self.launch.boot_errors.to_stderr = is_on,
            ("PerfMap", Value::Boolean(is_on)) => self.options.perf_map = is_on,
            ("StackTraceInThrowable", Value::Boolean(is_on)) => self.launch.traces.is_recorded = is_on,
            ("MaxJavaStackTraceDepth", Value::Integer(depth)) => {
                self.launch.traces.max_depth = depth.try_into().ok().filter(|&depth| depth != 0).unwrap_or(usize::MAX);
            }
            ("ShowCarrierFrames", Value::Boolean(is_on)) => self.launch.traces.shows_carrier_frames = is_on,
            ("ShowHiddenFrames", Value::Boolean(is_on)) => self.launch.traces.shows_hidden_frames = is_on,
            ("ShowCodeDetailsInExceptionMessages", Value::Boolean(is_on)) => self.launch.traces.explains_nulls = is_on,
            ("UseAVX", Value::Integer(level)) => self.options.max_avx = level.try_into().ok(),
            ("ActiveProcessorCount", Value::Integer(count)) => {
                self.options.processors =
                    i32::try_from(count).ok().and_then(|count| NonZero::new(count.try_into().ok()?));
            }
            ("UseContainerSupport", Value::Boolean(is_on)) => self.options.sizing.ignores_containers = !is_on,
            ("MaxRAM", Value::Integer(bytes @ 1..)) => self.options.sizing.max_ram = bytes.try_into().ok(),
            ("ErgoHeapSizeLimit", Value::Integer(bytes)) => {
                self.options.sizing.heap_limit = bytes.try_into().ok().filter(|&bytes| bytes != 0);
            }
            (name @ ("MaxRAMPercentage" | "MinRAMPercentage" | "InitialRAMPercentage"), Value::Real(percentage)) => {
                self.share_of_memory(name, percentage, flag)?;
            }
            (name @ ("MaxRAMFraction" | "MinRAMFraction" | "InitialRAMFraction"), Value::Integer(parts)) => {
                self.share_of_memory(name, 100.0 / parts as f64, flag)?;
            }
            ("VerifyAfterGC", Value::Boolean(is_on)) => self.options.verify_heap = is_on,
            ("DisableExplicitGC", Value::Boolean(is_on)) => self.launch.ignores_gc_requests = is_on,
            ("ReduceSignalUsage", Value::Boolean(is_on)) => self.launch.reduce_signals = is_on,
            ("CompileCommand", Value::Text(command)) => match flags::compile_command(command) {
                Ok(command) => self.options.compile_commands.extend(command),
                Err(message) => return refuse(message),
            },
            _ => {}
        }
        Ok(())
    }

    fn finish(self) -> Result<(Options, Launch), UsageError> {
        let mut options = self.options;
        match (self.stop_level, options.tiers) {
            (0, _) => (options.tiers, options.compile_at_once) = (Tiers::Interpreter, false),
            (1..=3, Tiers::Optimizing) => options.tiers = Tiers::Baseline,
            _ => {}
        }
        options.wait_for_compiler |= options.compile_at_once;
        if options.max_heap.is_some_and(|max| max < MIN_HEAP) {
            return Err(UsageError::Initialization("Too small maximum heap"));
        }
        if options.max_heap.is_some() && options.initial_heap > options.max_heap {
            return Err(UsageError::Initialization(
                "Initial heap size set to a larger value than the maximum heap size",
            ));
        }
        if options.stack_size.is_some_and(|size| size < MIN_STACK) {
            return refuse(format!(
                "The Java thread stack size specified is too small. Specify at least {}k",
                MIN_STACK >> 10
            ));
        }
        Ok((options, self.launch))
    }
}
