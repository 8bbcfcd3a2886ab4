//! The launcher's arguments, one at a time: `JDK_JAVA_OPTIONS`, then the command line, with `@argfiles` expanded.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use super::{UsageError, os, words};

/// The most that `java` reads from an argument file.
const MAX_FILE_SIZE: u64 = i32::MAX as u64;

pub struct Arguments {
    /// What is left of the last argument file. Files do not nest.
    from_file: VecDeque<OsString>,
    from_environment: VecDeque<OsString>,
    from_command_line: VecDeque<OsString>,
    /// Whether the last argument came, perhaps through a file, from the environment.
    pub is_in_environment: bool,
    pub expands_files: bool,
}

impl Arguments {
    pub fn new(environment: Vec<OsString>, command_line: Vec<OsString>) -> Self {
        Self {
            from_file: VecDeque::new(),
            from_environment: environment.into(),
            from_command_line: command_line.into(),
            is_in_environment: false,
            expands_files: true,
        }
    }

    pub fn next(&mut self) -> Result<Option<OsString>, UsageError> {
        while self.from_file.is_empty() {
            self.is_in_environment = !self.from_environment.is_empty();
            let Some(argument) = self.from_environment.pop_front().or_else(|| self.from_command_line.pop_front())
            else {
                break;
            };
            match argument.as_bytes() {
                [b'@', escaped @ ..] if self.expands_files && escaped.starts_with(b"@") => {
                    return Ok(Some(os(escaped)));
                }
                [b'@', path @ ..] if self.expands_files && !path.is_empty() => {
                    self.from_file = words::of_argument_file(&read(OsStr::from_bytes(path))?).into();
                }
                _ => return Ok(Some(argument)),
            }
        }
        Ok(self.from_file.pop_front())
    }

    /// Makes these the next arguments.
    pub fn push_front(&mut self, arguments: impl DoubleEndedIterator<Item = OsString>) {
        arguments.rev().for_each(|argument| self.from_file.push_front(argument));
    }

    /// The application's arguments, which are never expanded.
    pub fn take_rest(&mut self) -> Vec<OsString> {
        self.from_file.drain(..).chain(self.from_command_line.drain(..)).collect()
    }
}

pub fn read(path: &OsStr) -> Result<Vec<u8>, UsageError> {
    let shown = path.display();
    let file = File::open(path).map_err(|_| UsageError::launcher(format!("could not open `{shown}'")))?;
    let mut text = Vec::new();
    let size = match file.metadata() {
        Ok(metadata) if metadata.len() > MAX_FILE_SIZE => metadata.len(),
        _ => {
            let read = file.take(MAX_FILE_SIZE + 1).read_to_end(&mut text);
            read.map_err(|error| UsageError::launcher(format!("Failed to read {shown}: {error}")))? as u64
        }
    };
    if size > MAX_FILE_SIZE {
        return Err(UsageError::launcher(format!("Argument file size should not be larger than {MAX_FILE_SIZE}.")));
    }
    Ok(text)
}
