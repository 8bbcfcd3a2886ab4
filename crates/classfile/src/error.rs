//! Why a class file was refused.

use std::fmt;

use crate::Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FormatError {
    Truncated,
    /// Any other breach of JVMS 4.8. The message names the class between these two parts.
    Malformed(Box<[String; 2]>),
    /// The file is a `module-info`, which JVMS 5.3.5 refuses with `NoClassDefFoundError`.
    ModuleDescriptor,
    UnsupportedVersion(Version),
    PreviewNotEnabled(Version),
}

impl FormatError {
    #[cold]
    pub(crate) fn malformed(before: fmt::Arguments<'_>, after: fmt::Arguments<'_>) -> Self {
        Self::Malformed(Box::new([before.to_string(), after.to_string()]))
    }

    /// The internal name of the error to throw.
    pub fn java_class(&self) -> &'static str {
        match self {
            Self::Truncated | Self::Malformed(_) => "java/lang/ClassFormatError",
            Self::ModuleDescriptor => "java/lang/NoClassDefFoundError",
            Self::UnsupportedVersion(_) | Self::PreviewNotEnabled(_) => "java/lang/UnsupportedClassVersionError",
        }
    }

    /// The message of that error, for a class that was being loaded as `class`.
    pub fn message(&self, class: &str) -> String {
        let newest = Version::NEWEST_MAJOR;
        match *self {
            Self::Truncated => "Truncated class file".into(),
            Self::Malformed(ref parts) => parts.join(class),
            Self::ModuleDescriptor => format!("{class} is not a class because access_flag ACC_MODULE is set"),
            Self::PreviewNotEnabled(version) => format!(
                "Preview features are not enabled for {class} (class file version {version}). \
                 Try running with '--enable-preview'"
            ),
            Self::UnsupportedVersion(version) if version.major < Version::OLDEST_MAJOR => {
                format!("{class} (class file version {version}) was compiled with an invalid major version")
            }
            Self::UnsupportedVersion(version) if version.major > newest => format!(
                "{class} has been compiled by a more recent version of the Java Runtime (class file version \
                 {version}), this version of the Java Runtime only recognizes class file versions up to {newest}.0"
            ),
            Self::UnsupportedVersion(version) if version.minor == Version::PREVIEW_MINOR => format!(
                "{class} (class file version {version}) was compiled with preview features that are unsupported. \
                 This version of the Java Runtime only recognizes preview features for class file version \
                 {newest}.65535"
            ),
            Self::UnsupportedVersion(version) => {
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

/// Returns a `FormatError::Malformed` unless the condition holds.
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
