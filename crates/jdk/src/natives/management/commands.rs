//! `DiagnosticCommandMBean` and heap dumps. The commands have the names and the formats of `jcmd`'s.

use std::collections::HashMap;
use std::fmt::Write;

use ijen_classfile::mutf8;
use ijen_runtime::known_classes::STRING;
use ijen_runtime::{Class, Env, Exception, KnownClass, KnownMethod, Obj, Result, Value, vm};

use super::heap_dump;
use crate::natives::binding::{Unused, natives, nothing};
use crate::threads::snapshot;
use crate::{jdk, objects};

natives! {
    b"com/sun/management/internal/DiagnosticCommandImpl" => {
        // It would announce a change of the commands.
        b"setNotificationEnabled" => nothing,
        b"getDiagnosticCommands" => names,
        b"getDiagnosticCommandInfo" => describe,
        b"executeDiagnosticCommand" => execute,
    }
    b"com/sun/management/internal/HotSpotDiagnostic" => {
        b"dumpHeap0" => dump_heap,
    }
}

struct Command {
    name: &'static str,
    description: &'static str,
    impact: &'static str,
    /// Each with what it does. One without a hyphen stands for any word.
    options: &'static [(&'static str, &'static str)],
    run: fn(&mut Env<'_>, &[&str]) -> Result<String>,
}

const fn simple(
    name: &'static str,
    description: &'static str,
    run: fn(&mut Env<'_>, &[&str]) -> Result<String>,
) -> Command {
    Command { name, description, impact: "Low", options: &[], run }
}

static COMMANDS: [Command; 11] = [
    Command {
        impact: "High: visits every object",
        options: &[("-all", "Do not collect first")],
        ..simple("GC.class_histogram", "Count the reachable objects of each class.", histogram)
    },
    simple("GC.heap_info", "Print the size of the heap.", |_, _| {
        let [used, committed, max] =
            Some(vm().heap.usage()).map(|it| [it.used, it.committed, it.max]).unwrap_or_default();
        Ok(format!("heap total reserved {}K, committed {}K, used {}K\n", max >> 10, committed >> 10, used >> 10))
    }),
    Command {
        impact: "Medium: collects the whole heap",
        ..simple("GC.run", "Collect garbage.", |env, _| {
            env.collect_garbage();
            Ok(String::new())
        })
    },
    simple("GC.run_finalization", "Run the finalizers that are due.", |env, _| {
        KnownMethod::new("java/lang/System", "runFinalization", "()V").call(env, &[]).map(|_| String::new())
    }),
    Command {
        impact: "Medium: stops all threads",
        options: &[("-l", "List the locks of java.util.concurrent"), ("-e", "Has no effect")],
        ..simple("Thread.print", "Print each thread's stack.", |env, options| {
            Ok(snapshot::dump(env, options.iter().any(|&it| it == "-l" || it == "-l=true")))
        })
    },
    simple("VM.command_line", "Print how the VM was started.", |env, _| {
        let [command, class_path] = [property(env, "sun.java.command")?, property(env, "java.class.path")?];
        let options = vm_arguments(|_| true);
        Ok(format!(
            "VM Arguments:\njvm_args: {options}\njava_command: {command}\njava_class_path (initial): {class_path}\n"
        ))
    }),
    simple("VM.flags", "Print the -XX options that were given.", |_, _| {
        Ok(vm_arguments(|option| option.starts_with("-XX:")) + "\n")
    }),
    simple("VM.system_properties", "Print the system properties.", |env, _| {
        let serialize = KnownMethod::new("jdk/internal/vm/VMSupport", "serializePropertiesToByteArray", "()[B");
        let bytes = serialize.call(env, &[])?.object();
        Ok(bytes.map(|bytes| String::from_utf8_lossy(bytes.raw(env).elements()).into_owned()).unwrap_or_default())
    }),
    simple("VM.uptime", "Print how long the VM has run.", |_, _| {
        Ok(format!("{:.3} s\n", vm().started.elapsed().as_secs_f64()))
    }),
    simple("VM.version", "Print the versions of the VM and the JDK.", |env, _| {
        let (name, version) = (property(env, "java.vm.name")?, property(env, "java.vm.version")?);
        Ok(format!("{name} version {version}\nJDK {}\n", property(env, "java.version")?))
    }),
    Command { options: &[("command", "The one to describe")], ..simple("help", "List or describe commands.", help) },
];

fn vm_arguments(is_wanted: fn(&str) -> bool) -> String {
    let all = jdk().launch.vm_arguments.iter().map(|option| option.to_string_lossy());
    all.filter(|option| is_wanted(option)).collect::<Vec<_>>().join(" ")
}

fn property(env: &mut Env<'_>, name: &str) -> Result<String> {
    static GET: KnownMethod =
        KnownMethod::new("java/lang/System", "getProperty", "(Ljava/lang/String;)Ljava/lang/String;");
    let name = env.new_string(name)?;
    Ok(GET.call(env, &[name.into()])?.object().map(|value| objects::text_of(env, value)).unwrap_or_default())
}

fn named(env: &mut Env<'_>, name: &str) -> Result<&'static Command> {
    let command = COMMANDS.iter().find(|command| command.name == name);
    command.ok_or_else(|| env.throw(Exception::IllegalArgument, format_args!("Unknown diagnostic command: {name}")))
}

fn help(env: &mut Env<'_>, words: &[&str]) -> Result<String> {
    let Some(name) = words.iter().find(|word| !word.starts_with('-')) else {
        return Ok(COMMANDS.iter().flat_map(|it| [it.name, "\n\t", it.description, "\n"]).collect());
    };
    let Command { description, impact, options, .. } = named(env, name)?;
    let options: String = options.iter().flat_map(|&(name, effect)| ["\t", name, " : ", effect, "\n"]).collect();
    Ok(format!("{name}\n{description}\n\nImpact: {impact}\n{options}"))
}

fn histogram(env: &mut Env<'_>, options: &[&str]) -> Result<String> {
    if !options.iter().any(|&it| it == "-all" || it == "-all=true") {
        env.collect_garbage();
    }
    let mut rows: Vec<_> = env.stop_the_world(|env, world| {
        let mut totals: HashMap<u32, (&Class, usize, usize)> = HashMap::new();
        world.for_each_object(env, |object| {
            let class = object.class();
            let (_, bytes, count) = totals.entry(class.record_address()).or_insert((class, 0, 0));
            (*bytes, *count) = (*bytes + object.size(), *count + 1);
        });
        totals
            .into_values()
            .map(|(class, bytes, count)| ((bytes, count), mutf8::to_str(&class.external_name()).into_owned()))
            .collect()
    });
    rows.sort_unstable_by(|a, b| b.cmp(a));
    let mut text = format!(" num     #instances         #bytes  class name\n{:-<46}\n", "");
    for (number, ((bytes, count), name)) in (1..).zip(&rows) {
        let _ = writeln!(text, "{number:4}: {count:13} {bytes:14}  {name}");
    }
    let (bytes, count) = rows.iter().fold((0, 0), |sum, (row, _)| (sum.0 + row.0, sum.1 + row.1));
    Ok(text + &format!("Total {count:13} {bytes:14}\n"))
}

fn names<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    objects::array(env, &STRING, &COMMANDS, |env, command| env.new_string(command.name))
}

/// The constructors of the two classes differ between versions of the JDK, and their fields do not.
fn new_info<'s>(env: &mut Env<'s>, class: &KnownClass, texts: &[(&str, &str)], flag: (&str, bool)) -> Result<Obj<'s>> {
    let info = class.allocate(env)?;
    for &(name, text) in texts {
        let text = env.new_string(text)?;
        set_field(env, info, name, text.into());
    }
    set_field(env, info, flag.0, flag.1.into());
    Ok(info)
}

fn set_field(env: &Env<'_>, object: Obj<'_>, name: &str, value: Value<'_>) {
    for field in object.class(env).fields().filter(|field| field.name() == name.as_bytes()) {
        // SAFETY: the object has the field, and the callers give a value of its type.
        unsafe { crate::boxing::write(env, object.raw(env), field.offset() as usize, field.kind(), value) };
    }
}

fn describe<'s>(env: &mut Env<'s>, _: Unused, names: Obj<'_>) -> Result<Obj<'s>> {
    static INFO: KnownClass = KnownClass::new("com/sun/management/internal/DiagnosticCommandInfo");
    static OPTION: KnownClass = KnownClass::new("com/sun/management/internal/DiagnosticCommandArgumentInfo");
    static LIST: KnownMethod = KnownMethod::new("java/util/Arrays", "asList", "([Ljava/lang/Object;)Ljava/util/List;");
    objects::array(env, &INFO, 0..names.raw(env).length(), |env, index| {
        let name = env.non_null(names.element(env, index))?;
        let &Command { name, description, impact, options, .. } = named(env, &objects::text_of(env, name))?;
        let options = objects::array(env, &OPTION, options, |env, &(name, description)| {
            let is_option = name.starts_with('-');
            let (kind, default) = if is_option { ("BOOLEAN", "false") } else { ("STRING", "") };
            let texts = [("name", name), ("description", description), ("type", kind), ("defaultValue", default)];
            new_info(env, &OPTION, &texts, ("option", is_option))
        })?;
        let options = LIST.call(env, &[options.into()])?;
        let texts = [("name", name), ("description", description), ("impact", impact)];
        new_info(env, &INFO, &texts, ("enabled", true)).inspect(|&info| set_field(env, info, "arguments", options))
    })
}

fn execute<'s>(env: &mut Env<'s>, _: Unused, line: Obj<'_>) -> Result<Obj<'s>> {
    let line = objects::text_of(env, line);
    let mut words = line.split_whitespace();
    let (command, words) = (named(env, words.next().unwrap_or_default())?, words.collect::<Vec<_>>());
    let is_known = |word: &str| {
        let name = word.strip_suffix("=true").or(word.strip_suffix("=false")).unwrap_or(word);
        command.options.iter().any(|option| option.0 == name || !option.0.starts_with('-'))
    };
    if let Some(word) = words.iter().find(|word| !is_known(word)) {
        return Err(
            env.throw(Exception::IllegalArgument, format_args!("Unknown argument '{word}' of {}", command.name))
        );
    }
    let text = (command.run)(env, &words)?;
    env.new_string(text.as_str())
}

fn dump_heap(env: &mut Env<'_>, _: Unused, path: Obj<'_>, collects_first: bool) -> Result<()> {
    if collects_first {
        env.collect_garbage();
    }
    let path = objects::text_of(env, path);
    heap_dump::write(env, path.as_ref()).map_err(|error| env.throw(Exception::Io, format_args!("{path}: {error}")))
}
