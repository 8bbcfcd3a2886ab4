//! `jdk.internal.perf.Perf`. This VM publishes no counters, but tools such as `jps` read HotSpot's.

use std::fs::{self, File};

use ijen_runtime::{Env, Exception, Obj, Result, vm};
use memmap2::Mmap;

use super::binding::{Unused, natives, nothing};
use crate::objects::direct_buffer;

natives! {
    b"jdk/internal/perf/Perf" => {
        b"registerNatives" => nothing,
        b"createLong" => create,
        b"createByteArray" => create_bytes,
        b"highResCounter" => || vm().started.elapsed().as_nanos() as i64,
        b"highResFrequency" => || 1_000_000_000_i64,
        b"attach0" => attach,
        b"detach" => detach,
    }
}

/// The counter is in this process's memory alone.
fn create<'s>(env: &mut Env<'s>, _: Unused, _name: Obj<'_>, _: i32, _: i32, value: i64) -> Result<Obj<'s>> {
    direct_buffer(env, Box::into_raw(Box::new(value)) as usize, 8)
}

/// Likewise.
fn create_bytes<'s>(
    env: &mut Env<'s>,
    _: Unused,
    _: Obj<'_>,
    _: i32,
    _: i32,
    value: Obj<'_>,
    length: i32,
) -> Result<Obj<'s>> {
    let mut bytes = value.raw(env).elements::<u8>().to_vec();
    bytes.resize(length.max(0) as usize, 0);
    direct_buffer(env, bytes.leak().as_mut_ptr() as usize, length.into())
}

static ATTACHED: parking_lot::Mutex<Vec<Mmap>> = parking_lot::Mutex::new(Vec::new());

pub fn attach<'s>(env: &mut Env<'s>, _: Unused, process: i32) -> Result<Obj<'s>> {
    let folders = fs::read_dir("/tmp").into_iter().flatten().flatten();
    let mut folders = folders.filter(|folder| folder.file_name().as_encoded_bytes().starts_with(b"hsperfdata_"));
    let file = folders.find_map(|folder| {
        Some(folder.path().join(process.to_string()))
            .filter(|path| path.is_file())
            .and_then(|path| File::open(path).ok())
    });
    let is_alive = fs::exists(format!("/proc/{process}")).unwrap_or(false);
    // SAFETY: only Java code reads it, which survives a file that is cut short.
    let Some(mapping) = file.filter(|_| is_alive).and_then(|file| unsafe { Mmap::map(&file) }.ok()) else {
        return Err(env.throw(Exception::IllegalArgument, format_args!("Could not map vmid {process} to counters")));
    };
    let (address, length) = (mapping.as_ptr() as usize, mapping.len() as i64);
    ATTACHED.lock().push(mapping);
    direct_buffer(env, address, length)
}

fn detach(env: &mut Env<'_>, _: Unused, buffer: Obj<'_>) {
    let address = crate::objects::direct_memory(buffer.raw(env)).map(|memory| memory.0);
    ATTACHED.lock().retain(|mapping| Some(mapping.as_ptr() as usize) != address);
}
