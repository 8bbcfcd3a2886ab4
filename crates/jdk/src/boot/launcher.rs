//! What the `java` launcher does with a VM that is up, through the library's `LauncherHelper`.

use std::ffi::OsStr;

use ijen_classfile::MemberKey;
use ijen_runtime::{Class, Env, Exception, KnownClass, KnownMethod, MainMethods, Result, Value, vm};

use crate::jdk;
use crate::launch::{Action, Stream};
use crate::objects::{mirrored, platform_string, platform_strings};

const HELPER: &str = "sun/launcher/LauncherHelper";

/// `LauncherHelper`'s launch modes.
#[derive(Clone, Copy)]
enum Mode {
    Class = 1,
    Jar,
    Module,
    Source,
}

pub fn launch(env: &mut Env<'_>) -> Result<()> {
    static SHOW_SETTINGS: KnownMethod = KnownMethod::new(HELPER, "showSettings", "(ZLjava/lang/String;JJJ)V");
    static PRINT_VERSION: KnownMethod = KnownMethod::new("java/lang/VersionProps", "print", "(Z)V");
    static LIST_MODULES: KnownMethod = KnownMethod::new(HELPER, "listModules", "()V");
    static DESCRIBE_MODULE: KnownMethod = KnownMethod::new(HELPER, "describeModule", "(Ljava/lang/String;)V");
    let (launch, options) = (&jdk().launch, &vm().options);
    if let Some(option) = &launch.show_settings {
        let option = env.new_string(option.as_str())?;
        let [initial, max, stack] = [options.initial_heap, options.max_heap, options.stack_size]
            .map(|size| Value::Long(size.unwrap_or(0) as i64));
        SHOW_SETTINGS.call(env, &[true.into(), option.into(), initial, max, stack])?;
    }
    if let Some(stream) = launch.show_version {
        PRINT_VERSION.call(env, &[(stream == Stream::Err).into()])?;
    }
    match &launch.action {
        Action::Exit => Ok(()),
        Action::ListModules => LIST_MODULES.call(env, &[]).map(drop),
        Action::DescribeModule(name) => {
            let name = platform_string(env, name)?;
            DESCRIBE_MODULE.call(env, &[name.into()]).map(drop)
        }
        Action::Class(name) => run_main(env, Mode::Class, name),
        Action::Jar(path) => run_main(env, Mode::Jar, path),
        Action::Module(name) => run_main(env, Mode::Module, name),
        Action::Source => run_main(env, Mode::Source, options.release.source_launcher.as_ref()),
    }
}

fn run_main(env: &mut Env<'_>, mode: Mode, what: &OsStr) -> Result<()> {
    static LOAD: KnownMethod = KnownMethod::new(HELPER, "checkAndLoadMain", "(ZILjava/lang/String;)Ljava/lang/Class;");
    let what = platform_string(env, what)?;
    let mirror = LOAD.call(env, &[true.into(), (mode as i32).into(), what.into()])?.object();
    let class = mirrored(mirror.map(|mirror| mirror.raw(env)));
    if let Mode::Jar = mode {
        super::cache::recall_jar(env, class);
    }
    if jdk().launch.dry_run {
        return Ok(());
    }
    class.initialize(env)?;
    let mut arguments = Vec::new();
    let (is_static, has_parameter) = kind_of_main(env)?;
    if !is_static {
        let constructor = find_method(env, class, "<init>", "()V")?;
        arguments.push(env.construct(constructor, &[])?.into());
    }
    if has_parameter {
        arguments.push(platform_strings(env, &jdk().launch.arguments)?.into());
    }
    let main = find_method(env, class, "main", if has_parameter { "([Ljava/lang/String;)V" } else { "()V" })?;
    env.call_virtual(main, &arguments).map(drop)
}

fn find_method(
    env: &mut Env<'_>,
    class: &'static Class,
    name: &str,
    descriptor: &str,
) -> Result<&'static ijen_runtime::Method> {
    let method = class.find_method(&MemberKey::new(name.as_bytes(), descriptor.as_bytes()));
    method.ok_or_else(|| env.throw(Exception::NoSuchMethod, name))
}

/// What the helper has found out: whether the main method is static, and whether it has a parameter.
fn kind_of_main(env: &mut Env<'_>) -> Result<(bool, bool)> {
    let helper = KnownClass::new(HELPER).load(env)?;
    let read = |name, descriptor| super::get_static(env, helper, name, descriptor).int();
    Ok(match vm().options.release.main_methods {
        MainMethods::OnlyStatic => (true, true),
        MainMethods::InBits => (read("mainType", "I") & 1 == 0, read("mainType", "I") & 2 == 0),
        MainMethods::InFlags => (read("isStaticMain", "Z") != 0, read("noArgMain", "Z") == 0),
    })
}
