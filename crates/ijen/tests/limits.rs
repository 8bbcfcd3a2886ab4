//! Running within limits on memory and addresses. `-XX:MaxRAM` stands in for a control group, which needs privileges.

mod support;

use std::process::Command;
use std::sync::LazyLock;

use support::IJEN;
use tempfile::TempDir;

static CLASSES: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/limits/Hoard.java");
    support::tool("javac", |javac| javac.arg("-d").arg(folder.path()).arg(source));
    folder
});

/// For each of two rounds, how many things were held and why no more were; then the peak in MiB.
fn hoard(command: &mut Command, kinds: &str) -> ([(usize, String); 2], usize) {
    let output = command.arg("-cp").arg(CLASSES.path()).arg("Hoard").args(kinds.split(' ')).output().unwrap();
    let (text, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{kinds}: {}\n{text}{errors}", output.status);
    let lines: Vec<_> = text.lines().collect();
    let round = |line: &str| line.split_once(' ').map(|(count, why)| (count.parse().unwrap(), why.into())).unwrap();
    ([round(lines[0]), round(lines[1])], lines[2].parse::<usize>().unwrap() >> 10)
}

fn with_addresses(mebibytes: usize) -> Command {
    let mut command = support::command("sh");
    command.args(["-c", "ulimit -v $0 && exec \"$@\"", &(mebibytes << 10).to_string(), IJEN]);
    command
}

#[test]
fn every_kind_of_memory_ends_in_an_error_within_the_limit() {
    for kinds in ["objects", "arrays", "buffers", "classes", "threads", "objects buffers arrays classes threads"] {
        let (rounds, peak) = hoard(support::command(IJEN).arg("-XX:MaxRAM=160m"), kinds);
        assert!(peak <= 160 && rounds.iter().all(|round| round.0 >= 50), "{kinds}: {rounds:?}, {peak} MiB");
    }
}

#[test]
fn a_limit_on_addresses_ends_in_an_error_too() {
    for kinds in ["arrays", "classes", "threads", "buffers threads arrays"] {
        let (rounds, _) = hoard(&mut with_addresses(1024), kinds);
        assert!(rounds.iter().all(|round| round.0 >= 50), "{kinds}: {rounds:?}");
    }
}

#[test]
fn a_heap_may_take_most_of_the_addresses() {
    assert!(with_addresses(4096).args(["-Xmx3g", "-version"]).output().unwrap().status.success());
    let output = with_addresses(1024).args(["-Xmx3g", "-version"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("Could not reserve"), "{output:?}");
}

#[test]
fn a_full_metadata_space_is_an_error_and_empties_again() {
    let (rounds, _) = hoard(support::command(IJEN).arg("-Dmethods=30000"), "classes");
    assert!(rounds.iter().all(|round| round.1 == "Metaspace") && rounds[1].0 > rounds[0].0 / 4, "{rounds:?}");
}

#[test]
fn a_heap_that_references_cannot_reach_is_refused() {
    for option in ["-Xmx31g", "-Xms1t"] {
        let output = support::command(IJEN).args([option, "-version"]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stdout).contains("32-bit references reach"), "{output:?}");
    }
}
