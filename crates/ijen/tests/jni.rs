//! A native library that uses JNI, on Ijen and on HotSpot.

mod support;

use std::path::{Path, PathBuf};

use support::{IJEN, JDK};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/jni");

/// The compiled classes and their library.
struct Built(tempfile::TempDir);

impl Built {
    fn new() -> Self {
        let (sources, built) = (Path::new(SOURCES), Self(tempfile::tempdir().unwrap()));
        let programs = ["Native.java", "Pinned.java", "Stuck.java"].map(|name| sources.join(name));
        support::tool("javac", |javac| javac.arg("-d").arg(built.0.path()).args(programs));
        let mut compiler = support::command("cc");
        compiler.args(["-shared", "-fPIC", "-pthread", "-o"]).arg(built.library()).arg(sources.join("native.c"));
        compiler.arg("-I").arg(JDK.home.join("include")).arg("-I").arg(JDK.home.join("include/linux"));
        assert!(compiler.status().unwrap().success());
        built
    }

    fn library(&self) -> PathBuf {
        self.0.path().join("libnative.so")
    }

    fn run(&self, vm: &Path, mode: &str, class: &str) -> String {
        let mut command = support::command(vm);
        command.args(mode.split(' ')).args(["--enable-native-access=ALL-UNNAMED", "-cp"]).arg(self.0.path());
        let output = command.arg(class).arg(self.library()).output().unwrap();
        assert!(output.status.success(), "{mode}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

#[test]
fn native_code_sees_what_it_sees_on_hotspot() {
    let built = Built::new();
    let expected = built.run(&JDK.tool("java"), "-Xint", "Native");
    for mode in ["-Xint", "-Xcomp", "-Xgc-stress=50", "-Xcomp -Xgc-stress=50"] {
        assert_eq!(built.run(IJEN.as_ref(), mode, "Native"), expected, "{mode}");
    }
}

#[test]
fn a_thread_that_never_stops_does_not_hold_up_exit() {
    assert_eq!(Built::new().run(IJEN.as_ref(), "-Xms64m", "Stuck"), "false\n");
}

#[test]
fn collections_go_on_around_a_critical_region() {
    let built = Built::new();
    for mode in ["-Xmx32m", "-Xgc-stress=100 -XX:+VerifyAfterGC"] {
        assert_eq!(built.run(IJEN.as_ref(), mode, "Pinned"), "true\n".repeat(4), "{mode}");
    }
}
