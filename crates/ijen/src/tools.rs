//! The JDK's tools. Each is `java` with a main class, and in a home the executable goes by its file's name.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use ijen::command_line::class_path;

pub struct Tool {
    pub name: &'static str,
    /// The launcher's arguments.
    command: &'static str,
}

const fn tool(name: &'static str, command: &'static str) -> Tool {
    Tool { name, command }
}

const TOOLS: &[Tool] = &[
    tool("jar", "-m jdk.jartool/sun.tools.jar.Main"),
    tool("jarsigner", "-m jdk.jartool/sun.security.tools.jarsigner.Main"),
    tool("javac", "--add-modules=ALL-DEFAULT -m jdk.compiler/com.sun.tools.javac.Main"),
    tool("javadoc", "--add-modules=ALL-DEFAULT -m jdk.javadoc/jdk.javadoc.internal.tool.Main"),
    tool("javap", "-m jdk.jdeps/com.sun.tools.javap.Main"),
    tool("jcmd", "-m jdk.jcmd/sun.tools.jcmd.JCmd"),
    tool(
        "jconsole",
        "--add-opens=java.base/java.io=jdk.jconsole --add-modules=ALL-DEFAULT -Djconsole.showOutputViewer \
         -Djdk.attach.allowAttachSelf=true -m jdk.jconsole/sun.tools.jconsole.JConsole",
    ),
    tool("jdb", "-m jdk.jdi/com.sun.tools.example.debug.tty.TTY"),
    tool("jdeprscan", "-m jdk.jdeps/com.sun.tools.jdeprscan.Main"),
    tool("jdeps", "-m jdk.jdeps/com.sun.tools.jdeps.Main"),
    tool("jfr", "-m jdk.jfr/jdk.jfr.internal.tool.Main"),
    tool("jhsdb", "-m jdk.hotspot.agent/sun.jvm.hotspot.SALauncher"),
    tool("jimage", "-m jdk.jlink/jdk.tools.jimage.Main"),
    tool("jinfo", "-m jdk.jcmd/sun.tools.jinfo.JInfo"),
    tool("jlink", "--add-modules=ALL-DEFAULT -m jdk.jlink/jdk.tools.jlink.internal.Main"),
    tool("jmap", "-m jdk.jcmd/sun.tools.jmap.JMap"),
    tool("jmod", "-m jdk.jlink/jdk.tools.jmod.Main"),
    tool("jnativescan", "-m jdk.jdeps/com.sun.tools.jnativescan.Main"),
    tool("jpackage", "-m jdk.jpackage/jdk.jpackage.main.Main"),
    tool("jps", "-m jdk.jcmd/sun.tools.jps.Jps"),
    tool("jrunscript", "--add-modules=ALL-DEFAULT -m java.scripting/com.sun.tools.script.shell.Main"),
    tool("jshell", "-m jdk.jshell/jdk.internal.jshell.tool.JShellToolProvider"),
    tool("jstack", "-m jdk.jcmd/sun.tools.jstack.JStack"),
    tool("jstat", "-m jdk.jcmd/sun.tools.jstat.Jstat"),
    tool("jstatd", "-m jdk.jstatd/sun.tools.jstatd.Jstatd"),
    tool("jwebserver", "-m jdk.httpserver/sun.net.httpserver.simpleserver.JWebServer"),
    tool("keytool", "-m java.base/sun.security.tools.keytool.Main"),
    tool("rmiregistry", "-m java.rmi/sun.rmi.registry.RegistryImpl"),
    tool("serialver", "-m jdk.compiler/sun.tools.serialver.SerialVer"),
];

impl Tool {
    pub fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    /// These copy the files of the JDK that they run on, and check that none has been replaced.
    pub fn needs_stock_home(&self) -> bool {
        matches!(self.name, "jlink" | "jpackage")
    }

    /// The arguments for `java`. Those that start with `-J` are the VM's, wherever they stand.
    pub fn command_line(&self, arguments: Vec<OsString>, class_path: Option<OsString>) -> Vec<OsString> {
        let (for_vm, mut own): (Vec<_>, Vec<_>) =
            arguments.into_iter().partition(|it| it.as_bytes().starts_with(b"-J"));
        if matches!(self.name, "javac" | "javadoc" | "jdeps" | "jdeprscan" | "jshell" | "jlink" | "jnativescan") {
            expand_class_paths(&mut own);
        }
        // Its usual engine drives a second VM through the debugger's protocol.
        if self.name == "jshell"
            && !own.iter().any(|word| word == "-execution" || word.as_bytes().starts_with(b"--execution"))
        {
            own.insert(0, "--execution=local".into());
        }
        let joined = |start: &str, value: OsString| OsString::from_vec([start.as_bytes(), value.as_bytes()].concat());
        let class_path = class_path.map(|value| joined("-Denv.class.path=", class_path::expand(&value)));
        let for_vm = for_vm.into_iter().map(|word| OsString::from_vec(word.as_bytes()[2..].into()));
        let fixed = ["--disable-@files".into()].into_iter().chain(class_path);
        fixed.chain(for_vm).chain(self.command.split(' ').map(Into::into)).chain(own).collect()
    }
}

fn expand_class_paths(arguments: &mut [OsString]) {
    for index in 0..arguments.len() {
        if index > 0 && ["-cp", "-classpath", "--class-path"].iter().any(|&option| arguments[index - 1] == option) {
            arguments[index] = class_path::expand(&arguments[index]);
        } else if let Some(value) = arguments[index].as_bytes().strip_prefix(b"--class-path=") {
            let value = class_path::expand(std::ffi::OsStr::from_bytes(value));
            arguments[index] = OsString::from_vec([b"--class-path=", value.as_bytes()].concat());
        }
    }
}
