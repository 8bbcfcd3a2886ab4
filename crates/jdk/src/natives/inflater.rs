//! `java.util.zip.Inflater`. Every class in a JAR file passes through it, and zlib-rs is twice as fast as the JDK's zlib.
//!
//! A class file that was inflated from one piece of input and then defined is kept in the cache, by the hash of its deflated bytes.

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_cache::hash;
use ijen_runtime::execution::{Deflated, Outcome};
use ijen_runtime::{Env, Exception, KnownClass, KnownField, Obj, Result, Thrown, vm};
use libz_rs_sys::{self as zlib, z_stream};
use parking_lot::Mutex;

use super::binding::{natives, nothing};

const NAME: &str = "java/util/zip/Inflater";
const FINISHED: i64 = 1 << 62;
/// The most that `ZipFile` passes at once.
const MAX_CACHED_INPUT: usize = 64 << 10;
const MAX_SPARE: usize = 8;
const WINDOW_BITS: c_int = 15;

natives! {
    b"java/util/zip/Inflater" => {
        b"initIDs" => nothing,
        b"init" => open,
        b"setDictionary" => |env: &mut Env, stream: i64, array: Obj, start: i32, length: i32| {
            set_dictionary(env, stream, in_array(env, array, start, length))
        },
        b"setDictionaryBuffer" => |env: &mut Env, stream: i64, address: i64, length: i32| {
            set_dictionary(env, stream, (address as *mut u8, length))
        },
        b"inflateBytesBytes" => |env: &mut Env, this: Obj, stream: i64, from: Obj, i: i32, m: i32, to: Obj, j: i32, n: i32| {
            inflate(env, this, stream, in_array(env, from, i, m), in_array(env, to, j, n))
        },
        b"inflateBytesBuffer" => |env: &mut Env, this: Obj, stream: i64, from: Obj, i: i32, m: i32, to: i64, n: i32| {
            inflate(env, this, stream, in_array(env, from, i, m), (to as *mut u8, n))
        },
        b"inflateBufferBytes" => |env: &mut Env, this: Obj, stream: i64, from: i64, m: i32, to: Obj, j: i32, n: i32| {
            inflate(env, this, stream, (from as *mut u8, m), in_array(env, to, j, n))
        },
        b"inflateBufferBuffer" => |env: &mut Env, this: Obj, stream: i64, from: i64, m: i32, to: i64, n: i32| {
            inflate(env, this, stream, (from as *mut u8, m), (to as *mut u8, n))
        },
        // SAFETY: here and below, the library passes a stream that is open, and holds its lock.
        b"getAdler" => |stream: i64| unsafe { Stream::at(stream) }.adler(),
        // SAFETY: as above.
        b"reset" => |stream: i64| unsafe { Stream::at(stream) }.rest(Progress::Fresh),
        // SAFETY: as above, and it came from a box.
        b"end" => |stream: i64| drop(unsafe { Box::from_raw(stream as *mut Stream) }),
    }
}

enum Progress {
    Fresh,
    InZlib,
    /// In zlib, with a class file so far, and all from the first input.
    Watched {
        input: Deflated,
        output: Vec<u8>,
    },
    /// The record, and how far it has been handed out. The input counts as read at the end.
    FromCache {
        record: Vec<u8>,
        position: usize,
        origin: Deflated,
    },
    Finished {
        adler: i32,
    },
}

/// A stream of zlib's with its state, which takes 46 KiB.
struct Zlib(z_stream);

// SAFETY: the state belongs to the stream, and to no thread.
unsafe impl Send for Zlib {}

impl Drop for Zlib {
    fn drop(&mut self) {
        // SAFETY: zlib refuses a stream without a state.
        unsafe { zlib::inflateEnd(&raw mut self.0) };
    }
}

/// Those that no stream is using. Boxed, since zlib expects a stream to stay where it is.
#[allow(clippy::vec_box)]
static SPARE: Mutex<Vec<Box<Zlib>>> = Mutex::new(Vec::new());

struct Stream {
    /// Only while there is something to inflate: each open JAR file keeps an `Inflater` for later.
    zlib: Option<Box<Zlib>>,
    is_raw: bool,
    progress: Progress,
}

impl Stream {
    /// # Safety
    /// `address` must be from [`open`], and the stream not otherwise in use.
    unsafe fn at<'a>(address: i64) -> &'a mut Self {
        // SAFETY: the caller's promise.
        unsafe { &mut *(address as *mut Self) }
    }

    fn use_zlib(&mut self, env: &mut Env<'_>) -> Result<&mut z_stream> {
        if self.zlib.is_none() {
            let (bits, size) = (if self.is_raw { -WINDOW_BITS } else { WINDOW_BITS }, size_of::<z_stream>() as c_int);
            let spare = SPARE.lock().pop();
            let mut taken = spare.unwrap_or_else(|| Box::new(Zlib(z_stream::default())));
            // SAFETY: a stream is initialised only if it has no state.
            let status = unsafe {
                match taken.0.state.is_null() {
                    true => zlib::inflateInit2_(&raw mut taken.0, bits, zlib::zlibVersion(), size),
                    false => zlib::inflateReset2(&raw mut taken.0, bits),
                }
            };
            self.zlib = (status == zlib::Z_OK).then_some(taken);
        }
        self.zlib.as_mut().map(|zlib| &mut zlib.0).ok_or_else(|| env.throw_plain(Exception::OutOfMemory))
    }

    fn adler(&self) -> i32 {
        match (&self.progress, &self.zlib) {
            (&Progress::Finished { adler }, _) => adler,
            (_, Some(zlib)) if !self.is_raw => zlib.0.adler as i32,
            _ => (!self.is_raw).into(),
        }
    }

    /// Gives up its state.
    fn rest(&mut self, progress: Progress) {
        self.progress = progress;
        if let Some(zlib) = self.zlib.take() {
            let mut spare = SPARE.lock();
            (spare.len() < MAX_SPARE).then(|| spare.push(zlib));
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.rest(Progress::Fresh);
    }
}

thread_local! {
    /// The last class file that this thread has inflated: its hash, and what it came from.
    static LATEST: Cell<Option<(u64, Deflated)>> = const { Cell::new(None) };
}

/// To be called just before `bytes` are defined, which may inflate other classes.
pub fn origin_of(bytes: &[u8]) -> Option<Deflated> {
    LATEST.take().filter(|latest| latest.0 == hash(bytes)).map(|latest| latest.1)
}

/// A start and a length, good until the next safepoint.
type Bytes = (*mut u8, i32);

/// The library has checked the range.
fn in_array(env: &Env<'_>, array: Obj<'_>, start: i32, length: i32) -> Bytes {
    (array.raw(env).pointer(ARRAY_ELEMENTS as usize + start as usize), length)
}

fn open(is_raw: bool) -> i64 {
    Box::into_raw(Box::new(Stream { zlib: None, is_raw, progress: Progress::Fresh })) as i64
}

fn throw_with_message(env: &mut Env<'_>, class: &KnownClass, stream: &z_stream) -> Thrown {
    // SAFETY: a stream's message is null or a C string.
    let message = (!stream.msg.is_null()).then(|| unsafe { CStr::from_ptr(stream.msg) }.to_string_lossy());
    env.throw_made(|env| {
        let (class, message) = (class.load(env)?, message.map(|message| env.new_string(&*message)).transpose()?);
        env.new_exception(class, message, None)
    })
}

fn set_dictionary(env: &mut Env<'_>, stream: i64, (start, length): Bytes) -> Result<()> {
    // SAFETY: the library passes a stream that is open, and holds its lock.
    let stream = unsafe { Stream::at(stream) };
    if !matches!(stream.progress, Progress::FromCache { .. } | Progress::Finished { .. }) {
        stream.progress = Progress::InZlib;
    }
    let stream = stream.use_zlib(env)?;
    // SAFETY: no safepoint has come since the bytes were located.
    match unsafe { zlib::inflateSetDictionary(stream, start, length as u32) } {
        zlib::Z_OK => Ok(()),
        _ => Err(throw_with_message(env, Exception::IllegalArgument.class(), stream)),
    }
}

fn counts(read: usize, written: usize) -> i64 {
    (read | written << 31) as i64
}

/// Returns the bytes read and written, in 31 bits each, then whether the end has come and a dictionary is needed.
fn inflate(env: &mut Env<'_>, inflater: Obj<'_>, stream: i64, input: Bytes, output: Bytes) -> Result<i64> {
    // SAFETY: the library passes a stream that is open, and holds its lock.
    let stream = unsafe { Stream::at(stream) };
    if let Progress::Fresh = stream.progress {
        if input.1 == 0 {
            return Ok(0);
        }
        // SAFETY: here and below, no safepoint has come since the bytes were located.
        stream.progress = begin(stream.is_raw, unsafe { std::slice::from_raw_parts(input.0, input.1 as usize) });
    }
    if let Progress::FromCache { record, position, origin } = &mut stream.progress {
        let count = (record.len() - *position).min(output.1 as usize);
        // SAFETY: as above, and they fit.
        unsafe { output.0.copy_from_nonoverlapping(record[*position..].as_ptr(), count) };
        *position += count;
        if *position < record.len() {
            return Ok(counts(0, count));
        }
        LATEST.set(Some((hash(&record[size_of::<u32>()..]), *origin)));
        return Ok(counts(if count > 0 { origin.length.min(input.1 as u32) as usize } else { 0 }, count) | FINISHED);
    }
    if let Progress::Finished { .. } = stream.progress {
        return Ok(FINISHED);
    }
    let zlib = stream.use_zlib(env)?;
    let (read_before, outcome) = (zlib.total_in, run_zlib(env, inflater, zlib, input, output)?);
    let (read, written) = (zlib.total_in as u32, output.1 as usize - zlib.avail_out as usize);
    if let Progress::Watched { input: first, output: class } = &mut stream.progress {
        // SAFETY: as above.
        class.extend(unsafe { std::slice::from_raw_parts(output.0, written) });
        let is_class = class.iter().zip([0xCA, 0xFE, 0xBA, 0xBE]).all(|(&byte, magic)| byte == magic);
        let is_promising = is_class && read_before + input.1 as u64 == first.length.into();
        if is_promising && outcome & FINISHED != 0 {
            LATEST.set(Some((hash(class), Deflated { length: read, ..*first })));
        }
        if !is_promising {
            stream.progress = Progress::InZlib;
        }
    }
    if outcome & FINISHED != 0 {
        stream.rest(Progress::Finished { adler: stream.adler() });
    }
    Ok(outcome)
}

fn begin(is_raw: bool, input: &[u8]) -> Progress {
    if !is_raw || input.len() > MAX_CACHED_INPUT {
        return Progress::InZlib;
    }
    let key = hash(input);
    let record = vm().executor.recall_outcome(Outcome::Inflating(key));
    match record.and_then(|record| Some((u32::from_le_bytes(*record.first_chunk()?), record))) {
        Some((length, record)) => {
            Progress::FromCache { record, position: size_of::<u32>(), origin: Deflated { key, length } }
        }
        None => Progress::Watched { input: Deflated { key, length: input.len() as u32 }, output: Vec::new() },
    }
}

fn run_zlib(env: &mut Env<'_>, inflater: Obj<'_>, stream: &mut z_stream, input: Bytes, output: Bytes) -> Result<i64> {
    static READ: KnownField<i32> = KnownField::new(NAME, "inputConsumed");
    static WRITTEN: KnownField<i32> = KnownField::new(NAME, "outputConsumed");
    static BAD_DATA: KnownClass = KnownClass::new("java/util/zip/DataFormatException");
    (stream.next_in, stream.avail_in) = (input.0, input.1 as u32);
    (stream.next_out, stream.avail_out) = (output.0, output.1 as u32);
    // SAFETY: no safepoint has come since the bytes were located.
    let status = unsafe { zlib::inflate(stream, zlib::Z_SYNC_FLUSH) };
    let (read, written) = (input.1 - stream.avail_in as i32, output.1 - stream.avail_out as i32);
    let progress = counts(read as usize, written as usize);
    match status {
        zlib::Z_OK | zlib::Z_BUF_ERROR => Ok(progress),
        zlib::Z_STREAM_END => Ok(progress | FINISHED),
        zlib::Z_NEED_DICT => Ok(progress | 1 << 63),
        zlib::Z_DATA_ERROR => {
            READ.set(env, inflater, read);
            WRITTEN.set(env, inflater, written);
            Err(throw_with_message(env, &BAD_DATA, stream))
        }
        _ => Err(throw_with_message(env, Exception::Internal.class(), stream)),
    }
}
