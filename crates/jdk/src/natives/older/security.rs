//! `AccessController` and `SecurityManager`, which judge a thread by the classes on its stack.

use std::ops::ControlFlow;

use ijen_runtime::{Class, Env, KnownClass, KnownField, Method, Obj, Raw, Reference, Result};

use crate::natives::binding::{natives, nothing};
use crate::natives::reflection;
use crate::objects;

const CONTEXT: &str = "java/security/AccessControlContext";

natives! {
    b"java/security/AccessController" => {
        // Being passed to it keeps the locals of `executePrivileged` where a walk finds them.
        b"ensureMaterializedForStackWalk" => nothing,
        b"getProtectionDomain" => protection_domain,
        b"getInheritedAccessControlContext" => inherited_context,
        b"getStackAccessControlContext" => stack_context,
    }
    b"java/lang/SecurityManager" => {
        b"getClassContext" => class_context,
    }
}

pub fn protection_domain<'s>(env: &mut Env<'s>, class: &Class) -> Option<Obj<'s>> {
    class.element().protection_domain(env)
}

fn inherited_context<'s>(env: &mut Env<'s>) -> Option<Obj<'s>> {
    static INHERITED: KnownField<Reference> = KnownField::new("java/lang/Thread", "inheritedAccessControlContext");
    INHERITED.get(env, env.current_thread()?)
}

fn is_privileged_call(method: &Method) -> bool {
    method.name() == b"executePrivileged" && method.class().name() == b"java/security/AccessController"
}

/// The domains on the stack up to the innermost privileged call, and the context given to that if there is one.
fn domains_on_stack<'s>(env: &Env<'s>) -> (Vec<Obj<'s>>, Option<Option<Obj<'s>>>) {
    let (mut domains, mut privileged) = (Vec::<Obj<'s>>::new(), None);
    for frame in env.own_frames() {
        let mut depth = 0;
        frame.activations(&mut |activation| {
            if privileged.is_some() {
                return;
            }
            let mut class = Some(activation.method.class());
            if is_privileged_call(activation.method) {
                // SAFETY: those are its parameters, the context and the caller, which it keeps alive.
                let [context, caller] = [1, 2].map(|local| unsafe { frame.local_object(env, depth, local) });
                (privileged, class) = (Some(context.map(|it| env.handle(it))), caller.and_then(Raw::mirrored));
            }
            let domain = class.and_then(|class| class.protection_domain(env));
            domains.extend(domain.filter(|domain| !domains.iter().any(|known| known.is_same(env, *domain))));
            depth += 1;
        });
        if privileged.is_some() {
            break;
        }
    }
    (domains, privileged)
}

/// Null if only the system's own code is on the stack, up to a privileged call without a context.
fn stack_context<'s>(env: &mut Env<'s>) -> Result<Option<Obj<'s>>> {
    static CLASS: KnownClass = KnownClass::new(CONTEXT);
    static DOMAIN: KnownClass = KnownClass::new("java/security/ProtectionDomain");
    static DOMAINS: KnownField<Reference> = KnownField::new(CONTEXT, "context");
    static GIVEN: KnownField<Reference> = KnownField::new(CONTEXT, "privilegedContext");
    static IS_PRIVILEGED: KnownField<u8> = KnownField::new(CONTEXT, "isPrivileged");
    static IS_AUTHORIZED: KnownField<u8> = KnownField::new(CONTEXT, "isAuthorized");
    let (domains, privileged) = domains_on_stack(env);
    if domains.is_empty() && matches!(privileged, Some(None)) {
        return Ok(None);
    }
    let domains = (!domains.is_empty()).then(|| objects::array_of(env, &DOMAIN, &domains)).transpose()?;
    let context = CLASS.allocate(env)?;
    DOMAINS.set(env, context, domains);
    GIVEN.set(env, context, privileged.flatten());
    IS_PRIVILEGED.set(env, context, privileged.is_some().into());
    IS_AUTHORIZED.set(env, context, 1);
    Ok(Some(context))
}

fn class_context<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    let mut classes = Vec::new();
    env.own_frames().for_each_activation(|activation| {
        if !activation.method.access().is_native() && !reflection::is_conduit(activation.method) {
            classes.push(activation.method.class());
        }
        ControlFlow::<()>::Continue(())
    });
    objects::class_array(env, &classes)
}
