//! Measures the programs in `bench` on Ijen and on the JDK's own HotSpot, both with default options.

mod breadth;
mod server;

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Instant;

use ijen_locate::Jdk;

use crate::{Result, executable, root, run, target};

const WARM_UP_RUNS: usize = 5;
const WHOLE_RUNS: usize = 5;
const STEADY_SECONDS: &str = "5";

/// Each name with its arguments. A job that `Drive` runs has a steady state as well.
const PROGRAMS: [(&str, &[&str]); 11] = [
    ("hello", &["Hello"]),
    ("report", &["Report"]),
    ("source", &["bench/Report.java"]),
    ("orbits", &["Drive", "Kernels$Orbits"]),
    ("matrix", &["Drive", "Kernels$Matrix"]),
    ("trees", &["Drive", "Kernels$Trees"]),
    ("maps", &["Drive", "Kernels$Maps"]),
    ("streams", &["Drive", "Kernels$Streams"]),
    ("text", &["Drive", "Kernels$Text"]),
    ("crypto", &["Drive", "Kernels$Crypto"]),
    ("threads", &["Drive", "Kernels$Threads"]),
];

const MEASURES: [&str; 4] = ["first run, ms", "warm run, ms", "peak RSS, MiB", "steady state, ms"];

pub fn compare(jdk: &Jdk, names: &[OsString]) -> Result {
    match names.first().and_then(|name| name.to_str()) {
        Some("breadth") => return breadth::compare(jdk, &names[1..]),
        Some("server") => return server::compare(jdk, &names[1..]),
        Some("soak") => return server::soak(jdk, &names[1..]),
        _ => {}
    }
    if let Some(unknown) = names.iter().find(|name| PROGRAMS.iter().all(|program| *name != program.0)) {
        let known = PROGRAMS.map(|program| program.0).join(", ");
        return Err(
            format!("no program is called {}; there are: {known}, breadth, server, soak", unknown.display()).into()
        );
    }
    let (ijen, bench) = (executable(jdk)?, Bench::compile(jdk, "bench")?);

    println!("Each group is Ijen, HotSpot {} and their ratio. Above 1, Ijen is better.", jdk.version);
    println!("{:8}{}", "", MEASURES.map(|title| format!("{title:>28}")).concat());
    let mut ratios = MEASURES.map(|_| Vec::new());
    for (name, arguments) in PROGRAMS {
        if !names.is_empty() && !names.contains(&name.into()) {
            continue;
        }
        let (expected, hotspot) = bench.measure(&jdk.tool("java"), arguments)?;
        let (actual, ijen) = bench.measure(&ijen, arguments)?;
        if actual != expected {
            return Err(format!("{name} printed\n{actual}on Ijen, and on HotSpot\n{expected}").into());
        }
        print!("{name:8}");
        for ((ijen, hotspot), ratios) in ijen.iter().zip(hotspot).zip(&mut ratios) {
            ratios.push(hotspot / ijen);
            print!("{ijen:12.1}{hotspot:9.1}{:7.2}", hotspot / ijen);
        }
        println!();
    }
    let means = ratios.iter().filter(|ratios| !ratios.is_empty()).map(|ratios| format!("{:28.2}", geomean(ratios)));
    println!("{:8}{}", "geomean", means.collect::<String>());
    Ok(())
}

fn geomean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

struct Bench<'a> {
    jdk: &'a Jdk,
    /// Holds the classes, and the output of the last run.
    folder: PathBuf,
    class_path: OsString,
}

struct Run {
    stdout: String,
    stderr: String,
    milliseconds: f64,
    mebibytes: f64,
}

impl Run {
    fn steady_nanoseconds(&self) -> Result<f64> {
        let figure = self.stderr.lines().find_map(|line| line.strip_prefix("steady-ns "));
        Ok(figure.ok_or("the program reported no time")?.parse()?)
    }
}

impl<'a> Bench<'a> {
    /// Compiles the Java files in a folder of the project.
    fn compile(jdk: &'a Jdk, sources: &str) -> Result<Self> {
        Self::compile_with(jdk, sources, &[])
    }

    fn compile_with(jdk: &'a Jdk, sources: &str, jars: &[&str]) -> Result<Self> {
        let folder = target()?.join(sources);
        let class_path = std::env::join_paths(jars.iter().map(Path::new).chain([folder.as_path()]))?;
        let sources = fs::read_dir(root().join(sources))?.flatten().map(|entry| entry.path());
        let sources = sources.filter(|path| path.extension() == Some("java".as_ref()));
        run(Command::new(jdk.tool("javac")).arg("-cp").arg(&class_path).arg("-d").arg(&folder).args(sources))?;
        Ok(Self { jdk, folder, class_path })
    }

    /// Leaves a cache that knows only the JDK, as HotSpot's own archive does.
    fn reset_cache(&self, vm: &Path) -> Result {
        let cache = self.folder.join("cache");
        if cache.exists() {
            fs::remove_dir_all(cache)?;
        }
        self.run(vm, &["-version"]).map(drop)
    }

    /// The program's output, and a figure for each of [`MEASURES`] that applies.
    fn measure(&self, vm: &Path, arguments: &[&str]) -> Result<(String, Vec<f64>)> {
        self.reset_cache(vm)?;
        let Run { stdout: output, milliseconds: first, .. } = self.run(vm, arguments)?;
        (1..WARM_UP_RUNS).try_for_each(|_| self.run(vm, arguments).map(drop))?;
        let runs = (0..WHOLE_RUNS).map(|_| self.run(vm, arguments)).collect::<Result<Vec<_>>>()?;
        let median = |figure: fn(&Run) -> f64| {
            let mut figures: Vec<_> = runs.iter().map(figure).collect();
            *figures.select_nth_unstable_by(WHOLE_RUNS / 2, f64::total_cmp).1
        };
        let mut figures = vec![first, median(|run| run.milliseconds), median(|run| run.mebibytes)];
        if arguments[0] == "Drive" {
            figures.push(self.run(vm, &[arguments, &[STEADY_SECONDS]].concat())?.steady_nanoseconds()? / 1e6);
        }
        Ok((output, figures))
    }

    fn command(&self, vm: &Path) -> Command {
        let mut command = Command::new(vm);
        command.current_dir(root()).env("JAVA_HOME", &self.jdk.home).arg("-cp").arg(&self.class_path);
        command.env("IJEN_CACHE", "on").env("IJEN_CACHE_DIR", self.folder.join("cache"));
        command
    }

    fn run(&self, vm: &Path, arguments: &[&str]) -> Result<Run> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.folder.join(name));
        let mut command = self.command(vm);
        command.args(arguments);
        command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let start = Instant::now();
        let (status, kibibytes) = wait_for_peak_memory(command.spawn()?.id())?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let (stdout, stderr) = (fs::read_to_string(stdout)?, fs::read_to_string(stderr)?);
        if !status.success() {
            return Err(format!("{} {} failed ({status})\n{stderr}", vm.display(), arguments.join(" ")).into());
        }
        Ok(Run { stdout, stderr, milliseconds, mebibytes: kibibytes as f64 / 1024.0 })
    }
}

fn wait_for_peak_memory(child: u32) -> Result<(ExitStatus, i64)> {
    let mut status = 0;
    // SAFETY: `rusage` is all integers, so zero is a valid value.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals.
    if unsafe { libc::wait4(child as i32, &mut status, 0, &mut usage) } < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    Ok((ExitStatus::from_raw(status), usage.ru_maxrss))
}
