//! What start scripts pass, and what they read from the output.

mod support;

use std::fs;
use std::path::Path;

use support::{IJEN, JDK};

const FILL: &str = r#"public class Fill {
    public static void main(String[] args) {
        System.out.println(Integer.valueOf(500) == Integer.valueOf(500));
        try {
            System.out.println(new long[100_000_000].length);
        } catch (OutOfMemoryError error) {
            System.out.println("caught");
        }
    }
}"#;

fn run(vm: impl AsRef<Path>, folder: &Path, line: &str) -> (Option<i32>, String, String) {
    let output = support::command(vm.as_ref()).current_dir(folder).args(line.split('|')).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn flags_with_a_meaning_act_as_on_hotspot() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("Fill.java"), FILL).unwrap();
    fs::write(folder.path().join("flags"), "# comment\r\n+ExitOnOutOfMemoryError\r\nAutoBoxCacheMax=600\r\n").unwrap();
    support::tool("javac", |javac| javac.current_dir(&folder).arg("Fill.java"));
    for flags in [
        "-XX:+ExitOnOutOfMemoryError",
        "-XX:+ExitOnOutOfMemoryError|-XX:-ExitOnOutOfMemoryError|-XX:AutoBoxCacheMax=1000",
        "-XX:OnOutOfMemoryError=true; test 1 = 1",
        "-XX:Flags=flags",
        "-XX:-ExitOnOutOfMemoryError|-XX:Flags=flags",
        "-XX:+UseG1GC|-XX:MaxGCPauseMillis=20|-XX:+AlwaysPreTouch|-Xshare:auto|-Xlog:disable|-Xlog:all=warning:stderr",
    ] {
        let line = format!("-Xmx32m|{flags}|Fill");
        assert_eq!(run(IJEN, folder.path(), &line), run(JDK.tool("java"), folder.path(), &line), "{flags}");
    }
    assert_eq!(run(IJEN, folder.path(), "-Xmx32m|-XX:OnOutOfMemoryError=kill -9 %p|Fill").0.unwrap_or(137), 137);
}

#[test]
fn running_out_of_memory_dumps_the_heap_once() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("Fill.java"), FILL).unwrap();
    let line = "-Xmx64m|-XX:+HeapDumpOnOutOfMemoryError|-XX:HeapDumpPath=full heap.hprof|Fill.java";
    let [first, second] = [(); 2].map(|()| run(IJEN, folder.path(), line).1);
    assert!(first.ends_with("Heap dump file created\ncaught\n"), "{first}");
    assert!(second.contains("Unable to create full heap.hprof") && second.ends_with("caught\n"), "{second}");
    assert!(fs::read(folder.path().join("full heap.hprof")).unwrap().starts_with(b"JAVA PROFILE 1.0.2\0"));
}

#[test]
fn final_flags_have_hotspots_format() {
    let line = "-XX:+PrintFlagsFinal|-Xmx1g|-Xmx64m|-XX:MaxDirectMemorySize=2m|-XX:+DisableExplicitGC|-version";
    let [ours, theirs] = [IJEN.into(), JDK.tool("java")].map(|vm| run(vm, ".".as_ref(), line).1);
    for name in ["[Global", " MaxHeapSize ", " MaxDirectMemorySize ", " DisableExplicitGC ", " MaxRAMPercentage "] {
        let [ours, theirs] = [&ours, &theirs].map(|text| text.lines().find(|line| line.contains(name)).unwrap());
        assert_eq!(ours, theirs);
    }
}

#[test]
fn the_version_has_hotspots_shape() {
    let [ours, theirs] = [IJEN.into(), JDK.tool("java")].map(|vm| run(vm, ".".as_ref(), "-version"));
    let [lines, expected] = [&ours.2, &theirs.2].map(|text| text.lines().collect::<Vec<_>>());
    assert_eq!((&*ours.1, lines.len(), &lines[..2]), ("", 3, &expected[..2]));
    assert!(lines[2].contains(" 64-Bit Server VM ") && lines[2].ends_with(", mixed mode)"), "{}", lines[2]);
}
