//! `java.lang.reflect`: the objects for members, calls through them, and who is calling.

use std::ops::ControlFlow;

use ijen_classfile::{ClassImage, Constant, MemberKey, descriptor};
use ijen_runtime::execution::Activation;
use ijen_runtime::known_classes::CLASS;
use ijen_runtime::{
    Class, Env, Exception, Field, KnownClass, KnownField, KnownMethod, Method, Obj, Raw, Reference, Result, Thrown,
    Value,
};

use super::binding::natives;
use crate::boxing;
use crate::invoke::lambdas;
use crate::objects::{self, interned, mirrored, optional_bytes, optional_string};

/// One of the three classes of member. A member's `slot` is its position in the class file.
struct MemberClass {
    class: KnownClass,
    constructor: KnownMethod,
    holder: KnownField<Reference>,
    slot: KnownField<i32>,
}

impl MemberClass {
    const fn new(name: &'static str, constructor: &'static str) -> Self {
        Self {
            class: KnownClass::new(name),
            constructor: KnownMethod::new(name, "<init>", constructor),
            holder: KnownField::new(name, "clazz"),
            slot: KnownField::new(name, "slot"),
        }
    }

    fn locate(&self, member: Raw<'_>) -> (&'static Class, u16) {
        (mirrored(self.holder.get_raw(member)), self.slot.get_raw(member) as u16)
    }
}

static FIELD: MemberClass = MemberClass::new(
    "java/lang/reflect/Field",
    "(Ljava/lang/Class;Ljava/lang/String;Ljava/lang/Class;IZILjava/lang/String;[B)V",
);
static METHOD: MemberClass = MemberClass::new(
    "java/lang/reflect/Method",
    "(Ljava/lang/Class;Ljava/lang/String;[Ljava/lang/Class;Ljava/lang/Class;[Ljava/lang/Class;IILjava/lang/String;[B[B[B)V",
);
static CONSTRUCTOR: MemberClass = MemberClass::new(
    "java/lang/reflect/Constructor",
    "(Ljava/lang/Class;[Ljava/lang/Class;[Ljava/lang/Class;IILjava/lang/String;[B[B)V",
);

natives! {
    b"jdk/internal/reflect/Reflection" => {
        b"getCallerClass" => caller_class,
        b"getClassAccessFlags" => |class: &Class| i32::from(class.access().bits()),
        b"areNestMates" => |env: &mut Env, a: &'static Class, b: &'static Class| Ok(a.nest_host(env)? == b.nest_host(env)?),
    }
    b"java/lang/reflect/Executable" => {
        b"getParameters0" => parameters,
        b"getTypeAnnotationBytes0" => method_type_annotations,
    }
    b"java/lang/reflect/Field" => {
        b"getTypeAnnotationBytes0" => field_type_annotations,
    }
    b"jdk/internal/reflect/DirectMethodHandleAccessor$NativeAccessor" => {
        b"invoke0" => invoke,
    }
    b"jdk/internal/reflect/DirectConstructorHandleAccessor$NativeAccessor" => {
        b"newInstance0" => new_instance,
    }
}

pub fn is_field(member: Raw<'_>) -> bool {
    FIELD.class.is(member.class())
}

pub fn field_of(field: Raw<'_>) -> Field {
    let (class, position) = FIELD.locate(field);
    Field::new(class, position)
}

/// The method of a `Method` or `Constructor`.
pub fn method_of(executable: Raw<'_>) -> &'static Method {
    let (class, position) = if METHOD.class.is(executable.class()) { &METHOD } else { &CONSTRUCTOR }.locate(executable);
    &class.methods()[usize::from(position)]
}

/// The class of a field descriptor that `class` uses.
pub fn resolve_type(env: &mut Env<'_>, class: &'static Class, descriptor: &[u8]) -> Result<&'static Class> {
    class.loader().resolve_type(env, descriptor)
}

pub fn new_field<'s>(env: &mut Env<'s>, field: Field) -> Result<Obj<'s>> {
    let arguments = [
        field.class().mirror(env).into(),
        interned(env, field.name())?.into(),
        resolve_type(env, field.class(), field.descriptor())?.mirror(env).into(),
        field.access().bits().into(),
        field.is_trusted_final().into(),
        field.position().into(),
        optional_string(env, field.image().signature())?.into(),
        optional_bytes(env, field.image().annotations())?.into(),
    ];
    FIELD.constructor.construct(env, &arguments)
}

/// A `Method` or `Constructor`.
pub fn new_executable<'s>(env: &mut Env<'s>, method: &'static Method) -> Result<Obj<'s>> {
    let (class, image) = (method.class(), method.image());
    let types: Vec<_> = descriptor::parameters(image.descriptor()).collect();
    let parameters =
        objects::array(env, &CLASS, types, |env, it| Ok(resolve_type(env, class, it)?.mirror(env)))?.into();
    let thrown: Vec<_> = image.exceptions().collect();
    let thrown = objects::array(env, &CLASS, thrown, |env, it| Ok(class.resolve_class(env, it)?.mirror(env)))?.into();
    let (holder, modifiers, slot) = (class.mirror(env).into(), method.access().bits().into(), method.position().into());
    let signature = optional_string(env, image.signature())?.into();
    let annotations = optional_bytes(env, image.annotations())?.into();
    let of_parameters = optional_bytes(env, image.parameter_annotations())?.into();
    if image.is_constructor() {
        let arguments = [holder, parameters, thrown, modifiers, slot, signature, annotations, of_parameters];
        return CONSTRUCTOR.constructor.construct(env, &arguments);
    }
    let name = interned(env, method.name())?.into();
    let result = resolve_type(env, class, descriptor::return_type(image.descriptor()))?.mirror(env).into();
    let default = optional_bytes(env, image.annotation_default())?.into();
    let arguments =
        [holder, name, parameters, result, thrown, modifiers, slot, signature, annotations, of_parameters, default];
    METHOD.constructor.construct(env, &arguments)
}

pub fn declared_fields<'s>(env: &mut Env<'s>, class: &'static Class, public_only: bool) -> Result<Obj<'s>> {
    class.link(env)?;
    let fields: Vec<_> = class.fields().filter(|field| !public_only || field.access().is_public()).collect();
    objects::array(env, &FIELD.class, fields, new_field)
}

fn declared_executables<'s>(
    env: &mut Env<'s>,
    class: &'static Class,
    public_only: bool,
    are_constructors: bool,
) -> Result<Obj<'s>> {
    class.link(env)?;
    let is_wanted = |method: &&Method| {
        (!public_only || method.access().is_public())
            && method.image().is_constructor() == are_constructors
            && method.name() != b"<clinit>"
    };
    let methods: Vec<_> = class.methods().iter().filter(is_wanted).filter(|it| !lambdas::is_factory(it)).collect();
    objects::array(env, if are_constructors { &CONSTRUCTOR.class } else { &METHOD.class }, methods, new_executable)
}

pub fn declared_methods<'s>(env: &mut Env<'s>, class: &'static Class, public_only: bool) -> Result<Obj<'s>> {
    declared_executables(env, class, public_only, false)
}

pub fn declared_constructors<'s>(env: &mut Env<'s>, class: &'static Class, public_only: bool) -> Result<Obj<'s>> {
    declared_executables(env, class, public_only, true)
}

pub fn record_components<'s>(env: &mut Env<'s>, class: &'static Class) -> Result<Option<Obj<'s>>> {
    const NAME: &str = "java/lang/reflect/RecordComponent";
    static COMPONENT: KnownClass = KnownClass::new(NAME);
    let Some(components) = class.try_image().and_then(ClassImage::record_components) else { return Ok(None) };
    let array = objects::array(env, &COMPONENT, components, |env, component| {
        let getter = [b"()", component.descriptor()].concat();
        let accessor = class.declared_method(&MemberKey::new(component.name(), &getter));
        let values = [
            ("clazz", Some(class.mirror(env))),
            ("name", Some(interned(env, component.name())?)),
            ("type", Some(resolve_type(env, class, component.descriptor())?.mirror(env))),
            ("accessor", accessor.map(|accessor| new_executable(env, accessor)).transpose()?),
            ("signature", component.signature().map(|signature| interned(env, signature)).transpose()?),
            ("annotations", optional_bytes(env, component.annotations())?),
            ("typeAnnotations", optional_bytes(env, component.type_annotations())?),
        ];
        let object = COMPONENT.allocate(env)?;
        values.into_iter().for_each(|(name, value)| KnownField::<Reference>::new(NAME, name).set(env, object, value));
        Ok(object)
    });
    array.map(Some)
}

fn parameters<'s>(env: &mut Env<'s>, executable: Obj<'_>) -> Result<Option<Obj<'s>>> {
    const NAME: &str = "java/lang/reflect/Parameter";
    static PARAMETER: KnownClass = KnownClass::new(NAME);
    static NEW: KnownMethod = KnownMethod::new(NAME, "<init>", "(Ljava/lang/String;ILjava/lang/reflect/Executable;I)V");
    let method = method_of(executable.raw(env));
    let Some(rows) = method.image().method_parameters() else { return Ok(None) };
    let array = objects::array(env, &PARAMETER, rows.enumerate(), |env, (index, row)| {
        let image = method.class().image();
        let name = match image.constant(row.name_index) {
            _ if row.name_index == 0 => None,
            Constant::Utf8(name) => Some(objects::string(env, name)?),
            _ => return Err(super::constant_pool::throw_bad_index(env, image, row.name_index.into())),
        };
        NEW.construct(env, &[name.into(), row.access.bits().into(), executable.into(), (index as i32).into()])
    });
    array.map(Some)
}

fn method_type_annotations<'s>(env: &mut Env<'s>, executable: Obj<'_>) -> Result<Option<Obj<'s>>> {
    optional_bytes(env, method_of(executable.raw(env)).image().type_annotations())
}

fn field_type_annotations<'s>(env: &mut Env<'s>, field: Obj<'_>) -> Result<Option<Obj<'s>>> {
    optional_bytes(env, field_of(field.raw(env)).image().type_annotations())
}

/// An instance on which no constructor has run.
pub fn instantiate<'s>(env: &mut Env<'s>, class: &'static Class) -> Result<Obj<'s>> {
    if class.access().is_abstract() || class.is_interface() {
        return Err(env.throw(Exception::ReflectiveInstantiation, class));
    }
    class.initialize(env)?;
    env.allocate_instance(class)
}

/// The receiver, if any, and then the elements of `array` converted for `method`.
fn unpack<'s>(
    env: &mut Env<'s>,
    method: &'static Method,
    receiver: Option<Obj<'s>>,
    array: Option<Obj<'_>>,
) -> Result<Vec<Value<'s>>> {
    let (given, expected) =
        (array.map_or(0, |array| array.raw(env).length()), descriptor::parameters(method.descriptor()).count());
    if given != expected {
        let message = format_args!("wrong number of arguments: {given} expected: {expected}");
        return Err(env.throw(Exception::IllegalArgument, message));
    }
    let mut arguments: Vec<Value<'s>> = receiver.into_iter().map(Value::from).collect();
    for (index, parameter) in descriptor::parameters(method.descriptor()).enumerate() {
        let class = resolve_type(env, method.class(), parameter)?;
        let value = boxing::converted(env, array.and_then(|array| array.element(env, index)), class);
        arguments.push(value.ok_or_else(|| env.throw(Exception::IllegalArgument, "argument type mismatch"))?);
    }
    Ok(arguments)
}

fn throw_target_exception(env: &mut Env<'_>, thrown: Thrown) -> Thrown {
    static WRAP: KnownMethod =
        KnownMethod::new("java/lang/reflect/InvocationTargetException", "<init>", "(Ljava/lang/Throwable;)V");
    let cause = env.catch(thrown);
    env.throw_made(|env| WRAP.construct(env, &[cause.into()]))
}

pub fn invoke<'s>(
    env: &mut Env<'s>,
    method: Obj<'_>,
    receiver: Option<Obj<'s>>,
    array: Option<Obj<'_>>,
) -> Result<Option<Obj<'s>>> {
    let method = method_of(method.raw(env));
    method.class().initialize(env)?;
    let receiver = if method.is_static() { None } else { Some(env.non_null(receiver)?) };
    if let Some(class) = receiver.map(|it| it.class(env)).filter(|class| !class.is_subtype_of(method.class())) {
        let message = format_args!("object of type {class} is not an instance of {}", method.class());
        return Err(env.throw(Exception::IllegalArgument, message));
    }
    let arguments = unpack(env, method, receiver, array)?;
    let result = env.call_virtual(method, &arguments).map_err(|thrown| throw_target_exception(env, thrown))?;
    boxing::boxed(env, method.return_kind(), result)
}

pub fn new_instance<'s>(env: &mut Env<'s>, constructor: Obj<'_>, array: Option<Obj<'_>>) -> Result<Obj<'s>> {
    let constructor = method_of(constructor.raw(env));
    let object = instantiate(env, constructor.class())?;
    let arguments = unpack(env, constructor, Some(object), array)?;
    env.call(constructor, &arguments).map(|_| object).map_err(|thrown| throw_target_exception(env, thrown))
}

/// Whether the method only passes a call on, for reflection or a method handle.
pub fn is_conduit(method: &Method) -> bool {
    let class = method.class();
    (class.loader().is_bootstrap() || class.is_reflection_accessor())
        && ((METHOD.class.is(class) && method.name() == b"invoke")
            || class.ancestry().any(|class| class.name() == b"jdk/internal/reflect/MethodAccessorImpl")
            || method.has_jdk_annotation(b"Ljava/lang/invoke/LambdaForm$Compiled;"))
}

/// Whether the method acts on behalf of its caller, which only the JDK's own loaders may say.
pub fn is_caller_sensitive(env: &Env<'_>, method: &Method) -> bool {
    method.class().loader().is_bootstrap_or_platform(env)
        && method.image().has_annotation(b"Ljdk/internal/reflect/CallerSensitive;")
}

/// The caller of the method that asks.
fn caller_class(env: &mut Env<'_>) -> Result<Option<&'static Class>> {
    let mut depth = 0;
    let found = env.frames().for_each_activation(|Activation { method, .. }| {
        depth += 1;
        match depth {
            2 if !is_caller_sensitive(env, method) => ControlFlow::Break(Err(())),
            3.. if !is_conduit(method) => ControlFlow::Break(Ok(method.class())),
            _ => ControlFlow::Continue(()),
        }
    });
    found.transpose().map_err(|()| env.throw(Exception::Internal, "CallerSensitive annotation expected at frame 1"))
}

pub fn latest_user_defined_loader<'s>(env: &mut Env<'s>) -> Option<Obj<'s>> {
    env.frames().for_each_activation(|activation| match activation.method.class().loader() {
        loader if loader.is_bootstrap_or_platform(env) || activation.method.class().is_reflection_accessor() => {
            ControlFlow::Continue(())
        }
        loader => ControlFlow::Break(loader.object(env)),
    })?
}
