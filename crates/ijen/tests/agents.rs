//! A Java agent, on Ijen and on HotSpot.

mod support;

use std::path::Path;
use std::process::Output;

use support::{IJEN, JDK};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/agents");

/// Holds `agent.jar`, with every class.
struct Built(tempfile::TempDir);

impl Built {
    fn new() -> Self {
        let (sources, built) = (Path::new(SOURCES), Self(tempfile::tempdir().unwrap()));
        let (classes, jar) = (built.0.path().join("classes"), built.0.path().join("agent.jar"));
        let programs = ["Agent.java", "Attaching.java", "Changes.java"].map(|name| sources.join(name));
        support::tool("javac", |javac| javac.arg("-d").arg(&classes).args(programs));
        let manifest = sources.join("manifest.txt");
        support::tool("jar", |tool| tool.arg("cfm").args([&jar, &manifest]).arg("-C").arg(&classes).arg("."));
        built
    }

    fn attempt(&self, vm: &Path, arguments: &str) -> Output {
        let mut command = support::command(vm);
        command.current_dir(self.0.path()).args(["-cp", "agent.jar"]).args(arguments.split(' ')).output().unwrap()
    }

    fn run(&self, vm: &Path, arguments: &str) -> String {
        let output = self.attempt(vm, arguments);
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn compare(&self, modes: &[&str], arguments: &str) {
        let expected = self.run(&JDK.tool("java"), arguments);
        for mode in modes {
            assert_eq!(self.run(IJEN.as_ref(), &format!("{mode} {arguments}")), expected, "{mode}");
        }
    }
}

const CACHED: &str = "--cache=on --cache-dir=cache -Xbatch";

#[test]
fn classes_change_as_they_do_on_hotspot() {
    let modes = ["-Xint", "-Xbaseline", "-Xbatch", "-Xbatch -Xgc-stress=3000", CACHED, CACHED, CACHED];
    Built::new().compare(&modes, "-javaagent:agent.jar=early Changes");
}

#[test]
fn an_agent_can_be_attached() {
    Built::new().compare(&["-Xint", CACHED, CACHED], "-Djdk.attach.allowAttachSelf=true Attaching agent.jar");
}

#[test]
fn a_missing_agent_is_named() {
    let output = Built::new().attempt(IJEN.as_ref(), "-javaagent:absent.jar Changes");
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("absent.jar"));
}
