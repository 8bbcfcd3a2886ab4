//! Project chores, run as `cargo xtask COMMAND`.

mod bench;
mod generate;
mod setup;

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use ijen_locate::Jdk;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

Each command installs JDK 25 if there is none.

    example            build Ijen and run examples/Hello.java
    test [ARGUMENTS]   run all tests; the arguments go to cargo test
    bless [PROGRAM]    record HotSpot's results for the programs in tests/corpus
    releases [FILTER]  run the corpus on each older JDK, beside its HotSpot; installs those that are missing
    bench [NAME...]    measure the programs in bench, on Ijen and on HotSpot
    bench server [SECONDS]
                       measure Tomcat under load with much live data, on Ijen and on G1
    bench soak [MINUTES]
                       keep that server under load on Ijen, and report each minute
    bench breadth [PREFIX...]
                       likewise, the cost of one operation of each kind: reflection, exceptions, JNI, monitors...
    scaling            check that loading is linear, and that dropped class loaders leave no memory behind
    programs [N [S [OPTIONS...]]]
                       compare N random programs with HotSpot, from seed S, in every tier or with each OPTIONS
    mutants [N [S]]    compare how N damaged class files load, from seed S

The last five test the executable that IJEN names, or else a release build.";

fn main() -> ExitCode {
    let mut arguments = env::args_os().skip(1);
    let command = arguments.next().unwrap_or_default();
    let task: fn(&Jdk, &[OsString]) -> Result = match command.to_str() {
        Some("example") => example,
        Some("test") => {
            |jdk, arguments| run(cargo(jdk, "test").args(["--workspace", "--no-fail-fast"]).args(arguments))
        }
        Some("bless") => {
            |jdk, filter| run(cargo(jdk, "test").args(["--test", "corpus", "--"]).args(filter).env("IJEN_BLESS", "1"))
        }
        Some("releases") => releases,
        Some("bench") => bench::compare,
        Some("scaling") => scaling,
        Some("programs") => generate::programs,
        Some("mutants") => generate::mutants,
        Some("help" | "--help" | "-h") => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::FAILURE;
        }
    };
    match setup::jdk(ijen_locate::RELEASE).and_then(|jdk| task(&jdk, &arguments.collect::<Vec<_>>())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn example(jdk: &Jdk, _: &[OsString]) -> Result {
    run(cargo(jdk, "run").args(["--release", "--", "examples/Hello.java"]))
}

fn releases(_: &Jdk, filter: &[OsString]) -> Result {
    let outcomes = ijen_locate::RELEASES[1..].iter().map(|&release| {
        let mut tests = cargo(&setup::jdk(release)?, "test");
        run(tests.args(["--test", "corpus", "--"]).args(filter).env("IJEN_TEST_RELEASE", release.to_string()))
    });
    outcomes.collect::<Vec<_>>().into_iter().collect()
}

fn scaling(jdk: &Jdk, _: &[OsString]) -> Result {
    let (ijen, classes) = (executable(jdk)?, target()?.join("scaling"));
    let programs = ["Scaling", "LoaderChurn"];
    let sources = programs.map(|name| root().join(format!("bench/{name}.java")));
    run(Command::new(jdk.tool("javac")).arg("-d").arg(&classes).args(sources))?;
    let outcomes = programs.map(|name| {
        // The cache would spare `Scaling` the verification that it measures.
        let options = if name == "Scaling" { ["-Xss64m", "--cache", "off"].as_slice() } else { &[] };
        run(Command::new(&ijen).env("JAVA_HOME", &jdk.home).args(options).arg("-cp").arg(&classes).arg(name))
    });
    outcomes.into_iter().collect()
}

/// The one that `IJEN` names, or else a release build.
fn executable(jdk: &Jdk) -> Result<PathBuf> {
    Ok(match env::var_os("IJEN") {
        Some(path) => fs::canonicalize(&path).map_err(|error| format!("{}: {error}", path.display()))?,
        None => run(cargo(jdk, "build").arg("--release")).and_then(|()| target())?.join("release/ijen"),
    })
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Where cargo builds. This program is `debug/xtask` in it.
fn target() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).ok_or("xtask is not in a target folder")?.to_owned())
}

fn cargo(jdk: &Jdk, subcommand: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).env("JAVA_HOME", &jdk.home).args([subcommand, "--locked"]);
    cargo
}

fn run(command: &mut Command) -> Result {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|error| format!("cannot run {program}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{program} failed ({status})").into()) }
}
