//! `java.lang.Module`: the library tells the VM what it needs for access checks.

use ijen_classfile::mutf8;
use ijen_runtime::{Env, Exception, KnownField, Loader, Module, Obj, Package, Reference, Result};

use super::binding::natives;
use crate::objects::{internal_name, text_of};

static NAME: KnownField<Reference> = KnownField::new("java/lang/Module", "name");
static LOADER: KnownField<Reference> = KnownField::new("java/lang/Module", "loader");

natives! {
    b"java/lang/Module" => {
        b"defineModule0" => define,
        b"addReads0" => |from: &Module, to: Option<&'static Module>| from.add_reads(to),
        b"addExports0" => |env: &mut Env, from: &Module, name: Obj, to: &'static Module| {
            with_package(env, from, name, |package| package.export(Some(to)))
        },
        b"addExportsToAll0" => |env: &mut Env, from: &Module, name: Obj| {
            with_package(env, from, name, |package| package.export(None))
        },
        b"addExportsToAllUnnamed0" => |env: &mut Env, from: &Module, name: Obj| {
            with_package(env, from, name, Package::export_to_all_unnamed)
        },
    }
}

fn define(
    env: &mut Env<'_>,
    object: Obj<'_>,
    is_open: bool,
    version: Option<Obj<'_>>,
    location: Option<Obj<'_>>,
    packages: Option<Obj<'_>>,
) -> Result<()> {
    let name = env.non_null(NAME.get(env, object)).map(|name| text_of(env, name))?;
    let loader = Loader::of(LOADER.get_raw(object.raw(env)));
    let is_base = loader.is_bootstrap() && name == "java.base";
    let count = packages.map_or(0, |packages| packages.raw(env).length());
    let names = (0..count).filter_map(|index| packages?.element(env, index));
    let names: Vec<_> = names.map(|name| internal_name(env, name)).collect();
    for package in names.iter().filter(|_| !is_base) {
        if (package == b"java" || package.starts_with(b"java/")) && !loader.is_bootstrap_or_platform(env) {
            let (loader, package) = (loader.describe(env), mutf8::to_str(package).replace('/', "."));
            let message =
                format_args!("Class loader (instance of): {loader} tried to define prohibited package name: {package}");
            return Err(env.throw(Exception::IllegalArgument, message));
        }
        if let Some(taken) = loader.existing_package(package) {
            let owner =
                taken.module().name().map_or("the unnamed module".into(), |other| format!("another module, {other},"));
            let package = taken.external_name();
            let message =
                format_args!("Package {package} for module {name} is already in {owner} defined to the class loader");
            return Err(env.throw(Exception::IllegalState, message));
        }
    }
    let module = if is_base { Module::java_base() } else { Module::new(loader, Some(&name), is_open) };
    for (cell, text) in [(&module.version, version), (&module.location, location)] {
        text.map(|text| cell.get_or_init(|| text_of(env, text).into()));
    }
    names.iter().for_each(|name| loader.package(name).set_module(module));
    module.bind(env, object.raw(env));
    Ok(())
}

/// An unnamed module exports everything already.
fn with_package(env: &mut Env<'_>, module: &Module, name: Obj<'_>, export: impl FnOnce(&Package)) -> Result<()> {
    let Some(module_name) = module.name() else { return Ok(()) };
    let package = module.loader().existing_package(&internal_name(env, name));
    package.filter(|package| package.module() == module).map(export).ok_or_else(|| {
        let name = text_of(env, name);
        env.throw(Exception::IllegalArgument, format_args!("Package {name} not found in from_module {module_name}"))
    })
}
