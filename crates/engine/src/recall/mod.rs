//! What a program's earlier runs have left in the cache: profiles, optimised code, and the checks that classes passed.

mod saving;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hashbrown::{HashMap, HashSet};
use ijen_cache::{Cache, Entry, Name, Pack, hash_with};
use ijen_runtime::classes::ClassKey;
use ijen_runtime::execution::{Deflated, Outcome};
use ijen_runtime::memory::account::{self, Account};
use ijen_runtime::{Class, ClassState, Env, Method, Tiers, Verification, vm};
use parking_lot::{Mutex, RwLock};
pub use saving::{finish, save_if_due};

use crate::optimizing::{self, Refusal, Task};
use crate::profile::StoredProfile;
use crate::{leaves, tiering};

/// Code that has been refused this often is as good as absent.
const MAX_ATTEMPTS: u32 = 12;

/// A record's group is its class's key. Its item is its method's position, then one of these or a loop's bci plus 2.
const PROFILE: u32 = 0;
const ENTRY: u32 = 1;

/// A record's tag is its age in runs, and for a profile this flag: baseline code did too little to pay for itself.
const BARELY_WARM: u32 = 1 << 31;

/// A program that keeps making new classes must not fill its memory with their records.
const MAX_UNSAVED_OUTCOMES: usize = 100_000;

type Address = (u64, u32);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Refused(u32),
    /// Installed, or being installed, or given up.
    Settled,
}

struct Store {
    cache: Cache,
    name: Name,
    opened: Instant,
    pack: RwLock<Pack>,
    uses: Mutex<HashMap<Address, Use>>,
    /// The code that has come or gone since the pack was written.
    news: Mutex<HashMap<Address, Option<Vec<u8>>>>,
    outcomes: Mutex<HashMap<Address, Vec<u8>>>,
    /// The classes that came from deflated bytes, by key.
    origins: Mutex<HashMap<ClassKey, Deflated>>,
}

static STORE: OnceLock<Store> = OnceLock::new();

fn address(method: &Method, kind: u32) -> Option<Address> {
    let key = method.class().key();
    (key.is_lasting() && kind <= 0xFFFF).then_some((key.0, u32::from(method.position()) << 16 | kind))
}

fn code_address(task: Task) -> Option<Address> {
    address(task.method, task.osr_bci.map_or(ENTRY, |bci| bci + 2))
}

fn groups_of(class: &Class) -> impl Iterator<Item = u64> {
    [class.key().0].into_iter().chain(class.content_hash())
}

impl Store {
    fn has(&self, (group, item): Address) -> bool {
        self.pack.read().find(group, item).is_some()
    }

    fn read(&self, (group, item): Address) -> Option<Vec<u8>> {
        let pack = self.pack.read();
        pack.read(pack.find(group, item)?)
    }
}

pub fn open(env: &Env<'_>, cache: Cache, program: u64) {
    let options = &vm().options;
    // Code that was made or checked under other rules must not mix with the rest.
    let is_ordinary = options.tiers == Tiers::Optimizing
        && !options.compile_at_once
        && !options.disable_finalization
        && !options.disable_leaves
        && options.compile_commands.is_empty()
        && options.verification != Verification::None;
    if !is_ordinary {
        return;
    }
    let processor = format!("{:?}", (optimizing::features(), leaves::has_cipher_instructions()));
    let name = Name("code", hash_with(processor.as_bytes(), program));
    let pack = RwLock::new(Pack::open(&cache, name));
    let store = STORE.get_or_init(|| Store {
        cache,
        name,
        opened: Instant::now(),
        pack,
        uses: Mutex::default(),
        news: Mutex::default(),
        outcomes: Mutex::default(),
        origins: Mutex::default(),
    });
    for group in store.pack.read().entries().chunk_by(|a, b| a.group == b.group) {
        let class = Class::with_key(env, ClassKey(group[0].group)).filter(|class| class.state() != ClassState::Loaded);
        class.inspect(|class| set_countdowns(class, group));
    }
}

pub fn is_open() -> bool {
    STORE.get().is_some()
}

/// Whether there is code to save.
pub fn has_news() -> bool {
    STORE.get().is_some_and(|store| !store.news.lock().is_empty())
}

pub fn claim_memory(account: &mut Account) {
    let Some(store) = STORE.get() else { return };
    account.claim(account::Use::Cache, store.pack.read().entries());
    store.news.lock().values().flatten().for_each(|record| account.claim(account::Use::Cache, &record[..]));
    store.outcomes.lock().values().for_each(|record| account.claim(account::Use::Cache, &record[..]));
}

pub fn prepare(class: &'static Class) {
    STORE.get().inspect(|store| set_countdowns(class, store.pack.read().group(class.key().0)));
}

/// Makes the methods that were hot before come to the engine's notice at once, and those that were barely warm later.
fn set_countdowns(class: &Class, records: &[Entry]) {
    for of_method in records.chunk_by(|a, b| a.item >> 16 == b.item >> 16) {
        let countdown = |entry: &Entry| match entry.item & 0xFFFF {
            ENTRY => 0,
            PROFILE if entry.tag & BARELY_WARM != 0 => tiering::BASELINE_RELUCTANTLY_AFTER,
            _ => tiering::BASELINE_AGAIN_AFTER,
        };
        let method = &class.methods()[of_method[0].item as usize >> 16];
        of_method.iter().map(countdown).min().inspect(|&least| method.countdown().store(least, Relaxed));
    }
}

pub fn profile_of(method: &Method) -> Option<StoredProfile> {
    borsh::from_slice(&STORE.get()?.read(address(method, PROFILE)?)?).ok()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recalled {
    Installed,
    /// There is code that cannot be used yet, and has been refused so many times.
    Later(u32),
    Nothing,
}

/// Installs the code that an earlier run compiled, if there is any.
pub fn code_for(env: &mut Env<'_>, task: Task) -> Recalled {
    let Some((store, address)) = STORE.get().zip(code_address(task)) else { return Recalled::Nothing };
    if !store.has(address) {
        return Recalled::Nothing;
    }
    let Use::Refused(refusals) = store.uses.lock().insert(address, Use::Settled).unwrap_or(Use::Refused(0)) else {
        return Recalled::Nothing;
    };
    match store.read(address).map_or(Err(Refusal::Stale), |record| optimizing::restore(env, task, &record)) {
        Ok(()) => Recalled::Installed,
        Err(Refusal::NotYet) if refusals < MAX_ATTEMPTS => {
            store.uses.lock().insert(address, Use::Refused(refusals + 1));
            Recalled::Later(refusals + 1)
        }
        Err(Refusal::NoRoom) => Recalled::Nothing,
        Err(Refusal::NotYet | Refusal::Stale) => {
            forget(task);
            Recalled::Nothing
        }
    }
}

fn report(task: Task, record: Option<Vec<u8>>) {
    if let Some((store, address)) = STORE.get().zip(code_address(task)) {
        store.uses.lock().insert(address, Use::Settled);
        store.news.lock().insert(address, record);
    }
}

pub fn keep(task: Task, record: Vec<u8>) {
    report(task, Some(record));
}

/// The code has died with a class or object, and may serve for another like it.
pub fn offer_again(task: Task) {
    if let Some((store, address)) = STORE.get().zip(code_address(task))
        && !store.news.lock().contains_key(&address)
    {
        store.uses.lock().remove(&address);
    }
}

/// The code has proved wrong.
pub fn forget(task: Task) {
    report(task, None);
}

/// Its group is a hash of the class file, in 63 bits like a key.
fn outcome_address(outcome: Outcome) -> Address {
    match outcome {
        Outcome::Format(hash) => (hash, u32::MAX - 1),
        Outcome::Verification(hash) => (hash, u32::MAX),
        Outcome::Lambda(hash, index) => (hash, index.into()),
        Outcome::Inflating(key) => (key >> 1, u32::MAX - 2),
    }
}

pub fn recall_outcome(outcome: Outcome) -> Option<Vec<u8>> {
    STORE.get()?.read(outcome_address(outcome))
}

pub fn note_outcome(outcome: Outcome, evidence: Vec<u8>) {
    if let Some(mut passed) = STORE.get().map(|store| store.outcomes.lock())
        && passed.len() < MAX_UNSAVED_OUTCOMES
    {
        passed.insert(outcome_address(outcome), evidence);
    }
}

pub fn note_inflated(origin: Deflated, class: &Class) {
    STORE.get().inspect(|store| _ = store.origins.lock().insert(class.key(), origin));
}

/// What has not been saved of classes that come and go would pile up.
pub fn forget_unloaded(classes: &[&'static Class]) {
    let Some(store) = STORE.get() else { return };
    let groups: HashSet<_> = classes.iter().flat_map(|class| groups_of(class)).collect();
    store.uses.lock().retain(|address, _| !groups.contains(&address.0));
    store.news.lock().retain(|address, news| news.is_none() && store.has(*address) || !groups.contains(&address.0));
    store.origins.lock().retain(|key, _| !groups.contains(&key.0));
    store.outcomes.lock().retain(|address, _| !groups.contains(&address.0));
}
