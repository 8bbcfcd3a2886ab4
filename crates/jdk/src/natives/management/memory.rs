//! Memory pools and their managers.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ijen_abi::address::{CODE, METADATA};
use ijen_heap::Usage;
use ijen_runtime::execution::code::Code;
use ijen_runtime::memory::metadata;
use ijen_runtime::{Env, Global, KnownClass, KnownMethod, Obj, Result, Value, vm};

use crate::natives::binding::{Unused, natives};
use crate::objects;

static POOL_BEAN: KnownClass = KnownClass::new("java/lang/management/MemoryPoolMXBean");
static MANAGER_BEAN: KnownClass = KnownClass::new("java/lang/management/MemoryManagerMXBean");

natives! {
    b"sun/management/MemoryImpl" => {
        b"getMemoryPools0" => all_pools,
        b"getMemoryManagers0" => all_managers,
        b"getMemoryUsage0" => total_usage,
        b"setVerboseGC" => |_: Unused, is_on: bool| vm().collections.lock().is_logged = Some(is_on),
    }
    b"sun/management/MemoryManagerImpl" => {
        b"getMemoryPools0" => pools_of,
    }
    b"sun/management/MemoryPoolImpl" => {
        b"getMemoryManagers0" => managers_of,
        b"getUsage0" => usage_of,
        b"getPeakUsage0" => peak_usage_of,
        b"resetPeakUsage0" => |env: &mut Env, bean: Obj| Area::of(env, bean).peak.store(0, Ordering::Relaxed),
        b"getCollectionUsage0" => collection_usage_of,
    }
    b"sun/management/GarbageCollectorImpl" => {
        b"getCollectionCount" => || vm().heap.collections() as i64,
        b"getCollectionTime" => || vm().collections.lock().time.as_millis() as i64,
    }
}

/// A pool with its one manager.
pub struct Area {
    pool_name: &'static str,
    pub manager_name: &'static str,
    measure: fn() -> Usage,
    /// The most that has been seen in use.
    peak: AtomicUsize,
    pool: OnceLock<Global>,
    manager: OnceLock<Global>,
}

/// The heap comes first.
pub static AREAS: [Area; 3] = [
    Area::new("Heap", "Ijen Generational", || vm().heap.usage()),
    Area::new("Metaspace", "Metaspace Manager", || exactly(metadata::used(), METADATA.len())),
    Area::new("CodeCache", "CodeCacheManager", || exactly(Code::space_used(), CODE.len())),
];

fn exactly(used: usize, max: usize) -> Usage {
    Usage { used, committed: used, max }
}

/// The bean in `cell`, which is made on first use.
fn bean<'s>(
    env: &mut Env<'s>,
    cell: &OnceLock<Global>,
    make: impl FnOnce(&mut Env<'s>) -> Result<Obj<'s>>,
) -> Result<Obj<'s>> {
    if cell.get().is_none() {
        let bean = make(env)?;
        cell.get_or_init(|| vm().globals.insert(bean.raw(env)));
    }
    env.non_null(cell.get().and_then(|bean| bean.get(env)))
}

impl Area {
    const fn new(pool_name: &'static str, manager_name: &'static str, measure: fn() -> Usage) -> Self {
        Self {
            pool_name,
            manager_name,
            measure,
            peak: AtomicUsize::new(0),
            pool: OnceLock::new(),
            manager: OnceLock::new(),
        }
    }

    pub fn of(env: &Env<'_>, bean: Obj<'_>) -> &'static Self {
        let is_bean = |cell: &OnceLock<Global>| cell.get().and_then(|it| it.raw(env)) == Some(bean.raw(env));
        AREAS.iter().find(|area| is_bean(&area.pool) || is_bean(&area.manager)).expect("only the VM makes these beans")
    }

    pub fn position(&self) -> usize {
        AREAS.iter().take_while(|&area| !std::ptr::eq(area, self)).count()
    }

    pub fn is_heap(&self) -> bool {
        std::ptr::eq(self, &AREAS[0])
    }

    pub fn usage(&self) -> Usage {
        let usage = (self.measure)();
        let collected = if self.is_heap() { vm().collections.lock().most_used } else { 0 };
        self.peak.fetch_max(usage.used.max(collected), Ordering::Relaxed);
        usage
    }

    fn pool<'s>(&self, env: &mut Env<'s>) -> Result<Obj<'s>> {
        static NEW: KnownMethod =
            KnownMethod::new("sun/management/MemoryPoolImpl", "<init>", "(Ljava/lang/String;ZJJ)V");
        // Zero is a threshold that is off, and -1 one that cannot be set.
        let after_collections = Value::Long(if self.is_heap() { 0 } else { -1 });
        bean(env, &self.pool, |env| {
            let name = env.new_string(self.pool_name)?;
            NEW.construct(env, &[name.into(), self.is_heap().into(), Value::Long(0), after_collections])
        })
    }

    pub fn manager<'s>(&self, env: &mut Env<'s>) -> Result<Obj<'s>> {
        const EXTENDED: &str = "com/sun/management/internal/GarbageCollectorExtImpl";
        bean(env, &self.manager, |env| {
            let class = match self.is_heap() {
                true if vm().boot_loader.load(env, EXTENDED.as_bytes())?.is_some() => EXTENDED,
                true => "sun/management/GarbageCollectorImpl",
                false => "sun/management/MemoryManagerImpl",
            };
            let name = env.new_string(self.manager_name)?;
            KnownMethod::new(class, "<init>", "(Ljava/lang/String;)V").construct(env, &[name.into()])
        })
    }
}

fn all_pools<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    objects::array(env, &POOL_BEAN, &AREAS, |env, area| area.pool(env))
}

fn all_managers<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    objects::array(env, &MANAGER_BEAN, &AREAS, |env, area| area.manager(env))
}

fn pools_of<'s>(env: &mut Env<'s>, manager: Obj<'_>) -> Result<Obj<'s>> {
    objects::array(env, &POOL_BEAN, [Area::of(env, manager)], |env, area| area.pool(env))
}

fn managers_of<'s>(env: &mut Env<'s>, pool: Obj<'_>) -> Result<Obj<'s>> {
    objects::array(env, &MANAGER_BEAN, [Area::of(env, pool)], |env, area| area.manager(env))
}

pub fn new_usage<'s>(env: &mut Env<'s>, Usage { used, committed, max }: Usage) -> Result<Obj<'s>> {
    static NEW: KnownMethod = KnownMethod::new("java/lang/management/MemoryUsage", "<init>", "(JJJJ)V");
    let committed = committed.max(used);
    NEW.construct(env, &[0, used, committed, max.max(committed)].map(|bytes| Value::Long(bytes as i64)))
}

fn total_usage<'s>(env: &mut Env<'s>, _: Unused, of_heap: bool) -> Result<Obj<'s>> {
    let add =
        |a: Usage, b: Usage| Usage { used: a.used + b.used, committed: a.committed + b.committed, max: a.max + b.max };
    new_usage(env, AREAS.iter().filter(|area| area.is_heap() == of_heap).map(Area::usage).fold(exactly(0, 0), add))
}

fn usage_of<'s>(env: &mut Env<'s>, pool: Obj<'_>) -> Result<Obj<'s>> {
    new_usage(env, Area::of(env, pool).usage())
}

fn peak_usage_of<'s>(env: &mut Env<'s>, pool: Obj<'_>) -> Result<Obj<'s>> {
    let area = Area::of(env, pool);
    let usage = area.usage();
    new_usage(env, Usage { used: area.peak.load(Ordering::Relaxed), ..usage })
}

fn collection_usage_of<'s>(env: &mut Env<'s>, pool: Obj<'_>) -> Result<Option<Obj<'s>>> {
    let (area, used) = (Area::of(env, pool), vm().collections.lock().survived);
    area.is_heap().then(|| new_usage(env, Usage { used, ..area.usage() })).transpose()
}
