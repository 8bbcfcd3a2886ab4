//! `--cache-info` and `--cache-clear`.

use ijen_cache::{Cache, Mode, Settings};

fn open(settings: &Settings) -> Result<(Cache, String), String> {
    let directory = settings.directory.as_ref().ok_or("there is no cache: set HOME, XDG_CACHE_HOME or --cache-dir")?;
    let cache = Cache::open(&Settings { mode: Mode::On, ..settings.clone() });
    let directory = directory.display().to_string();
    let refusal = || format!("{directory} is not used as a cache: it must be a folder that only you or root can write");
    Ok((cache.ok_or_else(refusal)?, directory))
}

pub fn info(settings: &Settings) -> Result<String, String> {
    let (cache, directory) = open(settings)?;
    let usage = cache.usage().map_err(|error| format!("cannot read {directory}: {error}"))?;
    let mode = match settings.mode {
        Mode::On => "on",
        Mode::ReadOnly => "read-only",
        Mode::Off => "off",
    };
    let [used, limit] = [usage.bytes, settings.max_bytes].map(|bytes| bytes as f64 / f64::from(1 << 20));
    Ok(format!("Folder: {directory}\nMode:   {mode}\nFiles:  {}\nSize:   {used:.1} MiB of {limit:.1} MiB", usage.files))
}

pub fn clear(settings: &Settings) -> Result<String, String> {
    let (cache, directory) = open(settings)?;
    cache.clear().map_err(|error| format!("cannot clear {directory}: {error}"))?;
    Ok(format!("Cleared {directory}"))
}
