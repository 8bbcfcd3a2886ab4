//! The settings of the cache. Each comes from an option, or else from the environment.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use ijen_cache::{Mode, Settings};

use super::{Context, UsageError, flags};

/// Each option and its variable.
const SETTINGS: [(&str, &str); 3] =
    [("--cache", "IJEN_CACHE"), ("--cache-dir", "IJEN_CACHE_DIR"), ("--cache-size", "IJEN_CACHE_SIZE")];

fn set(settings: &mut Settings, option: &str, source: &str, value: &OsStr) -> Result<(), UsageError> {
    let refuse = |expected| UsageError::launcher(format!("{source} must be {expected}, not '{}'", value.display()));
    match (option, value.to_str()) {
        ("--cache-dir", _) if value.is_empty() => return Err(refuse("a folder")),
        ("--cache-dir", _) => settings.directory = Some(value.into()),
        ("--cache", Some("on")) => settings.mode = Mode::On,
        ("--cache", Some("off")) => settings.mode = Mode::Off,
        ("--cache", Some("read-only")) => settings.mode = Mode::ReadOnly,
        ("--cache", _) => return Err(refuse("on, off or read-only")),
        (_, text) => {
            settings.max_bytes = text.and_then(flags::size).ok_or_else(|| refuse("a size such as 500m"))? as u64
        }
    }
    Ok(())
}

pub fn settings(options: &[(String, OsString)], context: &Context<'_>) -> Result<Settings, UsageError> {
    let variable = |name| (context.variable)(name).filter(|value| !value.is_empty());
    let folder = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let mut settings = Settings { directory: base.map(|base| base.join("ijen")), ..Settings::default() };
    for (option, name) in SETTINGS {
        match options.iter().rfind(|given| given.0 == option) {
            Some((_, value)) => set(&mut settings, option, option, value)?,
            None => variable(name).map_or(Ok(()), |value| set(&mut settings, option, name, &value))?,
        }
    }
    Ok(settings)
}
