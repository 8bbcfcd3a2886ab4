//! Turns what the compiler made, in this run or an earlier one, into code that runs.
//!
//! Code may be installed before all that it names exists. Its [`Linker`] binds a class when that is defined, before
//! there can be an instance, and opens a gate when a thread comes to it and finds it ready.

use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::address::NO_CLASS;
use ijen_jit::{Assumption, CompiledCode, Gate, LinkGuard, ObjectId, Relocation};
use ijen_runtime::classes::{ClassKey, redefinitions};
use ijen_runtime::execution::code::{CodeKind, Reservation};
use ijen_runtime::memory::account::{Account, Use};
use ijen_runtime::{Class, Env, Loader, Method};
use parking_lot::Mutex;

use super::code::{Installed, OptimizedCode};
use super::constants::CALL_SITE_TARGET;
use super::hierarchy::Claim;
use super::queue::Task;
use super::registry::{self, Registry};
use super::replay::{self, Replay};
use super::tables::Tables;
use crate::method_data::MethodData;
use crate::{leaves, x64};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Refusal {
    /// Something that the code needs has not happened yet.
    NotYet,
    /// An assumption does not hold, and never will.
    Stale,
    NoRoom,
}

/// What the registry must watch from now on.
#[derive(Default)]
pub struct Reliances {
    pub claims: Vec<(&'static Class, Claim)>,
    pub call_sites: Vec<ObjectId>,
    pub missing_classes: Vec<ClassKey>,
    /// The class that a loader must give for the name with this hash.
    pub names: Vec<(&'static Loader, u64, ClassKey)>,
}

/// What is still to do for a piece of code.
pub struct Linker {
    relocations: Vec<(u32, Relocation)>,
    assumptions: Vec<Assumption>,
    closed_guards: Vec<LinkGuard>,
    /// For code from an earlier run.
    replay: Option<Replay>,
}

fn is_ready(gate: Gate, tables: &Tables) -> bool {
    match gate {
        Gate::Loaded(class) => tables.try_class(class).is_some(),
        Gate::Initialized(class) => tables.try_class(class).is_some_and(Class::is_initialized),
        Gate::Linked(..) | Gate::CallSite(..) => replay::slot_behind(gate, tables).is_some_and(|slot| !slot.is_empty()),
    }
}

fn value_of(relocation: Relocation, field: usize, tables: &Tables) -> Option<u32> {
    Some(match relocation {
        Relocation::Class(class) => tables.try_class(class)?.record_address(),
        Relocation::Method(method) => tables.try_callee(method)?.address(),
        Relocation::Leaf(method) => leaves::pointer_address(tables.try_method(method)?),
        Relocation::Stub(stub) => x64::stub_address(stub).wrapping_sub(field + 4) as u32,
        Relocation::Object(object) => Some(tables.object(object).0).filter(|&reference| reference != 0)?,
    })
}

impl Linker {
    /// Checks what can be checked by now. Whatever breaks an assumption does so first, and then locks the registry.
    fn decide(
        &mut self,
        env: &Env<'_>,
        tables: &Tables,
        registry: &Registry,
        reliances: &mut Reliances,
    ) -> Result<(), Refusal> {
        let replayed =
            self.replay.as_mut().map_or(Ok(()), |it| it.decide(env, tables, reliances, |gate| is_ready(gate, tables)));
        let key_of = |class| self.replay.as_ref().map_or_else(|| tables.class(class).key(), |it| it.key_of(class));
        let mut all_hold = true;
        self.assumptions.retain(|&assumption| {
            let claimed = match assumption {
                Assumption::OnlyTarget { class, method, target } => {
                    let (holder, position) = tables.place_of(target);
                    let claim = |method| Claim::OnlyTarget { method, target: (key_of(holder), position) };
                    tables.try_class(class).zip(tables.try_method(method).map(claim))
                }
                Assumption::OnlyConcreteSubtype { class, subtype } => {
                    tables.try_class(class).map(|class| (class, Claim::OnlyConcrete(key_of(subtype))))
                }
                Assumption::NoFinalizableSubclass(class) => tables.try_class(class).map(|it| (it, Claim::NoFinalizer)),
                // The replay has it as a fact.
                Assumption::CallSiteTarget { .. } if self.replay.is_some() => return false,
                Assumption::CallSiteTarget { site, target } => {
                    let now = tables.try_object(env, site).and_then(|site| CALL_SITE_TARGET.get_raw(site));
                    all_hold &= now == tables.try_object(env, target);
                    reliances.call_sites.push(site);
                    return false;
                }
            };
            all_hold &= claimed.is_none_or(|(class, claim)| registry.holds(class, claim));
            reliances.claims.extend(claimed);
            claimed.is_none()
        });
        if all_hold { replayed } else { Err(Refusal::Stale) }
    }

    /// Writes what is bound into the code, and then opens the gates that are ready.
    fn patch(&mut self, code: Installed, is_published: bool) {
        self.relocations.retain(|&(offset, relocation)| {
            let value = value_of(relocation, code.start + offset as usize, &code.tables);
            value.map(|value| code.bind_field(offset, value)).is_none()
        });
        let mut closed = Vec::new();
        for gates in self.closed_guards.chunk_by(|a, b| a.offset == b.offset) {
            let before = closed.len();
            closed.extend(gates.iter().filter(|guard| !self.may_open(guard.gate, &code.tables)));
            if closed.len() == before {
                code.open_link_guard(gates[0].offset, is_published);
            }
        }
        self.closed_guards = closed;
    }

    fn may_open(&self, gate: Gate, tables: &Tables) -> bool {
        is_ready(gate, tables) && self.replay.as_ref().is_none_or(|replay| replay.allows(gate))
    }

    pub fn claim(&self, account: &mut Account) {
        account.claim(Use::Code, self);
        account.claim(Use::Code, &*self.relocations);
        account.claim(Use::Code, &*self.closed_guards);
        self.replay.as_ref().inspect(|replay| replay.claim(account));
    }

    fn is_finished(&self) -> bool {
        self.closed_guards.is_empty() && self.replay.as_ref().is_none_or(Replay::is_finished)
    }
}

impl Installed {
    /// Takes in `defined`, if there is a new class, and whatever else has happened. The code must be invalidated if
    /// this fails for a new class.
    pub fn advance(
        self,
        env: &Env<'_>,
        registry: &mut Registry,
        defined: Option<&'static Class>,
    ) -> Result<(), Refusal> {
        let mut pending = self.linker.lock();
        let Some(linker) = pending.as_mut().filter(|_| !self.is_invalid.load(Relaxed)) else { return Ok(()) };
        if let Some((class, replay)) = defined.zip(linker.replay.as_mut()) {
            replay.class_defined(env, class, &self.tables)?;
        }
        let mut reliances = Reliances::default();
        let decided = linker.decide(env, &self.tables, registry, &mut reliances);
        registry.watch(env, self, reliances);
        decided?;
        linker.patch(self, true);
        pending.take_if(|linker| linker.is_finished());
        Ok(())
    }

    /// Whether a thread that has called the deoptimiser from `pc` has only come to a gate that it may pass.
    pub fn may_pass_guard(self, env: &Env<'_>, pc: usize) -> bool {
        let is_here = |guard: &&LinkGuard| self.start + guard.exit as usize == pc;
        if !self.closed_guards.iter().any(|guard| is_here(&guard))
            || self.advance(env, &mut registry::lock(env), None).is_err()
            || self.is_invalid.load(Relaxed)
        {
            return false;
        }
        let linker = self.linker.lock();
        let Some(linker) = linker.as_deref() else { return true };
        // JVMS 5.5: the thread that is initialising a class may use it.
        linker.closed_guards.iter().filter(is_here).all(|guard| {
            let Gate::Initialized(class) = guard.gate else { return false };
            self.tables.try_class(class).is_some_and(|class| class.is_being_initialized_by(env))
                && linker.replay.as_ref().is_none_or(|replay| replay.allows(guard.gate))
        })
    }
}

/// Where code comes from.
pub enum Source {
    Compiler { is_tailored: bool },
    Cache(Box<(Replay, Reliances)>),
}

/// `registry` must have been locked since a replay began.
pub fn install(
    env: &Env<'_>,
    registry: &mut Registry,
    task: Task,
    compiled: CompiledCode,
    tables: Tables,
    source: Source,
) -> Result<(), Refusal> {
    let CompiledCode { code: bytes, main_size, relocations, link_guards, null_checks, sites, assumptions } = compiled;
    let (replay, mut reliances, is_tailored) = match source {
        Source::Compiler { is_tailored } => (None, Reliances::default(), is_tailored),
        Source::Cache(checked) => (Some(checked.0), checked.1, false),
    };
    let is_outdated = |method: &Method| method.class().is_redefined_since(tables.redefinitions);
    if redefinitions() > tables.redefinitions && tables.methods().any(is_outdated) {
        return Err(Refusal::Stale);
    }
    let mut linker = Linker { relocations, assumptions, closed_guards: link_guards, replay };
    linker.decide(env, &tables, registry, &mut reliances)?;

    let mut reservation = Reservation::new(bytes.len()).ok_or(Refusal::NoRoom)?;
    let (start, room) = (reservation.start(), reservation.bytes());
    room[..bytes.len()].copy_from_slice(&bytes);
    let mut object_fields = Vec::new();
    linker.relocations.retain(|&(offset, relocation)| {
        let value = value_of(relocation, start + offset as usize, &tables);
        let mut absent = NO_CLASS;
        if let Relocation::Object(id) = relocation {
            let is_mirror = tables.try_object(env, id).is_some_and(|object| object.mirrored().is_some());
            object_fields.extend((!is_mirror).then_some((offset, id)));
            absent = 0;
        }
        room[offset as usize..][..4].copy_from_slice(&value.unwrap_or(absent).to_le_bytes());
        value.is_none()
    });
    linker.relocations.shrink_to_fit();
    linker.assumptions.shrink_to_fit();
    let code = OptimizedCode {
        task,
        start,
        sites,
        null_checks: null_checks.into(),
        object_fields: object_fields.into(),
        closed_guards: linker
            .closed_guards
            .iter()
            .filter(|guard| !linker.may_open(guard.gate, &tables))
            .copied()
            .collect(),
        tables,
        linker: Mutex::new(None),
        is_listed_as_young: false.into(),
        is_retired: false.into(),
        is_invalid: false.into(),
        harmless_exits: 0.into(),
        is_tailored,
        samples: 0.into(),
    };
    let code = Installed(reservation.install(CodeKind::Optimized(Box::new(code)), || format!("{task} [optimised]")));
    linker.patch(code, false);
    *code.linker.lock() = (!linker.is_finished()).then(|| Box::new(linker));
    if task.osr_bci.is_none() && !is_tailored {
        MethodData::of(task.method).optimized.main_size.store(main_size, Relaxed);
    }
    registry.watch(env, code, reliances);
    registry.publish(code);
    Ok(())
}
