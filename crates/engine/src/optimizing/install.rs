//! Turns what the compiler made into code that runs.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ijen_jit::{Assumption, Bailout, CompiledCode, LinkGuard, Relocation};
use ijen_runtime::execution::code::{CodeKind, Reservation};
use ijen_runtime::{Class, Env, KnownField, Method, Raw, Reference};

use super::code::{Installed, OptimizedCode};
use super::hierarchy::Claim;
use super::queue::Task;
use super::registry;
use crate::method_data::MethodData;
use crate::{leaves, x64};

static CALL_SITE_TARGET: KnownField<Reference> = KnownField::new("java/lang/invoke/CallSite", "target");

/// What the numbers in compiled code stand for in this run.
pub struct Bindings<'e> {
    pub classes: Box<[&'static Class]>,
    pub methods: Box<[&'static Method]>,
    pub objects: Vec<Raw<'e>>,
}

/// Returns `false` if an assumption no longer holds.
pub fn install(env: &Env<'_>, task: Task, compiled: CompiledCode, bindings: Bindings<'_>) -> Result<bool, Bailout> {
    let mut reservation = Reservation::new(compiled.code.len()).ok_or(Bailout("the code space is full"))?;
    let (start, bytes) = (reservation.start(), reservation.bytes());
    bytes[..compiled.code.len()].copy_from_slice(&compiled.code);
    let Bindings { classes, methods, objects } = bindings;
    let mut object_fields = Vec::new();
    for &(offset, relocation) in &compiled.relocations {
        let value = match relocation {
            Relocation::Class(class) => classes[class.0 as usize].record_address(),
            Relocation::Method(method) => methods[method.0 as usize].address(),
            Relocation::Leaf(method) => leaves::pointer_address(methods[method.0 as usize]),
            Relocation::Stub(stub) => x64::stub_address(stub).wrapping_sub(start + offset as usize + 4) as u32,
            Relocation::Object(id) => {
                let object = objects[id.0 as usize];
                object_fields.extend(object.mirrored().is_none().then_some((offset, id)));
                object.reference().0
            }
        };
        bytes[offset as usize..][..4].copy_from_slice(&value.to_le_bytes());
    }

    // Whatever breaks an assumption does so first, and then takes this lock.
    let mut registry = registry::lock(env);
    let (mut claims, mut call_sites) = (Vec::new(), Vec::new());
    for assumption in compiled.assumptions {
        let (class, claim) = match assumption {
            Assumption::OnlyTarget { class, method, target } => {
                (class, Claim::OnlyTarget { method: methods[method.0 as usize], target: methods[target.0 as usize] })
            }
            Assumption::OnlyConcreteSubtype { class, subtype } => {
                (class, Claim::OnlyConcrete(classes[subtype.0 as usize]))
            }
            Assumption::NoFinalizableSubclass(class) => (class, Claim::NoFinalizer),
            Assumption::CallSiteTarget { site, target } => {
                if CALL_SITE_TARGET.get_raw(objects[site.0 as usize]) != Some(objects[target.0 as usize]) {
                    return Ok(false);
                }
                call_sites.push((objects[site.0 as usize], site));
                continue;
            }
        };
        if !registry.holds(classes[class.0 as usize], claim) {
            return Ok(false);
        }
        claims.push((classes[class.0 as usize], claim));
    }

    let named = classes.iter().copied().chain(methods.iter().map(|method| method.class()));
    let mut mirrors: Vec<_> =
        named.filter(|class| class.is_unloadable()).map(|class| class.mirror_reference().0).collect();
    mirrors.sort_unstable();
    mirrors.dedup();
    let is_closed = |guard: &LinkGuard| !classes[guard.class.0 as usize].is_initialized();
    let code = OptimizedCode {
        closed_guards: compiled.link_guards.iter().copied().filter(is_closed).collect(),
        task,
        start,
        sites: compiled.sites,
        null_checks: compiled.null_checks.into(),
        classes,
        methods,
        objects: objects.iter().map(|object| object.reference().0).chain(mirrors).map(AtomicU32::new).collect(),
        object_fields: object_fields.into(),
        is_retired: false.into(),
        is_invalid: false.into(),
        harmless_exits: 0.into(),
    };
    let code = Installed(reservation.install(CodeKind::Optimized(Box::new(code)), || format!("{task} [optimised]")));
    claims.into_iter().for_each(|(class, claim)| registry.rely_on_class(code, class, claim));
    call_sites.into_iter().for_each(|(site, id)| registry.rely_on_call_site(code, site, id));
    for guard in compiled.link_guards {
        registry.open_when_initialized(code, code.classes[guard.class.0 as usize], guard.offset);
    }
    if task.osr_bci.is_none() {
        MethodData::of(task.method).optimized.main_size.store(compiled.main_size, Relaxed);
    }
    registry.publish(code);
    Ok(true)
}
