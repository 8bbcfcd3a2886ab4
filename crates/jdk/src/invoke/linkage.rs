//! Calling up to `MethodHandleNatives` for constants and call sites (JVMS 5.4.3.5 and 5.4.3.6).

use ijen_classfile::{Constant, ReferenceKind, descriptor, mutf8};
use ijen_runtime::known_classes::{CLASS, OBJECT};
use ijen_runtime::linking::MethodReference;
use ijen_runtime::{Class, Env, Exception, KnownMethod, Method, Obj, Result, Value};

use super::member_name;
use crate::boxing;
use crate::objects::{self, interned};

const NATIVES: &str = "java/lang/invoke/MethodHandleNatives";

/// An adapter and its appendix.
pub type Linked<'s> = (&'static Method, Option<Obj<'s>>);

fn accessible_type<'s>(env: &mut Env<'s>, user: &'static Class, descriptor: &[u8]) -> Result<Obj<'s>> {
    let class = user.loader().resolve_type(env, descriptor)?;
    user.check_class_access(env, class).map(|()| class.mirror(env))
}

fn method_type<'s>(env: &mut Env<'s>, user: &'static Class, descriptor: &[u8]) -> Result<Value<'s>> {
    static FIND: KnownMethod = KnownMethod::new(
        NATIVES,
        "findMethodHandleType",
        "(Ljava/lang/Class;[Ljava/lang/Class;)Ljava/lang/invoke/MethodType;",
    );
    let parameters: Vec<_> = descriptor::parameters(descriptor).collect();
    let parameters = objects::array(env, &CLASS, parameters, |env, parameter| accessible_type(env, user, parameter))?;
    let result = accessible_type(env, user, descriptor::return_type(descriptor))?;
    FIND.call(env, &[result.into(), parameters.into()])
}

/// A `MethodType` or a `Class`.
fn any_type<'s>(env: &mut Env<'s>, user: &'static Class, descriptor: &[u8]) -> Result<Value<'s>> {
    match descriptor {
        [b'(', ..] => method_type(env, user, descriptor),
        _ => accessible_type(env, user, descriptor).map(Value::from),
    }
}

fn method_handle<'s>(env: &mut Env<'s>, user: &'static Class, kind: ReferenceKind, index: u16) -> Result<Value<'s>> {
    static LINK: KnownMethod = KnownMethod::new(
        NATIVES,
        "linkMethodHandleConstant",
        "(Ljava/lang/Class;ILjava/lang/Class;Ljava/lang/String;Ljava/lang/Object;)Ljava/lang/invoke/MethodHandle;",
    );
    let member = user.image().member_ref(index);
    let holder = user.resolve_class(env, member.class_index)?;
    if !kind.is_field() && holder.is_interface() != member.is_interface {
        let tags = ["CONSTANT_MethodRef", "CONSTANT_InterfaceMethodRef"];
        let (found, expected) = (tags[usize::from(member.is_interface)], tags[usize::from(holder.is_interface())]);
        let method = Method::describe(holder, member.name, member.descriptor);
        let message = format_args!(
            "Inconsistent constant pool data in classfile for class {holder}. Method '{method}' at index {index} is \
             {found} and should be {expected}"
        );
        return Err(env.throw(Exception::IncompatibleClassChange, message));
    }
    // JVMS 5.4.3.5: the member is resolved before the classes in its type.
    if kind.is_field() {
        holder.resolve_field(env, Some(user), &member.key())?;
    } else {
        MethodReference { class: holder, key: member.key(), is_interface: member.is_interface }
            .resolve(env, Some(user))?;
    }
    let (name, member_type) = (interned(env, member.name)?, any_type(env, user, member.descriptor)?);
    LINK.call(
        env,
        &[user.mirror(env).into(), (kind as i32).into(), holder.mirror(env).into(), name.into(), member_type],
    )
}

/// What both kinds of bootstrapping start with: the caller, the bootstrap method, a name, a type and static arguments.
fn bootstrap_arguments<'s>(env: &mut Env<'s>, user: &'static Class, index: u16) -> Result<[Value<'s>; 5]> {
    let (Constant::Dynamic { bootstrap, name, descriptor } | Constant::InvokeDynamic { bootstrap, name, descriptor }) =
        user.image().constant(index)
    else {
        unreachable!("the format check has matched the entry to its use")
    };
    // JVMS 5.4.3.6: a constant that needs itself ends in a `StackOverflowError`.
    env.check_stack()?;
    let bootstrap = user.image().bootstrap_method(bootstrap);
    let handle = user.constant_value(env, bootstrap.handle)?;
    let (name, result_type) = (interned(env, name)?, any_type(env, user, descriptor)?);
    let indexes: Vec<_> = bootstrap.arguments.collect();
    let arguments = (!indexes.is_empty()).then(|| objects::empty_array(env, &OBJECT, indexes.len())).transpose()?;
    for (position, index) in indexes.into_iter().enumerate() {
        let value = user.constant_value(env, index)?;
        let kind = match user.image().constant(index) {
            Constant::Dynamic { descriptor, .. } => descriptor::Kind::of(descriptor),
            _ => boxing::kind_of(value),
        };
        let argument = boxing::boxed(env, kind, value)?;
        arguments.inspect(|arguments| arguments.set_element(env, position, argument));
    }
    Ok([user.mirror(env).into(), handle, name.into(), result_type, arguments.into()])
}

pub fn resolve_constant<'s>(env: &mut Env<'s>, user: &'static Class, index: u16) -> Result<Value<'s>> {
    static LINK: KnownMethod = KnownMethod::new(
        NATIVES,
        "linkDynamicConstant",
        "(Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;",
    );
    match user.image().constant(index) {
        Constant::MethodType(descriptor) => method_type(env, user, descriptor),
        Constant::MethodHandle { kind, member } => method_handle(env, user, kind, member),
        _ => {
            let (arguments, descriptor) = (bootstrap_arguments(env, user, index)?, user.image().descriptor_of(index));
            let value = LINK.call(env, &arguments)?;
            if descriptor::Kind::of(descriptor).is_reference() {
                return Ok(value);
            }
            value.object().and_then(|object| boxing::unboxed(env, object)).map(|(_, value)| value).ok_or_else(|| {
                env.throw(
                    Exception::Internal,
                    format_args!("a constant of type {} is not boxed", mutf8::to_str(descriptor)),
                )
            })
        }
    }
}

/// Calls a linking method, whose last parameter is an array for it to leave the appendix in.
fn link<'s>(env: &mut Env<'s>, linker: &KnownMethod, [a, b, c, d, e]: [Value<'s>; 5]) -> Result<Linked<'s>> {
    let appendix = objects::empty_array(env, &OBJECT, 1)?;
    let adapter = linker.call(env, &[a, b, c, d, e, appendix.into()])?.object();
    let adapter = adapter.and_then(|adapter| member_name::method_of(adapter.raw(env)));
    let adapter =
        adapter.ok_or_else(|| env.throw(Exception::Linkage, "the library gave no adapter for a call site"))?;
    Ok((adapter, appendix.element(env, 0)))
}

pub fn link_call_site<'s>(env: &mut Env<'s>, caller: &'static Class, index: u16) -> Result<Linked<'s>> {
    static LINK: KnownMethod = KnownMethod::new(
        NATIVES,
        "linkCallSite",
        "(Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;[Ljava/lang/Object;)\
         Ljava/lang/invoke/MemberName;",
    );
    let arguments = bootstrap_arguments(env, caller, index)?;
    super::lambdas::link(env, caller, index, |env| link(env, &LINK, arguments))
}

pub fn link_polymorphic_call<'s>(
    env: &mut Env<'s>,
    caller: &'static Class,
    method: &'static Method,
    descriptor: &[u8],
) -> Result<Linked<'s>> {
    static LINK: KnownMethod = KnownMethod::new(
        NATIVES,
        "linkMethod",
        "(Ljava/lang/Class;ILjava/lang/Class;Ljava/lang/String;Ljava/lang/Object;[Ljava/lang/Object;)\
         Ljava/lang/invoke/MemberName;",
    );
    let arguments = [
        caller.mirror(env).into(),
        (ReferenceKind::InvokeVirtual as i32).into(),
        method.class().mirror(env).into(),
        interned(env, method.name())?.into(),
        method_type(env, caller, descriptor)?,
    ];
    link(env, &LINK, arguments)
}
