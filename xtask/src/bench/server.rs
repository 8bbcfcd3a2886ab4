//! The server benchmark: Tomcat under load, with much live data that keeps changing.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use ijen_locate::Jdk;

use super::Bench;
use crate::{Result, executable};

/// Where Debian's `libtomcat10-embed-java` puts them.
const TOMCAT: [&str; 2] = ["/usr/share/java/tomcat10-embed-core.jar", "/usr/share/java/tomcat10-annotations-api.jar"];
const CONNECTIONS: usize = 16;
const WARM_UP: Duration = Duration::from_secs(15);
const LIVE_MEBIBYTES: [u32; 2] = [200, 2048];
const TITLES: &str = "\
                             latency, ms            pauses, ms             resident
                requests/s   99%  99.9%    most   young    99%   most  share    MiB";

/// Runs each VM with each amount of data, for the given seconds or else 45.
pub fn compare(jdk: &Jdk, arguments: &[OsString]) -> Result {
    let (bench, ijen, time) = (compile(jdk)?, executable(jdk)?, Duration::from_secs(number(arguments, 45)?));
    println!("{TITLES}");
    for live in LIVE_MEBIBYTES {
        // Named, as HotSpot takes a small machine for a desktop.
        for (name, vm, options) in [("Ijen", &ijen, &[][..]), ("G1", &jdk.tool("java"), &["-XX:+UseG1GC"])] {
            let server = Server::start(&bench, vm, options, live)?;
            let mut before = server.load(WARM_UP)?.pauses;
            before.sort_by(|a, b| a.1.total_cmp(&b.1));
            let longest = before.last().map_or(0.0, |pause| pause.1);
            println!("{name:5}{live:5} MiB {}   longest pause before: {longest:.1}", server.load(time)?.summary());
        }
    }
    Ok(())
}

/// Runs Ijen alone for the given minutes or else 30, with a line for each.
pub fn soak(jdk: &Jdk, arguments: &[OsString]) -> Result {
    let (bench, minutes) = (compile(jdk)?, number(arguments, 30)?);
    let server = Server::start(&bench, &executable(jdk)?, &[], LIVE_MEBIBYTES[1])?;
    println!("{TITLES}");
    for minute in 1..=minutes {
        println!("minute {minute:<7} {}", server.load(Duration::from_secs(60))?.summary());
    }
    Ok(())
}

fn number(arguments: &[OsString], default: u64) -> Result<u64> {
    let Some(argument) = arguments.first() else { return Ok(default) };
    let number = argument.to_str().and_then(|text| text.parse().ok()).filter(|&number| number > 0);
    Ok(number.ok_or_else(|| format!("{} is not a length of time", argument.display()))?)
}

fn compile(jdk: &Jdk) -> Result<Bench<'_>> {
    if let Some(missing) = TOMCAT.iter().find(|jar| !Path::new(jar).exists()) {
        return Err(format!("{missing} is missing; install libtomcat10-embed-java").into());
    }
    Bench::compile_with(jdk, "bench/server", &TOMCAT)
}

struct Server {
    process: Child,
    port: u16,
    lines: Receiver<String>,
}

/// Times are in milliseconds.
struct Period {
    time: Duration,
    latencies: Vec<f64>,
    /// With whether each was of a young collection alone.
    pauses: Vec<(bool, f64)>,
    peak_mebibytes: u64,
}

impl Server {
    fn start(bench: &Bench<'_>, vm: &Path, options: &[&str], live_mebibytes: u32) -> Result<Self> {
        bench.reset_cache(vm)?;
        let mut command = bench.command(vm);
        command.args(options).args(["-verbose:gc", "Server"]).arg(live_mebibytes.to_string()).arg(&bench.folder);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (output, (sender, lines)) = (BufReader::new(process.stdout.take().expect("it is piped")), channel());
        let (port_sender, port) = channel();
        std::thread::spawn(move || {
            output.lines().map_while(std::io::Result::ok).try_for_each(|line| match line.strip_prefix("port ") {
                Some(port) => port_sender.send(port.to_owned()),
                None => sender.send(line),
            })
        });
        let mut server = Self { process, port: 0, lines };
        server.port = port.recv().map_err(|_| "the server did not start")?.parse()?;
        Ok(server)
    }

    fn load(&self, time: Duration) -> Result<Period> {
        let (port, end) = (self.port, Instant::now() + time);
        let clients: Vec<_> = (0..CONNECTIONS).map(|_| std::thread::spawn(move || request_until(port, end))).collect();
        let mut peak_mebibytes = 0;
        while Instant::now() < end {
            peak_mebibytes = peak_mebibytes.max(self.resident_mebibytes()?);
            std::thread::sleep(Duration::from_millis(200));
        }
        let latencies = clients.into_iter().map(|client| client.join().expect("a client does not panic"));
        let latencies = latencies.collect::<std::io::Result<Vec<_>>>()?.concat();
        let pause = |line: String| {
            let milliseconds = line.strip_suffix("ms")?.rsplit(' ').next()?.parse().ok()?;
            line.contains(" Pause ").then(|| (line.contains("Young") && !line.contains("(Mixed)"), milliseconds))
        };
        Ok(Period { time, latencies, pauses: self.lines.try_iter().filter_map(pause).collect(), peak_mebibytes })
    }

    fn resident_mebibytes(&self) -> Result<u64> {
        let sizes = fs::read_to_string(format!("/proc/{}/statm", self.process.id()))?;
        Ok(sizes.split(' ').nth(1).ok_or("the process has no size")?.parse::<u64>()? / 256)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.process.wait();
    }
}

/// Sends one request after another, and returns how long each took.
fn request_until(port: u16, end: Instant) -> std::io::Result<Vec<f64>> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    let (mut reader, mut latencies, mut line) = (BufReader::new(&stream), Vec::new(), String::new());
    while let Some(start) = Some(Instant::now()).filter(|&now| now < end) {
        (&stream).write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        let (mut length, mut is_first) = (0, true);
        while is_first || line != "\r\n" {
            line.clear();
            if reader.read_line(&mut line)? == 0 || is_first && !line.starts_with("HTTP/1.1 200") {
                return Err(std::io::Error::other(format!("the server answered {line:?}")));
            }
            length = line.trim_end().strip_prefix("Content-Length: ").and_then(|it| it.parse().ok()).unwrap_or(length);
            is_first = false;
        }
        std::io::copy(&mut std::io::Read::take(&mut reader, length), &mut std::io::sink())?;
        latencies.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(latencies)
}

impl Period {
    fn summary(self) -> String {
        let (seconds, requests) = (self.time.as_secs_f64(), self.latencies.len());
        let [p99, p999, slowest] = percentiles(self.latencies, [0.99, 0.999, 1.0]);
        let [young] = percentiles(self.pauses.iter().filter(|pause| pause.0).map(|pause| pause.1).collect(), [0.5]);
        let pauses: Vec<_> = self.pauses.iter().map(|pause| pause.1).collect();
        let share = pauses.iter().sum::<f64>() / seconds / 10.0;
        let [pause99, longest] = percentiles(pauses, [0.99, 1.0]);
        let latencies = format!("{:11.0}{p99:6.2}{p999:7.1}{slowest:8.1}", requests as f64 / seconds);
        format!("{latencies}{young:8.1}{pause99:7.1}{longest:7.1}{share:6.1}%{:7}", self.peak_mebibytes)
    }
}

fn percentiles<const N: usize>(mut values: Vec<f64>, fractions: [f64; N]) -> [f64; N] {
    values.sort_unstable_by(f64::total_cmp);
    let rank = |fraction: f64| ((values.len() as f64 * fraction).ceil() as usize).saturating_sub(1);
    fractions.map(|fraction| values.get(rank(fraction)).copied().unwrap_or(0.0))
}
