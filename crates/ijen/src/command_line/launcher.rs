//! The launcher stage: what to run, and which options go to the VM.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::arguments::Arguments;
use super::{Context, Request, UsageError, class_path, split_once, words};
use ijen_jdk::launch::{Action, Launch, Stream};
use ijen_runtime::Release;

const VARIABLE: &str = "JDK_JAVA_OPTIONS";

/// Options that choose what happens, which is not the environment's business.
const TERMINAL_OPTIONS: &str = "-jar -m --module --dry-run -h -help --help -? -version --version -fullversion --full-version -X --help-extra \
     --cache-info --cache-clear --make-home";

#[derive(Default)]
pub struct Launcher {
    pub jdk: Option<PathBuf>,
    pub cache_options: Vec<(String, OsString)>,
    /// Set if no VM is needed.
    pub request: Option<Request>,
    pub launch: Launch,
    pub vm_options: Vec<OsString>,
    /// Whether the command line asks for anything at all.
    pub has_purpose: bool,
    is_source: bool,
    /// Unlike the other requests, it takes in the options after it.
    own_request: Option<Request>,
}

/// For an option whose value may be the next argument: its long name, and what that value is.
fn option_with_value(name: &str) -> Option<(&str, &'static str)> {
    Some(match name {
        "-cp" | "-classpath" | "--class-path" => ("--class-path", "class path specification"),
        "-p" | "--module-path" => ("--module-path", "module path specification"),
        "--upgrade-module-path" => (name, "module path specification"),
        "-m" | "--module" => ("--module", "module name"),
        "-d" | "--describe-module" => ("--describe-module", "module name"),
        "-jar" => (name, "jar file specification"),
        "--source" => (name, "source version"),
        "--jdk" => (name, "the folder of a JDK"),
        "--cache" => (name, "on, off or read-only"),
        "--cache-dir" | "--make-home" => (name, "a folder"),
        "--cache-size" => (name, "a size"),
        "--add-modules"
        | "--limit-modules"
        | "--add-exports"
        | "--add-opens"
        | "--add-reads"
        | "--patch-module"
        | "--enable-native-access" => (name, "modules to be specified"),
        _ => return None,
    })
}

pub fn read(command_line: Vec<OsString>, context: &mut Context<'_>) -> Result<Launcher, UsageError> {
    let mut environment = Vec::new();
    if let Some(value) = (context.variable)(VARIABLE) {
        (context.note)(format!("NOTE: Picked up {VARIABLE}: {}", value.display()));
        environment = words::of_variable(value.as_bytes())
            .ok_or_else(|| UsageError::launcher(format!("Unmatched quote in environment variable {VARIABLE}")))?;
    }
    let mut launcher = Launcher::default();
    if let Some(class_path) = (context.variable)("CLASSPATH") {
        launcher.define("java.class.path", &class_path::expand(&class_path));
    }
    let mut arguments = Arguments::new(environment, command_line);
    while let Some(argument) = arguments.next()? {
        if launcher.argument(argument, &mut arguments)? == Next::Stop {
            break;
        }
    }
    launcher.request = launcher.request.or(launcher.own_request.take());
    Ok(launcher)
}

#[derive(PartialEq)]
enum Next {
    Continue,
    Stop,
}

impl Launcher {
    fn pass(&mut self, parts: &[&OsStr]) {
        self.vm_options.push(parts.join(OsStr::new("")));
    }

    fn define(&mut self, name: &str, value: &OsStr) {
        self.pass(&[format!("-D{name}=").as_ref(), value]);
    }

    fn argument(&mut self, argument: OsString, arguments: &mut Arguments) -> Result<Next, UsageError> {
        if !argument.as_bytes().starts_with(b"-") {
            if arguments.is_in_environment {
                return Err(UsageError::launcher(format!(
                    "Cannot specify main class in environment variable {VARIABLE}"
                )));
            }
            let is_source =
                self.is_source || (argument.as_bytes().ends_with(b".java") && Path::new(&argument).exists());
            let action = if is_source { Action::Source } else { Action::Class(argument.clone()) };
            let has_class_path =
                self.vm_options.iter().any(|option| option.as_bytes().starts_with(b"-Djava.class.path="));
            if !has_class_path && !self.is_source {
                self.define("java.class.path", ".".as_ref());
            }
            return Ok(self.run(action, argument, arguments));
        }
        let is_long = argument.as_bytes().starts_with(b"--");
        let (name, attached) = if is_long { split_once(&argument, b'=') } else { (&*argument, None) };
        let name = &*name.to_string_lossy();
        if arguments.is_in_environment && TERMINAL_OPTIONS.split(' ').any(|option| option == name) {
            let shown = argument.display();
            return Err(UsageError::launcher(format!(
                "Option {shown} is not allowed in environment variable {VARIABLE}"
            )));
        }
        if let Some((long_name, needed)) = option_with_value(name) {
            let value = match attached {
                Some(value) => Some(value.to_owned()),
                None => {
                    arguments.next()?.filter(|value| long_name == "--class-path" || !value.as_bytes().starts_with(b"-"))
                }
            };
            let may_be_empty = long_name == "--class-path" || (long_name == "--add-opens" && attached.is_some());
            let Some(value) = value.filter(|value| may_be_empty || !value.is_empty()) else {
                let is_module_path = attached.is_some() && long_name.ends_with("module-path");
                let needed = if is_module_path { "modules to be specified" } else { needed };
                return Err(UsageError::launcher(format!("{} requires {needed}", argument.display())));
            };
            if self.is_source && matches!(long_name, "-jar" | "--module") {
                return Err(UsageError::launcher(format!("Option {name} is not allowed with --source")));
            }
            return self.option_with_value(long_name, value, arguments);
        }

        // The GNU-style spelling of an option prints to standard output, and the old one to standard error.
        let stream = if is_long { Stream::Out } else { Stream::Err };
        match &*argument.to_string_lossy() {
            "-h" | "-help" | "-?" | "--help" | "-X" | "--help-extra" => self.request = Some(Request::Help(stream)),
            "-fullversion" | "--full-version" => self.request = Some(Request::FullVersion(stream)),
            "--cache-info" => self.own_request = Some(Request::CacheInfo),
            "--cache-clear" => self.own_request = Some(Request::CacheClear),
            "-version" | "--version" => {
                let is_answered = self.launch.action == Action::ListModules;
                (self.launch.show_version, self.has_purpose) = ((!is_answered).then_some(stream), true);
                return Ok(Next::Stop);
            }
            "-showversion" | "--show-version" => self.launch.show_version = Some(stream),
            "--list-modules" => (self.launch.action, self.has_purpose) = (Action::ListModules, true),
            "--validate-modules" => {
                self.define("jdk.module.validation", "true".as_ref());
                self.has_purpose = true;
            }
            "--show-module-resolution" => self.define("jdk.module.showModuleResolution", "true".as_ref()),
            "--dry-run" => self.launch.dry_run = true,
            "--disable-@files" => arguments.expands_files = false,
            "-Xdiag" => self.define("sun.java.launcher.diag", "true".as_ref()),
            "-server" | "-client" => {}
            text if text == "-XshowSettings" || text.starts_with("-XshowSettings:") => {
                self.launch.show_settings = Some(text.into());
            }
            text if text.starts_with("-splash:") => {}
            text if ["-mx", "-ms", "-ss"].iter().any(|old| text.starts_with(old)) => {
                self.pass(&["-X".as_ref(), text[1..].as_ref()]);
            }
            // A shebang line hands over all its options as one argument.
            text if text.starts_with("--source ") => {
                arguments.push_front(text.split_ascii_whitespace().map(Into::into))
            }
            _ => self.pass(&[&argument]),
        }
        Ok(if self.request.is_some() { Next::Stop } else { Next::Continue })
    }

    fn option_with_value(
        &mut self,
        name: &str,
        value: OsString,
        arguments: &mut Arguments,
    ) -> Result<Next, UsageError> {
        match name {
            "-jar" => {
                if File::open(&value).is_err() {
                    return Err(UsageError::launcher(format!("Unable to access jarfile {}", value.display())));
                }
                self.define("java.class.path", &value);
                return Ok(self.run(Action::Jar(value.clone()), value, arguments));
            }
            "--module" => {
                self.define("jdk.module.main", split_once(&value, b'/').0);
                return Ok(self.run(Action::Module(value.clone()), value, arguments));
            }
            "--class-path" => self.define("java.class.path", &class_path::expand(&value)),
            "--describe-module" => (self.launch.action, self.has_purpose) = (Action::DescribeModule(value), true),
            "--source" => {
                self.define("jdk.internal.javac.source", &value);
                self.is_source = true;
            }
            "--cache" | "--cache-dir" | "--cache-size" => self.cache_options.push((name.into(), value)),
            "--make-home" => self.own_request = Some(Request::MakeHome(value.into())),
            "--jdk" => self.jdk = Some(value.into()),
            _ => self.pass(&[name.as_ref(), "=".as_ref(), &value]),
        }
        Ok(Next::Continue)
    }

    /// Everything after `target` belongs to the application.
    fn run(&mut self, action: Action, target: OsString, arguments: &mut Arguments) -> Next {
        let mut command = vec![target];
        command.extend(arguments.take_rest());
        if action == Action::Source {
            self.pass(&["--add-modules=ALL-DEFAULT".as_ref()]);
            command.insert(0, Release::NEWEST.source_launcher.into());
        }
        self.define("sun.java.command", &command.join(OsStr::new(" ")));
        self.launch.arguments = command.split_off(1);
        // An option that lists or describes modules takes the place of running.
        if !std::mem::replace(&mut self.has_purpose, true) {
            self.launch.action = action;
        }
        Next::Stop
    }
}
