//! A home that `--make-home` has written: its tools, its child processes and its `libjvm.so`.

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::{IJEN, JDK};
use tempfile::TempDir;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/home");

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A folder with a home in it.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        output(support::command(IJEN).arg("--make-home").arg(place.home()));
        place
    }

    fn home(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("a höme")
    }

    /// `JAVA_HOME` still names the stock JDK.
    fn tool(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = support::command(self.home().join("bin").join(words.next().unwrap()));
        command.current_dir(&self.0).args(words);
        command
    }
}

#[test]
fn tools_and_child_processes_run_on_ijen() {
    let place = Place::new();
    output(place.tool("javac -d classes").arg(Path::new(SOURCES).join("Guest.java")));
    output(&mut place.tool("jar cfe guest.jar Guest -C classes ."));
    assert_eq!(output(&mut place.tool("java -jar guest.jar")), format!("Ijen {}\n", place.home().display()).repeat(2));

    fs::write(place.0.path().join("User.java"), "class User extends Guest {}").unwrap();
    fs::write(place.0.path().join("files"), "User.java").unwrap();
    let mut javac = place.tool("javac -cp * -J--show-version @files");
    assert!(output(javac.env("JDK_JAVA_OPTIONS", "-Xwrong")).contains("Ijen 64-Bit"));

    fs::write(place.0.path().join("script"), "System.out.println(System.getProperty(\"java.vm.vendor\"))\n/exit")
        .unwrap();
    assert_eq!(output(&mut place.tool("jshell -J-Djava.util.prefs.userRoot=. script")), "Ijen\n");
}

#[test]
fn a_home_is_renewed_from_within_and_nothing_else_is_overwritten() {
    let place = Place::new();
    fs::write(place.home().join("lib/mine"), "kept").unwrap();
    output(place.tool("java --make-home").arg(place.home()));
    assert!(output(&mut place.tool("javac --version")).starts_with("javac "));
    assert_eq!(fs::read_to_string(place.home().join("lib/mine")).unwrap(), "kept");

    let refusal = place.tool("java --make-home .").output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("neither an empty folder nor a home"), "{refusal:?}");
    assert_eq!(fs::read_dir(&place.0).unwrap().count(), 1);
}

#[test]
fn a_program_embeds_it_as_it_does_hotspot() {
    // Cargo builds no such library for a test.
    let profile =
        Path::new(IJEN).parent().unwrap().file_name().filter(|&name| name != "debug").unwrap_or("dev".as_ref());
    output(Command::new(env!("CARGO")).args(["build", "--offline", "-p", "ijen-libjvm", "--profile"]).arg(profile));
    let (place, sources) = (Place::new(), Path::new(SOURCES));
    support::tool("javac", |javac| javac.arg("-d").arg(place.0.path()).arg(sources.join("Guest.java")));
    let host = place.0.path().join("host");
    let mut compiler = support::command("cc");
    compiler.args(["-fPIE", "-pie", "-pthread", "-o"]).arg(&host).arg(sources.join("host.c")).arg("-ldl");
    output(compiler.arg("-I").arg(JDK.home.join("include")).arg("-I").arg(JDK.home.join("include/linux")));
    let run = |home: &Path| {
        let mut command = support::command(&host);
        command.current_dir(&place.0).env("IJEN_CACHE", "on").env("IJEN_CACHE_DIR", place.0.path().join("cache"));
        output(command.arg(home.join("lib/server/libjvm.so")).arg("-Djava.class.path=."))
    };
    let expected = run(&JDK.stock_home());
    (0..3).for_each(|_| assert_eq!(run(&place.home()), expected));
}
