//! Why a class file was refused.

use std::fmt;

use crate::Version;

/// One word, so that the result of each check comes back in a register.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormatError(Box<Cause>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Truncated,
    /// Any other breach of JVMS 4.8. The message names the class between these two parts.
    Malformed([String; 2]),
    /// The file is a `module-info`, which JVMS 5.3.5 refuses with `NoClassDefFoundError`.
    ModuleDescriptor,
    UnsupportedVersion(Version, u16),
    PreviewNotEnabled(Version),
}

impl From<Cause> for FormatError {
    #[cold]
    fn from(cause: Cause) -> Self {
        Self(Box::new(cause))
    }
}

impl FormatError {
    #[cold]
    pub(crate) fn malformed(before: fmt::Arguments<'_>, after: fmt::Arguments<'_>) -> Self {
        Cause::Malformed([before.to_string(), after.to_string()]).into()
    }

    /// The internal name of the error to throw.
    pub fn java_class(&self) -> &'static str {
        match *self.0 {
            Cause::Truncated | Cause::Malformed(_) => "java/lang/ClassFormatError",
            Cause::ModuleDescriptor => "java/lang/NoClassDefFoundError",
            Cause::UnsupportedVersion(..) | Cause::PreviewNotEnabled(_) => "java/lang/UnsupportedClassVersionError",
        }
    }

    /// The message of that error, for a class that was being loaded as `class`.
    pub fn message(&self, class: &str) -> String {
        match *self.0 {
            Cause::Truncated => "Truncated class file".into(),
            Cause::Malformed(ref parts) => parts.join(class),
            Cause::ModuleDescriptor => format!("{class} is not a class because access_flag ACC_MODULE is set"),
            Cause::PreviewNotEnabled(version) => format!(
                "Preview features are not enabled for {class} (class file version {version}). \
                 Try running with '--enable-preview'"
            ),
            Cause::UnsupportedVersion(version, _) if version.major < Version::OLDEST_MAJOR => {
                format!("{class} (class file version {version}) was compiled with an invalid major version")
            }
            Cause::UnsupportedVersion(version, newest) if version.major > newest => format!(
                "{class} has been compiled by a more recent version of the Java Runtime (class file version \
                 {version}), this version of the Java Runtime only recognizes class file versions up to {newest}.0"
            ),
            Cause::UnsupportedVersion(version, newest) if version.minor == Version::PREVIEW_MINOR => format!(
                "{class} (class file version {version}) was compiled with preview features that are unsupported. \
                 This version of the Java Runtime only recognizes preview features for class file version \
                 {newest}.65535"
            ),
            Cause::UnsupportedVersion(version, _) => {
                format!("{class} (class file version {version}) was compiled with an invalid non-zero minor version")
            }
        }
    }
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message("<Unknown>"))
    }
}

impl std::error::Error for FormatError {}

/// Returns a `Cause::Malformed` unless the condition holds.
///
/// The message ends with "in class file" and the name, unless it is given as the parts before and after the name.
macro_rules! ensure {
    ($condition:expr, [$($before:tt)*], [$($after:tt)*]) => {
        if !$condition {
            return Err($crate::FormatError::malformed(format_args!($($before)*), format_args!($($after)*)));
        }
    };
    ($condition:expr, $($message:tt)*) => {
        ensure!($condition, ["{} in class file ", format_args!($($message)*)], [""])
    };
}
pub(crate) use ensure;
