//! `jdk.internal.misc.Unsafe`. Its callers vouch for every address and offset, so each `unsafe` here rests on them.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicUsize, Ordering, fence};
use std::time::Duration;

use ijen_abi::ObjRef;
use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_abi::records::ShapeKind;
use ijen_runtime::memory::faults;
use ijen_runtime::{Class, Env, Exception, Field, Loader, Obj, Result, Thread, fatal, vm};

use super::binding::{Unused, natives, nothing};
use super::{loader, reflection, system};
use crate::{jdk, objects, threads};

type Base<'s> = Option<Obj<'s>>;

natives! {
    b"jdk/internal/misc/Unsafe" => {
        b"registerNatives" => nothing,
        b"getBoolean" | b"getBooleanVolatile" => get_boolean,
        b"getByte" | b"getByteVolatile" => get::<i8>,
        b"getChar" | b"getCharVolatile" => get::<u16>,
        b"getShort" | b"getShortVolatile" => get::<i16>,
        b"getInt" | b"getIntVolatile" => get::<i32>,
        b"getLong" | b"getLongVolatile" => get::<i64>,
        b"getFloat" | b"getFloatVolatile" => get::<f32>,
        b"getDouble" | b"getDoubleVolatile" => get::<f64>,
        b"getReference" | b"getReferenceVolatile" => get_reference,
        b"putBoolean" => put::<bool, false>,
        b"putByte" => put::<i8, false>,
        b"putChar" => put::<u16, false>,
        b"putShort" => put::<i16, false>,
        b"putInt" => put::<i32, false>,
        b"putLong" => put::<i64, false>,
        b"putFloat" => put::<f32, false>,
        b"putDouble" => put::<f64, false>,
        b"putReference" => put_reference::<false>,
        b"putBooleanVolatile" => put::<bool, true>,
        b"putByteVolatile" => put::<i8, true>,
        b"putCharVolatile" => put::<u16, true>,
        b"putShortVolatile" => put::<i16, true>,
        b"putIntVolatile" => put::<i32, true>,
        b"putLongVolatile" => put::<i64, true>,
        b"putFloatVolatile" => put::<f32, true>,
        b"putDoubleVolatile" => put::<f64, true>,
        b"putReferenceVolatile" => put_reference::<true>,
        b"compareAndExchangeInt" => exchange_int,
        b"compareAndExchangeLong" => exchange_long,
        b"compareAndExchangeReference" => exchange_reference,
        b"compareAndSetInt" => |env: &mut Env, this: Unused, base: Base, offset: i64, expected: i32, value: i32| {
            exchange_int(env, this, base, offset, expected, value) == expected
        },
        b"compareAndSetLong" => |env: &mut Env, this: Unused, base: Base, offset: i64, expected: i64, value: i64| {
            exchange_long(env, this, base, offset, expected, value) == expected
        },
        b"compareAndSetReference" => |env: &mut Env, this: Unused, base: Obj, offset: i64, expected: Base, value: Base| {
            let found = exchange_reference(env, this, base, offset, expected, value);
            reference(env, found) == reference(env, expected)
        },
        b"fullFence" => || fence(Ordering::SeqCst),
        b"allocateMemory0" => |env: &mut Env, this: Unused, bytes: i64| reallocate(env, this, 0, bytes),
        b"reallocateMemory0" => reallocate,
        b"freeMemory0" => free,
        b"setMemory0" => set_memory,
        b"copyMemory0" => copy_memory,
        b"copySwapMemory0" => copy_swapped,
        b"objectFieldOffset0" => |env: &mut Env, _: Unused, field: Obj| field_offset(env, field, false),
        b"staticFieldOffset0" => |env: &mut Env, _: Unused, field: Obj| field_offset(env, field, true),
        b"staticFieldBase0" => |env: &mut Env, _: Unused, field: Obj| field_of(env, field, true).map(Field::class),
        b"objectFieldOffset1" => named_field_offset,
        b"arrayBaseOffset0" => |env: &mut Env, _: Unused, class: &Class| component(env, class).map(|_| ARRAY_ELEMENTS as i32),
        b"arrayIndexScale0" => |env: &mut Env, _: Unused, class: &Class| component(env, class).map(|it| it.kind().size() as i32),
        b"shouldBeInitialized0" => |_: Unused, class: &Class| !class.is_initialized(),
        b"ensureClassInitialized0" => |env: &mut Env, _: Unused, class: &'static Class| class.initialize(env),
        b"allocateInstance" => allocate_instance,
        b"defineClass0" => define_class,
        b"throwException" => |env: &mut Env, _: Unused, exception: Obj| Err::<(), _>(env.throw_object(exception)),
        b"park" => park,
        b"unpark" => unpark,
        b"getLoadAverage0" => load_average,
    }
    b"jdk/internal/misc/ScopedMemoryAccess" => {
        b"registerNatives" => nothing,
        b"closeScope0" => wait_for_scoped_accesses,
    }
}

/// Good until the next safepoint.
#[inline]
fn address<T>(env: &Env<'_>, base: Base<'_>, offset: i64) -> *mut T {
    reference(env, base).address().wrapping_add(offset as usize) as *mut T
}

#[inline]
fn reference(env: &Env<'_>, object: Base<'_>) -> ObjRef {
    object.map_or(ObjRef::NULL, |object| object.raw(env).reference())
}

fn get<T>(env: &mut Env<'_>, _: Unused, base: Base<'_>, offset: i64) -> T {
    // SAFETY: see the module's comment.
    let value = unsafe { address::<T>(env, base, offset).read_unaligned() };
    fence(Ordering::Acquire);
    value
}

fn get_boolean(env: &mut Env<'_>, this: Unused, base: Base<'_>, offset: i64) -> bool {
    get::<u8>(env, this, base, offset) != 0
}

fn get_reference<'s>(env: &mut Env<'s>, this: Unused, base: Obj<'_>, offset: i64) -> Option<Obj<'s>> {
    let value = get(env, this, Some(base), offset);
    // SAFETY: see the module's comment.
    unsafe { env.adopt(value) }
}

fn put<T, const VOLATILE: bool>(env: &mut Env<'_>, _: Unused, base: Base<'_>, offset: i64, value: T) {
    fence(Ordering::Release);
    // SAFETY: see the module's comment.
    unsafe { address::<T>(env, base, offset).write_unaligned(value) };
    if VOLATILE {
        fence(Ordering::SeqCst);
    }
}

fn put_reference<const VOLATILE: bool>(env: &mut Env<'_>, _: Unused, base: Obj<'_>, offset: i64, value: Base<'_>) {
    // SAFETY: see the module's comment.
    unsafe { base.raw(env).write_reference(offset as usize, value.map(|value| value.raw(env))) };
    if VOLATILE {
        fence(Ordering::SeqCst);
    }
}

fn exchange_int(env: &mut Env<'_>, _: Unused, base: Base<'_>, offset: i64, expected: i32, value: i32) -> i32 {
    // SAFETY: see the module's comment.
    let cell = unsafe { AtomicI32::from_ptr(address(env, base, offset)) };
    cell.compare_exchange(expected, value, Ordering::SeqCst, Ordering::SeqCst).unwrap_or_else(|found| found)
}

fn exchange_long(env: &mut Env<'_>, _: Unused, base: Base<'_>, offset: i64, expected: i64, value: i64) -> i64 {
    // SAFETY: see the module's comment.
    let cell = unsafe { AtomicI64::from_ptr(address(env, base, offset)) };
    cell.compare_exchange(expected, value, Ordering::SeqCst, Ordering::SeqCst).unwrap_or_else(|found| found)
}

fn exchange_reference<'s>(
    env: &mut Env<'s>,
    _: Unused,
    base: Obj<'_>,
    offset: i64,
    expected: Base<'_>,
    value: Base<'_>,
) -> Option<Obj<'s>> {
    let (base, offset, expected, value) =
        (base.raw(env), offset as usize, reference(env, expected), reference(env, value));
    // SAFETY: see the module's comment.
    unsafe {
        let cell = AtomicU32::from_ptr(base.pointer(offset));
        let outcome = cell.compare_exchange(expected.0, value.0, Ordering::SeqCst, Ordering::SeqCst);
        env.adopt(ObjRef(outcome.inspect(|_| base.after_reference_stores(offset, 1)).unwrap_or_else(|found| found)))
    }
}

/// What `allocateMemory` has handed out, counted only under `-XX:MallocLimit`.
static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

fn size_of_block(address: i64) -> usize {
    // SAFETY: see the module's comment.
    unsafe { libc::malloc_usable_size(address as *mut _) }
}

fn reallocate(env: &mut Env<'_>, _: Unused, address: i64, bytes: i64) -> i64 {
    // SAFETY: see the module's comment.
    let mut resize = || unsafe {
        env.allocate_outside(bytes as usize, || libc::realloc(address as *mut _, bytes as usize) as usize) as i64
    };
    let Some(limit) = jdk().launch.malloc_limit else { return resize() };
    let old = size_of_block(address);
    if ALLOCATED.load(Ordering::Relaxed).saturating_sub(old).saturating_add(bytes as usize) >= limit.bytes {
        if limit.is_fatal {
            fatal(format_args!("allocating {bytes} bytes would reach the {} of -XX:MallocLimit", limit.bytes));
        }
        return 0;
    }
    let block = resize();
    if block != 0 {
        ALLOCATED.fetch_add(size_of_block(block).wrapping_sub(old), Ordering::Relaxed);
    }
    block
}

fn free(_: Unused, address: i64) {
    if jdk().launch.malloc_limit.is_some() {
        // The block may have come from native code.
        let rest = |total: usize| Some(total.saturating_sub(size_of_block(address)));
        let _ = ALLOCATED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, rest);
    }
    // SAFETY: see the module's comment.
    unsafe { libc::free(address as *mut _) }
}

fn set_memory(env: &mut Env<'_>, _: Unused, base: Base<'_>, offset: i64, bytes: i64, value: i8) -> Result<()> {
    let start = address::<u8>(env, base, offset);
    // SAFETY: see the module's comment.
    unsafe { faults::attempt(|| start.write_bytes(value as u8, bytes as usize)) }
        .ok_or_else(|| env.throw_memory_fault())
}

fn copy_memory(
    env: &mut Env<'_>,
    _: Unused,
    from: Base<'_>,
    from_offset: i64,
    to: Base<'_>,
    to_offset: i64,
    bytes: i64,
) -> Result<()> {
    let (from, to) = (address::<u8>(env, from, from_offset), address::<u8>(env, to, to_offset));
    // SAFETY: see the module's comment.
    unsafe { faults::attempt(|| to.copy_from(from, bytes as usize)) }.ok_or_else(|| env.throw_memory_fault())
}

#[allow(clippy::too_many_arguments)]
fn copy_swapped(
    env: &mut Env<'_>,
    this: Unused,
    from: Base<'_>,
    from_offset: i64,
    to: Base<'_>,
    to_offset: i64,
    bytes: i64,
    element_size: i64,
) -> Result<()> {
    copy_memory(env, this, from, from_offset, to, to_offset, bytes)?;
    let start = address::<u8>(env, to, to_offset);
    // SAFETY: see the module's comment.
    unsafe { faults::attempt(|| swap_bytes(std::slice::from_raw_parts_mut(start, bytes as usize), element_size)) }
        .ok_or_else(|| env.throw_memory_fault())
}

fn swap_bytes(copy: &mut [u8], element_size: i64) {
    match element_size {
        2 => copy.as_chunks_mut::<2>().0.iter_mut().for_each(|element| element.reverse()),
        4 => copy.as_chunks_mut::<4>().0.iter_mut().for_each(|element| element.reverse()),
        _ => copy.as_chunks_mut::<8>().0.iter_mut().for_each(|element| element.reverse()),
    }
}

fn field_of(env: &mut Env<'_>, object: Obj<'_>, is_static: bool) -> Result<Field> {
    let field = reflection::field_of(object.raw(env));
    if field.access().is_static() == is_static { Ok(field) } else { Err(env.throw_plain(Exception::IllegalArgument)) }
}

fn field_offset(env: &mut Env<'_>, field: Obj<'_>, is_static: bool) -> Result<i64> {
    field_of(env, field, is_static).map(|field| field.offset().into())
}

fn named_field_offset(env: &mut Env<'_>, _: Unused, class: &'static Class, name: Obj<'_>) -> Result<i64> {
    let name = objects::mutf8_of(env, name);
    let field = class.fields().find(|field| field.name() == name);
    field.map(|field| field.offset().into()).ok_or_else(|| env.throw_plain(Exception::Internal))
}

fn component(env: &mut Env<'_>, class: &Class) -> Result<&'static Class> {
    class
        .component()
        .ok_or_else(|| env.throw(Exception::IllegalArgument, format_args!("{class} is not an array class")))
}

fn allocate_instance<'s>(env: &mut Env<'s>, _: Unused, class: &'static Class) -> Result<Obj<'s>> {
    if class.shape().kind == ShapeKind::Mirror {
        return Err(env.throw(Exception::ReflectiveIllegalAccess, class));
    }
    reflection::instantiate(env, class)
}

#[allow(clippy::too_many_arguments)]
fn define_class(
    env: &mut Env<'_>,
    _: Unused,
    name: Option<Obj<'_>>,
    bytes: Obj<'_>,
    start: i32,
    length: i32,
    loader: &'static Loader,
    domain: Option<Obj<'_>>,
) -> Result<&'static Class> {
    loader::define_from_array(env, loader, name, bytes, start, length, domain)
}

fn park(env: &mut Env<'_>, _: Unused, is_absolute: bool, time: i64) {
    let amount = time.max(0) as u64;
    env.park(match (is_absolute, time) {
        (false, 0) => None,
        (false, _) => Some(Duration::from_nanos(amount)),
        (true, _) => Some(Duration::from_millis(amount).saturating_sub(system::since_epoch())),
    });
}

fn unpark(env: &mut Env<'_>, _: Unused, thread: Option<Obj<'_>>) {
    let thread = thread.map(|thread| thread.raw(env)).filter(|thread| threads::THREAD.is_supertype_of(thread.class()));
    thread.and_then(threads::vm_thread).into_iter().for_each(Thread::unpark);
}

fn load_average(env: &mut Env<'_>, _: Unused, averages: Obj<'_>, count: i32) -> i32 {
    let mut values = [0.0; 3];
    // SAFETY: there is room for three.
    let count = unsafe { libc::getloadavg(values.as_mut_ptr(), count.min(3)) };
    averages.raw(env).set_elements(0, &values[..count.max(0) as usize]);
    count
}

/// A shared arena has been marked closed. Its memory may go once each thread has been seen outside the methods that
/// check an arena and then use it.
pub fn wait_for_scoped_accesses(env: &mut Env<'_>) {
    const SCOPED: &[u8] = b"Ljdk/internal/misc/ScopedMemoryAccess$Scoped;";
    const DEEPEST_ACCESS: usize = 10;
    let mut unseen = env.threads();
    while !unseen.is_empty() {
        env.stop_the_world(|env, world| {
            vm().executor.discard_hoisted_reads(env, world, &|method| method.has_jdk_annotation(SCOPED));
            unseen.retain(|&thread| {
                let mut depth = 0;
                let is_accessing = world.frames(thread).for_each_activation(|activation| {
                    depth += 1;
                    match activation.method.has_jdk_annotation(SCOPED) {
                        false if depth < DEEPEST_ACCESS => ControlFlow::Continue(()),
                        is_scoped => ControlFlow::Break(is_scoped),
                    }
                });
                is_accessing == Some(true)
            });
        });
        env.blocked(std::thread::yield_now);
    }
}
