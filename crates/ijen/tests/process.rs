//! The process from outside: signals, and run-time images.

mod support;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use support::IJEN;

const WAITER: &str = r#"public class Waiter {
    public static void main(String[] args) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
        synchronized (Waiter.class) {
            System.out.println(ProcessHandle.current().pid());
            Thread.sleep(Long.MAX_VALUE);
        }
    }
}"#;

#[test]
fn quit_dumps_the_threads_and_term_runs_the_hooks() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("Waiter.java"), WAITER).unwrap();
    let mut child =
        support::command(IJEN).current_dir(&folder).arg("Waiter.java").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let pid = lines.next().unwrap();
    let send =
        |signal| assert!(Command::new("sh").args(["-c", "kill -s $0 $1", signal, &pid]).status().unwrap().success());

    send("QUIT");
    let dump: Vec<_> = lines.by_ref().take_while(|line| !line.ends_with("(a java.lang.Class)")).collect();
    assert!(dump.iter().any(|line| line.starts_with("\"main\"")), "{dump:?}");
    assert!(dump.iter().any(|line| line.starts_with("\tat Waiter.main(Waiter.java:")), "{dump:?}");
    send("TERM");
    assert_eq!(lines.last().as_deref(), Some("hook"));
    assert_eq!(child.wait().unwrap().code(), Some(143));
}

#[test]
fn a_compressed_image_boots() {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("image");
    support::tool("jlink", |jlink| jlink.args(["--add-modules=java.base", "--compress=zip-1", "--output"]).arg(&image));
    let output = support::command(IJEN).arg("--jdk").arg(&image).arg("--list-modules").output().unwrap();
    let (modules, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(modules.starts_with("java.base@25") && modules.lines().count() == 1, "{modules}{errors}");
}
