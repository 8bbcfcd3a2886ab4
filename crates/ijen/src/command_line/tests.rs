use std::fs;

use ijen_runtime::{CompileAction, CompileCommand, Tiers, Verification};

use super::*;
use ijen_jdk::launch::{Action, Assertions};

/// Parses a command line whose arguments hold no spaces. Also returns the notes.
fn parse_in(line: &str, environment: &[(&str, &str)]) -> (Result<CommandLine, UsageError>, Vec<String>) {
    let variable = |name: &str| environment.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
    let mut notes = Vec::new();
    let arguments = line.split_whitespace().map(Into::into).collect();
    (parse(arguments, &mut Context { variable: &variable, note: &mut |note| notes.push(note) }), notes)
}

fn run_in(line: &str, environment: &[(&str, &str)]) -> (Options, Launch) {
    match parse_in(line, environment).0.unwrap().request {
        Request::Run { options, launch } => (*options, *launch),
        other => panic!("{other:?}"),
    }
}

fn run(line: &str) -> (Options, Launch) {
    run_in(line, &[])
}

fn property<'a>(launch: &'a Launch, name: &str) -> Option<&'a str> {
    launch.properties.iter().find(|pair| pair.0 == name).and_then(|pair| pair.1.to_str())
}

#[test]
fn everything_after_the_main_class_is_the_applications() {
    let (_, launch) = run("-Da=1 -Db -Da=x=y -cp lib:. p.Main -version @file");
    assert_eq!(launch.action, Action::Class("p.Main".into()));
    assert_eq!(launch.arguments, ["-version", "@file"]);
    assert_eq!(launch.vm_arguments, ["-Da=1", "-Db", "-Da=x=y"]);
    let values = ["a", "b", "java.class.path", "sun.java.command"].map(|name| property(&launch, name).unwrap());
    assert_eq!(values, ["x=y", "", "lib:.", "p.Main -version @file"]);
}

#[test]
fn the_last_word_on_verification_counts() {
    for (line, expected) in [
        ("", Verification::Remote),
        ("-Xverify", Verification::All),
        ("-Xverify:all -noverify", Verification::None),
        ("-Xverify:none -Xverify:remote", Verification::Remote),
        ("-XX:-BytecodeVerificationRemote", Verification::None),
        ("-XX:+BytecodeVerificationLocal", Verification::All),
        ("-Xverify:all -XX:-BytecodeVerificationLocal", Verification::Remote),
    ] {
        assert_eq!(run(&format!("{line} Main")).0.verification, expected, "{line}");
    }
}

#[test]
fn a_jar_replaces_the_class_path() {
    let (_, launch) = run_in("-cp other -jar Cargo.toml x", &[("CLASSPATH", "env")]);
    assert_eq!(
        (&launch.action, property(&launch, "java.class.path")),
        (&Action::Jar("Cargo.toml".into()), Some("Cargo.toml"))
    );
    assert_eq!(property(&run_in("Main", &[("CLASSPATH", "env")]).1, "java.class.path"), Some("env"));
}

#[test]
fn the_default_class_path_depends_on_what_is_run() {
    for (line, expected) in
        [("Main", "."), ("-Djava.class.path=* Main", "*"), ("--source 25 script", ""), ("-m app", "")]
    {
        assert_eq!(property(&run(line).1, "java.class.path"), Some(expected), "{line}");
    }
}

#[test]
fn module_options_become_properties() {
    let (_, launch) = run("-p mods --add-opens a/b=c --add-opens=d/e=f --add-modules x,y --module=app/p.Main -p");
    let expected =
        [("path", "mods"), ("addopens.0", "a/b=c"), ("addopens.1", "d/e=f"), ("addmods.0", "x,y"), ("main", "app")];
    for (name, value) in expected {
        assert_eq!(property(&launch, &format!("jdk.module.{name}")), Some(value));
    }
    assert_eq!((launch.action, launch.arguments), (Action::Module("app/p.Main".into()), vec!["-p".into()]));
    assert_eq!(run("--list-modules Main").1.action, Action::ListModules);
    assert_eq!(property(&run("-Djdk.module.addmods.0=x Main").1, "jdk.module.addmods.0"), None);
}

#[test]
fn a_source_file_goes_to_the_source_launcher() {
    let (_, launch) = run("--source 21 script one");
    assert_eq!((&launch.action, &launch.arguments), (&Action::Source, &vec!["script".into(), "one".into()]));
    assert_eq!(launch.vm_arguments, ["-Djdk.internal.javac.source=21", "--add-modules=ALL-DEFAULT"]);
    assert_eq!(run("../../examples/Hello.java").1.action, Action::Source);
    assert_eq!(run("Absent.java").1.action, Action::Class("Absent.java".into()));

    let shebang = vec!["--source 25 --enable-preview".into(), "script".into()];
    let request = parse(shebang, &mut Context { variable: &|_| None, note: &mut drop }).unwrap().request;
    assert!(
        matches!(request, Request::Run { options, launch } if options.enable_preview && launch.action == Action::Source)
    );
}

#[test]
fn wildcards_match_jar_files() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().display();
    for name in ["a.jar", "b.JAR", "c.zip"] {
        fs::write(folder.path().join(name), "").unwrap();
    }
    let (_, launch) = run(&format!("-cp {root}/*:{root}/none/*:{root}/*.jar Main"));
    let class_path = property(&launch, "java.class.path").unwrap().replace(&format!("{root}/"), "");
    assert!(["a.jar:b.JAR:none/*:*.jar", "b.JAR:a.jar:none/*:*.jar"].contains(&&*class_path), "{class_path}");
}

#[test]
fn argument_files_are_split_as_java_splits_them() {
    let cases: [(&str, &[&str]); 9] = [
        ("-a\t-b\r\n\r\n  -c\r\n", &["-a", "-b", "-c"]),
        ("# comment\r-a # \"another\n'#'", &["-a", "#"]),
        ("-Dx=\"a b\"c 'it\"s' \"\" é", &["-Dx=a bc", "it\"s", "", "é"]),
        (r#"c:\dir "c:\\dir\tx\q""#, &["c:\\dir", "c:\\dir\txq"]),
        ("\"one:\\\r\n    two\"", &["one:two"]),
        ("\"open quote\nnext", &["open quote", "next"]),
        ("lost#comment\nkept", &["kept"]),
        ("'a'b#comment\nc", &["ac"]),
        ("a \"b\\", &["a"]),
    ];
    for (text, expected) in cases {
        assert_eq!(words::of_argument_file(text.as_bytes()), expected, "{text:?}");
    }
}

#[test]
fn argument_files_expand_only_before_the_main_class() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("arguments");
    fs::write(&file, b"-Dx=\xff Main @nested").unwrap();
    let (_, launch) = run(&format!("-cp @@at @{} @later", file.display()));
    assert_eq!(launch.arguments, ["@nested", "@later"]);
    assert_eq!(property(&launch, "java.class.path"), Some("@at"));
    assert!(launch.properties.contains(&("x".into(), os(b"\xff"))));
    assert_eq!(run("--disable-@files @name").1.action, Action::Class("@name".into()));
}

#[test]
fn variables_apply_in_javas_order() {
    let environment = [
        ("JAVA_TOOL_OPTIONS", "-Da=tool -Db=tool -Dc=tool -Dd='t o'"),
        ("JDK_JAVA_OPTIONS", "-Da=jdk -Db=jdk -Dc=jdk"),
        ("_JAVA_OPTIONS", "-Da=last"),
    ];
    let (_, launch) = run_in("-Da=line -Db=line Main", &environment);
    assert_eq!(["a", "b", "c", "d"].map(|name| property(&launch, name).unwrap()), ["last", "line", "jdk", "t o"]);
    let notes = parse_in("Main", &environment).1;
    let heads: Vec<_> = notes.iter().map(|note| note.split_once(": -").unwrap().0).collect();
    assert_eq!(heads, ["NOTE: Picked up JDK_JAVA_OPTIONS", "Picked up JAVA_TOOL_OPTIONS", "Picked up _JAVA_OPTIONS"]);
}

#[test]
fn the_last_setting_wins() {
    let (options, launch) =
        run("-Xmx1g -XX:MaxHeapSize=0x40M -Xms8m -Xss2048K -Xgc-stress=7 -ea -da:a... -ea:a.B -esa Main");
    let sizes = [options.max_heap, options.initial_heap, options.stack_size];
    assert_eq!((sizes, options.gc_stress), ([Some(64 << 20), Some(8 << 20), Some(2 << 20)], 7));
    let rules = vec![("a...".into(), false), ("a.B".into(), true)];
    assert_eq!(launch.assertions, Assertions { user: true, system: true, rules });
    for (line, tiers, at_once) in [
        ("-Xcomp -Xint", Tiers::Interpreter, false),
        ("-Xint -Xmixed", Tiers::Optimizing, false),
        ("-Xbaseline", Tiers::Baseline, true),
        ("-XX:TieredStopAtLevel=1 -Xcomp", Tiers::Baseline, true),
        ("-XX:TieredStopAtLevel=0", Tiers::Interpreter, false),
        ("-XX:TieredStopAtLevel=1 -XX:TieredStopAtLevel=4", Tiers::Optimizing, false),
    ] {
        let (options, _) = run(&format!("{line} Main"));
        assert_eq!((options.tiers, options.compile_at_once), (tiers, at_once), "{line}");
    }
}

#[test]
fn hotspots_flags_are_accepted_in_silence() {
    let line = "-server -Xshare:auto -Xmn1g -XX:+UseG1GC -XX:NewRatio=2 -XX:MetaspaceSize=1g -XX:ErrorFile=x Main";
    assert_eq!((run(line).0, parse_in(line, &[]).1), (Options::default(), vec![]));
    assert_eq!(run("-XX:+Unknown -Xunknown -XX:+IgnoreUnrecognizedVMOptions Main").0, Options::default());
}

#[test]
fn compile_commands_take_each_spelling() {
    let expected = [CompileCommand { action: CompileAction::Exclude, class: "a/B".into(), method: "c*".into() }];
    for pattern in ["a.B::c*", "a/B.c*", "a/B,c*", "a.B::c*(I)V"] {
        let line = format!("-XX:CompileCommand=quiet -XX:CompileCommand=exclude,{pattern} Main");
        assert_eq!(run(&line).0.compile_commands, expected, "{pattern}");
    }
}

#[test]
fn bad_variables_are_refused() {
    for (name, value, message) in [
        ("JDK_JAVA_OPTIONS", "-jar a", "Error: Option -jar is not allowed in environment variable JDK_JAVA_OPTIONS"),
        ("JDK_JAVA_OPTIONS", "Main", "Error: Cannot specify main class in environment variable JDK_JAVA_OPTIONS"),
        ("JDK_JAVA_OPTIONS", "'a", "Error: Unmatched quote in environment variable JDK_JAVA_OPTIONS"),
        ("JAVA_TOOL_OPTIONS", "-cp x", "Unrecognized option: -cp"),
        ("JAVA_TOOL_OPTIONS", "'a", "Unmatched quote in JAVA_TOOL_OPTIONS"),
    ] {
        assert_eq!(parse_in("Main", &[(name, value)]).0.unwrap_err().to_string().lines().next(), Some(message));
    }
}
