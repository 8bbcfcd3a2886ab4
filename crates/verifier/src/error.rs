//! Why a class was refused.

use std::fmt::{self, Write};

use ijen_classfile::bytecode::Opcode;
use ijen_classfile::{Code, Method, mutf8};

use crate::LoadFailed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    Rejected(Rejection),
    /// The [`Hierarchy`](crate::Hierarchy) could not answer. It knows why.
    LoadFailed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub class: ErrorClass,
    /// The cause on the first line, then the method and offset, and the types if they are at fault.
    pub message: String,
}

/// Which of `VerifyError`, `ClassFormatError` and `LinkageError` to throw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    Verify,
    Format,
    Linkage,
}

pub(crate) type Checked<T = ()> = Result<T, Box<Fault>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Severity {
    Verify,
    Format,
    /// A format error that fail-over does not forgive.
    UnreadableStackMap,
    Linkage,
    LoadFailed,
}

pub(crate) struct Fault {
    pub severity: Severity,
    pub message: String,
    reason: Option<String>,
}

impl Fault {
    #[cold]
    #[inline(never)]
    pub fn new(severity: Severity, message: fmt::Arguments<'_>) -> Box<Self> {
        Box::new(Self { severity, message: message.to_string(), reason: None })
    }

    #[cold]
    pub fn because(mut self: Box<Self>, reason: String) -> Box<Self> {
        self.reason = Some(reason);
        self
    }

    #[cold]
    pub fn locate(mut self: Box<Self>, class: &[u8], method: Method<'_>, code: Code<'_>, bci: u32) -> Box<Self> {
        let [class, name, descriptor] = [class, method.name(), method.descriptor()].map(mutf8::to_str);
        let mnemonic = match code.bytecode().get(bci as usize) {
            Some(&byte) => Opcode::from_byte(byte).map_or("<illegal>", Opcode::mnemonic),
            None => "<invalid>",
        };
        _ = write!(
            self.message,
            "\nException Details:\n  Location:\n    {class}.{name}{descriptor} @{bci}: {mnemonic}"
        );
        if let Some(reason) = self.reason.take() {
            _ = write!(self.message, "\n  Reason:\n    {reason}");
        }
        self
    }

    pub fn into_error(self) -> Error {
        let class = match self.severity {
            Severity::LoadFailed => return Error::LoadFailed,
            Severity::Verify => ErrorClass::Verify,
            Severity::Format | Severity::UnreadableStackMap => ErrorClass::Format,
            Severity::Linkage => ErrorClass::Linkage,
        };
        Error::Rejected(Rejection { class, message: self.message })
    }
}

impl From<LoadFailed> for Box<Fault> {
    fn from(_: LoadFailed) -> Self {
        Fault::new(Severity::LoadFailed, format_args!(""))
    }
}

/// A fault, which becomes a `VerifyError` unless another severity is named first.
macro_rules! fault {
    ($severity:ident: $($message:tt)*) => {
        $crate::error::Fault::new($crate::error::Severity::$severity, format_args!($($message)*))
    };
    ($($message:tt)*) => { $crate::error::fault!(Verify: $($message)*) };
}
pub(crate) use fault;

/// Returns a [`fault!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($fault:tt)*) => {
        if !$condition {
            return Err($crate::error::fault!($($fault)*));
        }
    };
}
pub(crate) use ensure;
