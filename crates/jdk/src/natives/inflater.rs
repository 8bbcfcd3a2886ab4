//! `java.util.zip.Inflater`. Every class in a JAR file passes through it, and zlib-rs is twice as fast as the JDK's zlib.

use std::ffi::{CStr, c_int};

use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_runtime::{Env, Exception, KnownClass, KnownField, Obj, Result, Thrown};
use libz_rs_sys::{self as zlib, z_stream};

use super::binding::{natives, nothing};

const NAME: &str = "java/util/zip/Inflater";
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
        b"getAdler" => |stream: i64| unsafe { (*(stream as *const z_stream)).adler as i32 },
        // SAFETY: as above.
        b"reset" => |stream: i64| _ = unsafe { zlib::inflateReset(stream as *mut z_stream) },
        // SAFETY: as above, and it came from a box.
        b"end" => |stream: i64| _ = unsafe { zlib::inflateEnd(&raw mut *Box::from_raw(stream as *mut z_stream)) },
    }
}

/// A start and a length, good until the next safepoint.
type Bytes = (*mut u8, i32);

/// The library has checked the range.
fn in_array(env: &Env<'_>, array: Obj<'_>, start: i32, length: i32) -> Bytes {
    (array.raw(env).pointer(ARRAY_ELEMENTS as usize + start as usize), length)
}

fn open(env: &mut Env<'_>, is_raw: bool) -> Result<i64> {
    let mut stream = Box::new(z_stream::default());
    let bits = if is_raw { -WINDOW_BITS } else { WINDOW_BITS };
    // SAFETY: the stream is fresh.
    match unsafe { zlib::inflateInit2_(&raw mut *stream, bits, zlib::zlibVersion(), size_of::<z_stream>() as c_int) } {
        zlib::Z_OK => Ok(Box::into_raw(stream) as i64),
        _ => Err(env.throw_plain(Exception::OutOfMemory)),
    }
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
    let stream = unsafe { &mut *(stream as *mut z_stream) };
    // SAFETY: no safepoint has come since the bytes were located.
    match unsafe { zlib::inflateSetDictionary(stream, start, length as u32) } {
        zlib::Z_OK => Ok(()),
        _ => Err(throw_with_message(env, Exception::IllegalArgument.class(), stream)),
    }
}

/// Returns the bytes read and written, in 31 bits each, then whether the end has come and a dictionary is needed.
fn inflate(env: &mut Env<'_>, inflater: Obj<'_>, stream: i64, input: Bytes, output: Bytes) -> Result<i64> {
    static READ: KnownField<i32> = KnownField::new(NAME, "inputConsumed");
    static WRITTEN: KnownField<i32> = KnownField::new(NAME, "outputConsumed");
    static BAD_DATA: KnownClass = KnownClass::new("java/util/zip/DataFormatException");
    // SAFETY: the library passes a stream that is open, and holds its lock.
    let stream = unsafe { &mut *(stream as *mut z_stream) };
    (stream.next_in, stream.avail_in) = (input.0, input.1 as u32);
    (stream.next_out, stream.avail_out) = (output.0, output.1 as u32);
    // SAFETY: no safepoint has come since the bytes were located.
    let status = unsafe { zlib::inflate(stream, zlib::Z_SYNC_FLUSH) };
    let (read, written) = (input.1 - stream.avail_in as i32, output.1 - stream.avail_out as i32);
    let progress = i64::from(read) | i64::from(written) << 31;
    match status {
        zlib::Z_OK | zlib::Z_BUF_ERROR => Ok(progress),
        zlib::Z_STREAM_END => Ok(progress | 1 << 62),
        zlib::Z_NEED_DICT => Ok(progress | 1 << 63),
        zlib::Z_DATA_ERROR => {
            READ.set(env, inflater, read);
            WRITTEN.set(env, inflater, written);
            Err(throw_with_message(env, &BAD_DATA, stream))
        }
        _ => Err(throw_with_message(env, Exception::Internal.class(), stream)),
    }
}
