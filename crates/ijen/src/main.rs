//! The `ijen` command.

mod cache_commands;
mod command_line;

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use command_line::{Context, HELP, Request};
use ijen_engine::EXECUTOR;
use ijen_jdk::launch::{Launch, Stream};
use ijen_locate::Jdk;

#[global_allocator]
static ALLOCATOR: ijen_runtime::image::Allocator = ijen_runtime::image::Allocator;

fn main() -> ExitCode {
    let mut context = Context { variable: &|name| env::var_os(name), note: &mut |note| print(Stream::Err, note) };
    let command_line = match command_line::parse(env::args_os().skip(1).collect(), &mut context) {
        Ok(command_line) => command_line,
        Err(error) => return fail(error.stream(), error),
    };
    let find_jdk = || Jdk::find(command_line.jdk.as_deref());
    let outcome = match command_line.request {
        Request::Help(stream) => Ok(succeed(stream, HELP.trim_end())),
        Request::FullVersion(stream) => find_jdk().map(|Jdk { version, .. }| match stream {
            Stream::Out => succeed(stream, format_args!("openjdk {version}")),
            Stream::Err => succeed(stream, format_args!("openjdk full version \"{version}\"")),
        }),
        Request::CacheInfo => Ok(report(cache_commands::info(&command_line.cache))),
        Request::CacheClear => Ok(report(cache_commands::clear(&command_line.cache))),
        Request::Run { options, launch } => {
            let options = ijen_runtime::Options { cache: command_line.cache, ..*options };
            find_jdk().map(|jdk| ijen_jdk::run(options, Launch { java_home: jdk.home, ..*launch }, &EXECUTOR))
        }
    };
    outcome.unwrap_or_else(|error| fail(Stream::Err, format_args!("Error: {error}")))
}

/// Prints a line. A closed stream is no reason to stop.
fn print(stream: Stream, line: impl Display) {
    let _ = match stream {
        Stream::Out => writeln!(io::stdout(), "{line}"),
        Stream::Err => writeln!(io::stderr(), "{line}"),
    };
}

fn report(outcome: Result<String, String>) -> ExitCode {
    outcome.map_or_else(|error| fail(Stream::Err, format_args!("Error: {error}")), |text| succeed(Stream::Out, text))
}

fn succeed(stream: Stream, line: impl Display) -> ExitCode {
    print(stream, line);
    ExitCode::SUCCESS
}

fn fail(stream: Stream, line: impl Display) -> ExitCode {
    print(stream, line);
    ExitCode::FAILURE
}
