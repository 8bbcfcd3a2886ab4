//! The releases of the class library that Ijen runs on, and how they differ in what they ask of a VM.
//!
//! The rest of the VM is written for the newest, and reads what differs from a [`Release`] without asking which it is.
//! The native methods that only older releases have are in `ijen-jdk`'s `natives::older`.

use ijen_classfile::Version;

use crate::{Value, vm};

#[derive(Debug, PartialEq, Eq)]
pub struct Release {
    pub number: u32,
    pub jni_version: i32,
    /// The module and class that run a source file.
    pub source_launcher: &'static str,
    pub main_methods: MainMethods,
    /// `Thread` keeps its status and settings in a `FieldHolder`, and needs no help with its priority and group.
    pub has_thread_holder: bool,
    /// `StackWalker` fills `ClassFrameInfo` objects. Before that it had a `MemberName` for each frame.
    pub has_class_frames: bool,
    /// The classes whose initialisers start a thread, and so run again after a boot image.
    pub thread_starters: &'static [&'static str],
    /// The classes that a boot image leaves uninitialised, besides those of every release.
    pub initialized_anew: &'static [&'static str],
    /// The statics that a boot image leaves for each process to set, by class, besides those of every release.
    pub set_anew: &'static [(&'static str, &'static str)],
    /// Classes that the VM names, each with the one that stands for it.
    pub(crate) classes: &'static [(&'static str, &'static str)],
    pub(crate) methods: &'static [&'static [OlderMethod]],
}

/// How `LauncherHelper` tells what kind of `main` it has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MainMethods {
    OnlyStatic,
    InBits,
    InFlags,
}

/// A method that the VM calls, as it was.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OlderMethod {
    pub class: &'static str,
    pub name: &'static str,
    /// How the descriptor that the VM names starts.
    pub newer: &'static str,
    pub descriptor: &'static str,
    pub arguments: &'static [Argument],
}

/// What to pass, in terms of the arguments for the newest release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    Given(usize),
    Narrowed(usize),
    Zero,
    Null,
}

use Argument::{Given, Narrowed, Null, Zero};

const JDK_25: Release = Release {
    number: 25,
    jni_version: 24 << 16,
    source_launcher: "jdk.compiler/com.sun.tools.javac.launcher.SourceLauncher",
    main_methods: MainMethods::InFlags,
    has_thread_holder: true,
    has_class_frames: true,
    thread_starters: &[],
    initialized_anew: &[],
    set_anew: &[],
    classes: &[],
    methods: &[],
};

const JDK_21: Release = Release {
    number: 21,
    jni_version: 21 << 16,
    source_launcher: "jdk.compiler/com.sun.tools.javac.launcher.Main",
    main_methods: MainMethods::InBits,
    has_class_frames: false,
    // Each call site registers with its cleaner.
    initialized_anew: &["jdk/internal/ref/CleanerFactory", "jdk/internal/misc/InnocuousThread"],
    set_anew: &[("java/lang/System", "initialErrStream")],
    methods: &[UNTIL_21],
    ..JDK_25
};

const JDK_17: Release = Release {
    number: 17,
    jni_version: 10 << 16,
    main_methods: MainMethods::OnlyStatic,
    has_thread_holder: false,
    thread_starters: &["java/lang/ref/Reference", "java/lang/ref/Finalizer"],
    initialized_anew: &[
        "jdk/internal/ref/CleanerFactory",
        "jdk/internal/misc/InnocuousThread",
        "java/util/Locale",
        "java/util/Locale$Cache",
        "sun/util/locale/BaseLocale$Cache",
    ],
    set_anew: &[("java/lang/System", "initialErrStream"), ("jdk/internal/reflect/ReflectionFactory", "initted")],
    classes: &[("java/lang/Thread$FieldHolder", "java/lang/Thread")],
    methods: &[UNTIL_21, UNTIL_17],
    ..JDK_21
};

const UNTIL_21: &[OlderMethod] = &[OlderMethod {
    class: "java/lang/ClassLoader",
    name: "findNative",
    newer: "",
    descriptor: "(Ljava/lang/ClassLoader;Ljava/lang/String;)J",
    arguments: &[Given(0), Given(2)],
}];

const UNTIL_17: &[OlderMethod] = &[
    OlderMethod {
        class: "java/lang/invoke/MethodHandleNatives",
        name: "linkCallSite",
        newer: "",
        descriptor: "(Ljava/lang/Object;ILjava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;\
                     [Ljava/lang/Object;)Ljava/lang/invoke/MemberName;",
        arguments: &[Given(0), Zero, Given(1), Given(2), Given(3), Given(4), Given(5)],
    },
    OlderMethod {
        class: "java/lang/invoke/MethodHandleNatives",
        name: "linkDynamicConstant",
        newer: "",
        descriptor: "(Ljava/lang/Object;ILjava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;)\
                     Ljava/lang/Object;",
        arguments: &[Given(0), Zero, Given(1), Given(2), Given(3), Given(4)],
    },
    OlderMethod {
        class: "java/lang/ThreadGroup",
        name: "<init>",
        newer: "(Ljava/lang/ThreadGroup;",
        descriptor: "(Ljava/lang/Void;Ljava/lang/ThreadGroup;Ljava/lang/String;)V",
        arguments: &[Null, Given(0), Given(1)],
    },
    OlderMethod {
        class: "java/nio/DirectByteBuffer",
        name: "<init>",
        newer: "(JJ)",
        descriptor: "(JI)V",
        arguments: &[Given(0), Narrowed(1)],
    },
];

impl Release {
    pub const NEWEST: &Self = &JDK_25;

    pub fn numbered(number: u32) -> Option<&'static Self> {
        [&JDK_25, &JDK_21, &JDK_17].into_iter().find(|release| release.number == number)
    }

    /// The newest class files that it takes, which are also the only ones that may use preview features.
    pub fn class_file_major(&self) -> u16 {
        Version::OLDEST_MAJOR + self.number as u16 - 1
    }

    pub(crate) fn class_name(&self, name: &'static str) -> &'static str {
        self.classes.iter().find(|entry| entry.0 == name).map_or(name, |entry| entry.1)
    }

    pub(crate) fn method(&self, class: &str, name: &str, descriptor: &str) -> Option<&'static OlderMethod> {
        let mut methods = self.methods.iter().copied().flatten();
        methods.find(|older| older.name == name && older.class == class && descriptor.starts_with(older.newer))
    }
}

impl Default for &Release {
    fn default() -> Self {
        Release::NEWEST
    }
}

impl OlderMethod {
    pub fn adapt<'s>(&self, given: &[Value<'s>]) -> Vec<Value<'s>> {
        let value = |argument: &Argument| match *argument {
            Given(index) => given[index],
            Narrowed(index) => (given[index].long() as i32).into(),
            Zero => 0.into(),
            Null => Value::Object(None),
        };
        self.arguments.iter().map(value).collect()
    }
}

#[inline]
pub fn release() -> &'static Release {
    vm().options.release
}
