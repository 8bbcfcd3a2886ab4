//! The `ijen` command.

mod cache_commands;
mod home;
mod tools;

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use ijen::command_line::{self, Context, HELP, Request};
use ijen_engine::EXECUTOR;
use ijen_jdk::launch::Stream;
use ijen_locate::Jdk;

#[global_allocator]
static ALLOCATOR: ijen_runtime::image::Allocator = ijen_runtime::image::Allocator;

/// A native library cannot start another VM in this process.
#[unsafe(no_mangle)]
extern "C" fn JNI_CreateJavaVM() -> i32 {
    const ALREADY_EXISTS: i32 = -5;
    ALREADY_EXISTS
}

fn main() -> ExitCode {
    let (role, mut arguments) = (home::role(), env::args_os().skip(1).collect());
    let tool = role.as_ref().and_then(|role| role.tool);
    if let Some(tool) = tool {
        arguments = tool.command_line(arguments, env::var_os("CLASSPATH"));
    }
    let variable = |name: &str| env::var_os(name).filter(|_| tool.is_none() || name != "JDK_JAVA_OPTIONS");
    let mut context = Context { variable: &variable, note: &mut |note| print(Stream::Err, note) };
    let command_line = match command_line::parse(arguments, &mut context) {
        Ok(command_line) => command_line,
        Err(error) => return fail(error.stream(), error),
    };
    let find_jdk = || {
        let jdk = Jdk::find(command_line.jdk.as_deref().or(role.as_ref().map(|role| &*role.home)))?;
        if tool.is_some_and(tools::Tool::needs_stock_home) { Jdk::find(Some(&jdk.stock_home())) } else { Ok(jdk) }
    };
    let outcome = match command_line.request {
        Request::Help(stream) => Ok(succeed(stream, HELP.trim_end())),
        Request::FullVersion(stream) => find_jdk().map(|Jdk { version, .. }| match stream {
            Stream::Out => succeed(stream, format_args!("openjdk {version}")),
            Stream::Err => succeed(stream, format_args!("openjdk full version \"{version}\"")),
        }),
        Request::CacheInfo => Ok(report(cache_commands::info(&command_line.cache))),
        Request::CacheClear => Ok(report(cache_commands::clear(&command_line.cache))),
        Request::MakeHome(folder) => find_jdk().map(|jdk| report(home::make(&folder, &jdk))),
        Request::Run { options, launch } => find_jdk().map(|jdk| {
            let (options, launch) = ijen::on_jdk(jdk, *options, *launch);
            ijen_jdk::run(ijen_runtime::Options { cache: command_line.cache, ..options }, launch, &EXECUTOR)
        }),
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
