//! Resolving ahead of the program, as far as the program cannot tell.
//!
//! A quiet thread runs no Java code. Whatever would need some fails with an error that is not recorded, and so is tried
//! again when an instruction needs it.

use ijen_classfile::Constant;
use ijen_classfile::bytecode::InvokeKind;

use super::FieldAccess;
use crate::{Env, Method, Result};

impl Env<'_> {
    /// Fails if the thread is quiet.
    #[inline]
    pub(crate) fn check_may_run_java(&self) -> Result<()> {
        if self.thread().is_quiet.get() { Err(self.give_up()) } else { Ok(()) }
    }

    fn quietly<T>(&mut self, resolve: impl FnOnce(&mut Env<'_>) -> Result<T>) {
        if !self.can_give_up() {
            return;
        }
        self.thread().is_quiet.set(true);
        self.scope(|env| resolve(env).map_err(|thrown| env.catch(thrown)).is_ok());
        self.thread().is_quiet.set(false);
    }
}

/// Each may leave the entry unresolved, and may collect.
impl Method {
    pub fn try_link_constant(&self, env: &mut Env<'_>, index: u16) {
        use Constant::*;
        if matches!(
            self.class().image().constant(index),
            Class(_) | String(_) | Integer(_) | Float(_) | Long(_) | Double(_)
        ) {
            env.quietly(|env| self.class().link_constant(env, index));
        }
    }

    pub fn try_link_new(&self, env: &mut Env<'_>, index: u16) {
        env.quietly(|env| self.class().link_new(env, index));
    }

    pub fn try_link_field(&self, env: &mut Env<'_>, index: u16, access: FieldAccess) {
        env.quietly(|env| self.link_field(env, index, access));
    }

    pub fn try_link_invoke(&self, env: &mut Env<'_>, index: u16, kind: InvokeKind) {
        env.quietly(|env| self.link_invoke(env, index, kind));
    }
}
