//! The `ijen` executable beside the JDK's `java`, given the same command lines.

mod support;

use std::fs;
use std::path::Path;
use std::process::Output;
use std::sync::LazyLock;

use support::{IJEN, JDK};

const MAIN: &str = r#"package p;
public class Main {
    public static void main(String[] args) {
        System.out.println(java.util.List.of(args) + " " + System.getProperty("x") + " " + Main.class.getModule().getName());
        System.out.println(System.getProperty("java.class.path") + " " + System.getProperty("sun.java.command"));
        System.out.println(Main.class.desiredAssertionStatus() + " " + String.class.getModule().isOpen("java.lang", Main.class.getModule()));
        if (args.length == 1) System.exit(Integer.parseInt(args[0]));
    }
}"#;

/// One program as source, classes, a JAR file and a module.
static FOLDER: LazyLock<&Path> = LazyLock::new(|| {
    let folder = Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/launcher"));
    ["p", "lib"].iter().for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
    let options = "# comment\r\n-Dx=\"two wörds \\\r\n  joined\"\r\n-cp classes\r\np.Main 'a b'\r\n";
    for (name, text) in [("p/Main.java", MAIN), ("module-info.java", "module app {}"), ("options", options)] {
        fs::write(folder.join(name), text).unwrap();
    }
    support::tool("javac", |javac| {
        javac.current_dir(folder).args(["-d", "classes", "module-info.java", "p/Main.java"])
    });
    support::tool("jar", |jar| jar.current_dir(folder).args(["cfe", "lib/app.jar", "p.Main", "-C", "classes", "."]));
    fs::remove_file(folder.join("module-info.java")).unwrap();
    folder
});

fn run(vm: impl AsRef<Path>, line: &str) -> (Option<i32>, String, String) {
    let mut command = support::command(vm.as_ref());
    let Output { status, stdout, stderr } =
        command.current_dir(*FOLDER).args(line.split_whitespace()).output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// `lines` are command lines, separated by bars.
fn assert_same_as_java(lines: &str) {
    for line in lines.split('|') {
        assert_eq!(run(IJEN, line), run(JDK.tool("java"), line), "{line}");
    }
}

#[test]
fn bad_options_are_refused_as_java_refuses_them() {
    assert_same_as_java(
        "-foo X | --foo X | -Xfoo X | -Xshare:foo X | -XX:+Nonesuch X | -XX:Nonesuch=1 X | -XX:UseG1GC X | \
         -XX:+MaxHeapSize X | -XX:TieredStopAtLevel=x X | -Xmxfoo X | -Xmx0 X | -Xmx99999999999t X | -Xmx1k X | \
         -Xmsé X | -Xmn X | -Xss1.5m X | -Xms2g -Xmx1g X | -cp | -m | -p | --add-modules -x X | --describe-module | \
         --source | --source 25 -jar a.jar | -jar absent.jar | @absent | --finalization=x X | \
         --sun-misc-unsafe-memory-access=x X | --add-reads= X | --module-path= X | \
         --patch-module=java.base=a --patch-module=java.base=b X | -XX:+DisplayVMOutputToStderr --add-modules=absent X",
    );
}

#[test]
fn the_full_version_is_the_jdks() {
    assert_same_as_java("-fullversion | --full-version");
}

#[test]
fn help_goes_to_the_stream_that_java_uses() {
    let (status, help, errors) = run(IJEN, "--help");
    assert!(help.starts_with("Usage: ijen") && (status, &*errors) == (Some(0), ""));
    assert_eq!(run(IJEN, "-h"), (Some(0), String::new(), help.clone()));
    assert_eq!(run(IJEN, "-ea"), (Some(1), String::new(), help));
}

#[test]
fn a_folder_that_is_no_jdk_is_named() {
    let (status, _, errors) = run(IJEN, "--jdk classes p.Main");
    assert_eq!(status, Some(1));
    assert!(errors.contains("--jdk does not name one") && errors.contains("classes is not a JDK"), "{errors}");
}

#[test]
fn a_class_runs() {
    assert_same_as_java(
        "-cp classes -Dx=é -ea p.Main ü -b | -cp lib/* -ea:p... p/Main 7 | @options @kept | \
         -cp classes --add-opens java.base/java.lang=ALL-UNNAMED p.Main | -Xbootclasspath/a:classes p.Main | \
         -Xbootclasspath/a:absent.jar:options:lib/app.jar p.Main | -XX:MaxJavaStackTraceDepth=2 -cp classes p.Main x | \
         -XX:-StackTraceInThrowable -cp classes p.Main x | \
         --dry-run -cp classes p.Main",
    );
}

#[test]
fn a_jar_runs() {
    assert_same_as_java("-cp ignored -jar lib/app.jar 3");
}

#[test]
fn a_module_runs() {
    assert_same_as_java("-p lib -m app | -p classes --add-opens java.base/java.lang=app -m app/p.Main a b");
}

#[test]
fn a_source_file_runs() {
    assert_same_as_java("-Dx=1 p/Main.java 5");
}

#[test]
fn modules_are_listed_and_described() {
    assert_same_as_java(
        "--limit-modules java.logging --list-modules | --limit-modules java.base --list-modules -version | -p lib --describe-module app",
    );
}

#[test]
fn launch_failures_read_as_javas() {
    assert_same_as_java("Absent | java.lang.Object | -m absent | -cp classes p.Main not-a-number");
}

#[test]
fn the_version_names_ijen() {
    let (status, version, _) = run(IJEN, "--version");
    assert_eq!(status, Some(0));
    assert!(version.starts_with("openjdk 25") && version.contains("Ijen 64-Bit Server VM"), "{version}");
}
