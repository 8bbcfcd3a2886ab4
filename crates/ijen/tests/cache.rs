//! The cache never changes a result, whatever changes or breaks between runs.

mod support;

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use support::IJEN;

/// `step` is hot before `Late` is loaded and again after, so its code is installed ahead of that class.
const MAIN: &str = r#"
import java.util.function.LongUnaryOperator;
public class Main {
    static final int SMALL = Integer.getInteger("small", 3);
    static final long SECRET = Long.getLong("secret", 0);
    static final String WORD = System.getenv().getOrDefault("WORD", "none");
    static final int PIN = Integer.getInteger("pin", 0);
    static final boolean FLAG = Boolean.getBoolean("flag");

    static long step(Object any, Shape shape, int n) {
        long sum = shape.area(n) + SMALL + (SECRET ^ n) % 7 + WORD.charAt(0) + (FLAG ? 1 : 0) + (PIN ^ n);
        if (any != null && any instanceof Unseen) sum++;
        if (n < 0) sum += Late.TABLE[n & 1] + Late.SCALE * ((LongUnaryOperator) x -> x + n).applyAsLong(2);
        return sum;
    }

    static long heat(Object any, Shape shape, int sign) {
        long sum = 0;
        for (int n = 1; n < 30_000; n++) sum += step(any, shape, sign * n);
        return sum;
    }

    public static void main(String[] args) {
        System.out.println(heat(null, new Square(), 1));
        System.out.println(heat("", new Late(), -1) + heat("", new Square(), -1));
        System.out.println(java.util.Locale.getDefault() + " " + System.getProperty("user.dir") + " " + args.length);
    }
}
class Square extends Shape { long area(int n) { return n * 2L; } }
class Unseen {}
"#;

const SHAPE: &str = "abstract class Shape { abstract long area(int n); }";

const LATE: &str = r#"class Late extends Shape {
    static final int SCALE = Integer.getInteger("scale", 5);
    static final int[] TABLE = {7, 9};
    static { System.out.println("Late"); }
    int width = 11, depth = 2;
    long area(int n) { return n * width - depth; }
}"#;

/// Runs `Main` in a loader that prints each name that it is asked for.
const WATCHER: &str = r#"public class Watcher extends java.net.URLClassLoader {
    Watcher() throws Exception { super(new java.net.URL[] {new java.io.File("classes").toURI().toURL()}, null); }
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        System.out.println(name);
        return super.loadClass(name, resolve);
    }
    public static void main(String[] args) throws Exception {
        new Watcher().loadClass("Main").getMethod("main", String[].class).invoke(null, (Object) args);
    }
}"#;

struct Project {
    folder: tempfile::TempDir,
    main: &'static str,
    hot_method: &'static str,
}

impl Project {
    /// With a cache that has seen two runs.
    fn warmed(main: &'static str, options: &[&str]) -> Self {
        // The code of `step` waits until a watching loader has been asked for all that it names.
        let hot_method = if main == "Watcher" { "Square::area" } else { "Main::step" };
        Self::of(&[("Main", MAIN), ("Shape", SHAPE), ("Late", LATE), ("Watcher", WATCHER)], main, hot_method, options)
    }

    fn of(sources: &[(&str, &str)], main: &'static str, hot_method: &'static str, options: &[&str]) -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap(), main, hot_method };
        project.compile(sources);
        (0..2).for_each(|_| project.check(&[&["-Xbatch"], options].concat()));
        assert!(project.uses_cached_code(options));
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn compile(&self, sources: &[(&str, &str)]) {
        let write = |&(name, text): &(&str, &str)| {
            let path = self.path(&format!("{name}.java"));
            fs::write(&path, text).map(|()| path).unwrap()
        };
        let options = ["-cp", "classes", "-d", "classes"];
        support::tool("javac", |javac| javac.current_dir(&self.folder).args(options).args(sources.iter().map(write)));
    }

    fn command(&self, options: &[&str]) -> Command {
        self.command_of(IJEN.as_ref(), options)
    }

    fn command_of(&self, executable: &Path, options: &[&str]) -> Command {
        let mut command = support::command(executable);
        command.current_dir(&self.folder).env("IJEN_CACHE", "on").env("IJEN_CACHE_DIR", self.path("cache"));
        command.env("WORD", "tamarind-4417").args(["-cp", "classes"]).args(options).args([self.main, "quince-9921"]);
        command
    }

    fn run(&self, options: &[&str]) -> String {
        outcome(&mut self.command(options))
    }

    fn expected(&self, options: &[&str]) -> String {
        self.run(&[options, &["-Xint", "--cache=off"]].concat())
    }

    fn check(&self, options: &[&str]) {
        assert_eq!(self.run(options), self.expected(options), "{options:?}");
    }

    fn uses_cached_code(&self, options: &[&str]) -> bool {
        let log = self.run(&[options, &["--cache=read-only", "-XX:+PrintCompilation"]].concat());
        log.lines().any(|line| line.contains(self.hot_method) && line.ends_with("taken from the cache"))
    }

    fn cache_files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let mut paths: Vec<_> = fs::read_dir(self.path("cache")).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }
}

/// The standard output, the messages of any exceptions, and the status.
fn outcome(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (text, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    format!("{text}{}[{}]", errors.lines().filter(|line| !line.starts_with('\t')).collect::<String>(), output.status)
}

const READ_ONLY: &str = "--cache=read-only";

#[test]
fn other_settings_give_other_results() {
    let project = Project::warmed("Main", &[]);
    let settings = [
        "-Dsmall=4",
        "-Dflag=true",
        "-Dsecret=12345678901",
        "-Dscale=6",
        "-Duser.language=tr",
        "-Dfile.encoding=UTF-16",
    ];
    for option in
        settings.into_iter().chain(["--add-opens=java.base/java.lang=ALL-UNNAMED", "-XX:ActiveProcessorCount=7"])
    {
        project.check(&[READ_ONLY, option]);
    }
}

#[test]
fn a_class_may_change_behind_its_size_and_time() {
    let project = Project::warmed("Main", &[]);
    let (class, before) = (project.path("classes/Late.class"), project.run(&[READ_ONLY]));
    let status = fs::metadata(&class).unwrap();
    for edited in
        [LATE.replace("n * width", "n + width"), LATE.replace("width = 11, depth = 2", "depth = 3, width = 11")]
    {
        project.compile(&[("Late", &edited)]);
        File::open(&class).unwrap().set_modified(status.modified().unwrap()).unwrap();
        assert_eq!(fs::metadata(&class).unwrap().len(), status.len());
        assert_ne!(project.expected(&[]), before);
        project.check(&[READ_ONLY]);
    }
}

#[test]
fn a_jar_may_change_behind_its_size_and_time() {
    let project = Project::warmed("Main", &[]);
    let pack = || {
        let arguments = ["--create", "--date=2020-01-01T00:00:00Z", "--file=app.jar", "-C", "classes", "."];
        support::tool("jar", |jar| jar.current_dir(&project.folder).args(arguments));
        File::open(project.path("app.jar")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    pack();
    project.run(&["--cache-clear"]);
    let options = ["-cp", "app.jar", "-Xbatch"];
    (0..3).for_each(|_| project.check(&options));
    let late = fs::read(project.path("classes/Late.class")).unwrap();
    assert!(project.cache_files().iter().any(|file| file.1.windows(late.len()).any(|window| window == late)));

    let before = project.run(&options);
    project.compile(&[("Late", &LATE.replace("n * width", "n + width"))]);
    pack();
    assert_ne!(project.run(&options), before);
    project.check(&options);
}

/// Overwrites part of a file, and keeps its time. `find` gives the position.
fn patch(path: &Path, find: impl Fn(&[u8]) -> Option<usize>, replacement: &[u8]) {
    let (position, status) = (find(&fs::read(path).unwrap()).unwrap(), fs::metadata(path).unwrap());
    let file = File::options().write(true).open(path).unwrap();
    file.write_all_at(replacement, position as u64).unwrap();
    file.set_modified(status.modified().unwrap()).unwrap();
}

#[test]
fn the_jdk_may_change_behind_its_size_and_time() {
    let main = "public class Main {
        static String step() { return java.util.Optional.empty().toString(); }
        public static void main(String[] args) { for (int n = 0; n < 30_000; n++) step(); System.out.println(step()); }
    }";
    let project = Project::of(&[("Main", main)], "Main", "Main::step", &[]);
    let (home, modules) = (&support::JDK.home, project.path("jdk/lib/modules"));
    fs::create_dir_all(project.path("jdk/lib")).unwrap();
    let libraries =
        fs::read_dir(home.join("lib")).unwrap().map(|entry| Path::new("lib").join(entry.unwrap().file_name()));
    for name in libraries.filter(|name| !name.ends_with("modules")).chain(["release".into()]) {
        symlink(home.join(&name), project.path("jdk").join(name)).unwrap();
    }
    fs::write(&modules, fs::read(home.join("lib/modules")).unwrap()).unwrap();
    (0..2).for_each(|_| assert_eq!(project.run(&["--jdk", "jdk"]), "Optional.empty\n[exit status: 0]"));
    patch(&modules, |bytes| memchr::memmem::find(bytes, b"\x00\x0eOptional.empty"), b"\x00\x0eOPT");
    assert_eq!(project.run(&["--jdk", "jdk"]), "OPTional.empty\n[exit status: 0]");
}

#[test]
fn code_is_not_for_another_build_or_processor() {
    let project = Project::warmed("Main", &[]);
    assert_eq!(project.uses_cached_code(&["-XX:UseAVX=0"]), !is_x86_feature_detected!("avx"));
    project.check(&["-XX:UseAVX=0", "-Xbatch"]);

    // A file that this process has open for writing could not be run while another test starts a child.
    let copy = project.path("ijen");
    assert!(Command::new("cp").arg(IJEN).arg(&copy).status().unwrap().success());
    let takes_code =
        || outcome(&mut project.command_of(&copy, &[READ_ONLY, "-XX:+PrintCompilation"])).contains("taken from");
    assert!(takes_code());
    let edited = project.path("edited");
    fs::copy(IJEN, &edited).unwrap();
    patch(&edited, |bytes| memchr::memmem::find(bytes, b"\x03\0\0\0GNU\0").map(|note| note + 8), b"other id");
    assert!(Command::new("cp").arg(edited).arg(&copy).status().unwrap().success());
    assert!(!takes_code());
    assert_eq!(outcome(&mut project.command_of(&copy, &[])), project.expected(&[]));
}

#[test]
fn classes_keep_their_source_signers_and_seal() {
    let main = r#"package p; public class Main {
        static int step(int n) { return new Part().size() + n; }
        public static void main(String[] args) throws Exception {
            for (int n = 0; n < 30_000; n++) step(n);
            var source = Part.class.getProtectionDomain().getCodeSource();
            System.out.println(source.getLocation().getPath().replaceAll(".*/", "") + " " + (Part.class.getSigners() != null) + " " + Part.class.getPackage().isSealed());
        }
    }
    class Part { int size() { return 1; } }"#;
    let project = Project::of(&[("Main", main)], "p.Main", "Main::step", &[]);
    let tool = |name, words: &str| support::tool(name, |tool| tool.current_dir(&project.folder).args(words.split(' ')));
    fs::write(project.path("sealed.txt"), "Sealed: true\n").unwrap();
    tool("jar", "--create --file=plain.jar -C classes p");
    tool("jar", "--create --file=signed.jar --manifest=sealed.txt -C classes p");
    tool("keytool", "-genkeypair -keyalg EC -keystore keys -storepass testing -alias test -dname CN=test");
    tool("jarsigner", "-keystore keys -storepass testing signed.jar test");
    for (jar, is_signed) in [("plain.jar", false), ("signed.jar", true), ("signed.jar", true), ("plain.jar", false)] {
        assert_eq!(project.run(&["-cp", jar]), format!("{jar} {is_signed} {is_signed}\n[exit status: 0]"));
    }
    assert!(project.uses_cached_code(&["-cp", "signed.jar"]));
}

#[test]
fn a_server_saves_as_it_goes() {
    let main = r#"public class Main {
        static int step(int n) { return n * n; }
        public static void main(String[] args) throws Exception {
            for (int n = 0; n < 30_000; n++) step(n);
            while (Boolean.getBoolean("serve")) Thread.sleep(1000);
        }
    }"#;
    let project = Project::of(&[("Main", main)], "Main", "Main::step", &[]);
    project.run(&["--cache-clear"]);
    let mut server = Command::new(IJEN);
    server.current_dir(&project.folder).env("JAVA_HOME", &support::JDK.home);
    let mut server = server
        .args(["--cache=on", "--cache-dir=cache", "-Xbatch", "-Dserve=true", "-cp", "classes", "Main"])
        .spawn()
        .unwrap();
    let has_saved = (0..120).any(|_| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        project.uses_cached_code(&[])
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(has_saved);
}

#[test]
fn a_class_may_go_missing_or_stop_verifying() {
    let project = Project::warmed("Main", &[]);
    fs::remove_file(project.path("classes/Unseen.class")).unwrap();
    assert!(project.run(&[READ_ONLY]).contains("NoClassDefFoundError: Unseen"));
    project.compile(&[("Late", "class Late {}")]);
    assert!(project.run(&[READ_ONLY]).contains("VerifyError"));
    project.check(&[READ_ONLY]);
}

#[test]
fn a_loader_is_asked_for_the_same_names_in_the_same_order() {
    let project = Project::warmed("Watcher", &[]);
    project.check(&[]);
    project.check(&[]);
}

#[test]
fn moving_a_program_loses_nothing() {
    let project = Project::warmed("Main", &[]);
    fs::rename(project.path("classes"), project.path("elsewhere")).unwrap();
    assert!(project.uses_cached_code(&["-cp", "elsewhere"]));
}

#[test]
fn the_programs_data_stays_out_of_it() {
    let secret = 0x1357_9BDF_2468_ACE1_i64;
    let project = Project::warmed("Main", &[&format!("-Dsecret={secret}"), "-Dpin=48213"]);
    let folder = project.folder.path().to_str().unwrap();
    for (path, bytes) in project.cache_files() {
        for private in [&secret.to_le_bytes()[..], b"tamarind", b"quince", folder.as_bytes()] {
            assert!(!bytes.windows(private.len()).any(|window| window == private), "{path:?} holds {private:?}");
        }
        // Four bytes turn up by chance in a file the size of the image, which holds no code.
        let is_code = path.to_str().unwrap().contains("/code-");
        assert!(!is_code || !bytes.windows(4).any(|window| window == 48213_i32.to_le_bytes()));
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn damaged_files_are_passed_over() {
    let project = Project::warmed("Main", &[]);
    let (files, expected) = (project.cache_files(), project.expected(&[]));
    for round in 0..8 {
        for (path, bytes) in &files {
            let mut damaged = bytes.clone();
            match round % 2 {
                0 => damaged.truncate(bytes.len() * round / 8),
                _ => damaged.iter_mut().skip(bytes.len() * (round - 1) / 8).step_by(997).for_each(|byte| *byte ^= 1),
            }
            let _ = fs::remove_file(path);
            fs::write(path, damaged).unwrap();
        }
        assert_eq!(project.run(&[]), expected, "round {round}");
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    let project = Project::warmed("Main", &[]);
    let (files, expected) = (project.cache_files(), project.expected(&[]));
    assert_eq!(project.run(&[READ_ONLY, "-Dsmall=9", "-Xbatch"]), project.expected(&["-Dsmall=9"]));
    assert!(project.cache_files() == files);

    assert_eq!(project.run(&["--cache-dir", "Main.java/below-a-file"]), expected);
    let mut homeless = project.command(&[]);
    assert_eq!(
        outcome(homeless.env_remove("IJEN_CACHE_DIR").env_remove("HOME").env_remove("XDG_CACHE_HOME")),
        expected
    );
    // A limit on the size of files fails writes as a full disk does.
    let mut limited = support::command("sh");
    let script = r#"ulimit -f 4; exec "$0" --cache on --cache-dir small -cp classes Main one"#;
    assert_eq!(outcome(limited.current_dir(&project.folder).env("WORD", "t").args(["-c", script, IJEN])), expected);
}

#[test]
fn one_that_others_can_write_is_ignored() {
    let project = Project::warmed("Main", &[]);
    fs::set_permissions(project.path("cache"), fs::Permissions::from_mode(0o777)).unwrap();
    assert!(!project.uses_cached_code(&[]));
    project.check(&[]);
}

#[test]
fn many_runs_share_it_while_it_is_cleared() {
    let project = Project::warmed("Main", &[]);
    let expected = project.expected(&[]);
    let spawn = |_| project.command(&[]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let children: Vec<_> = (0..6).map(spawn).collect();
    assert!(project.run(&["--cache-clear"]).starts_with("Cleared "));
    for output in children.into_iter().map(|child| child.wait_with_output().unwrap()) {
        assert_eq!(format!("{}[{}]", String::from_utf8_lossy(&output.stdout), output.status), expected);
        assert!(output.stderr.is_empty());
    }
    project.run(&["--cache-clear"]);
    assert!(project.run(&["--cache-info", "--cache-size=2m"]).contains("Files:  0\nSize:   0.0 MiB of 2.0 MiB"));
    assert!(
        project.run(&["--cache=sometimes"]).starts_with("Error: --cache must be on, off or read-only, not 'sometimes'")
    );
}

#[test]
fn a_lambda_is_checked_again_when_its_types_change() {
    let main = r#"public class Main {
        static Maker step(int n) { return Made::new; }
        static Maker capture(long wide, Made made) { return () -> wide > 0 ? made : null; }
        public static void main(String[] args) {
            for (int n = 0; n < 30_000; n++) step(n);
            Maker maker = capture(1, new Made());
            System.out.println((step(0) == step(1)) + " " + maker.make().getClass() + " " + maker.getClass().getDeclaredMethods().length);
            System.out.println(maker.getClass().getNestHost() + " " + (maker.getClass().getProtectionDomain() == Main.class.getProtectionDomain()));
        }
    }
    class Base {}
    interface Maker { Base make(); }"#;
    let project = Project::of(&[("Main", main), ("Made", "class Made extends Base {}")], "Main", "Main::step", &[]);
    assert_eq!(project.run(&[]), "true class Made 1\nclass Main true\n[exit status: 0]");
    assert!(project.cache_files().iter().any(|file| file.1.windows(12).any(|window| window == b"Main$$Lambda")));
    project.compile(&[("Made", "class Made {}")]);
    assert!(project.run(&[READ_ONLY]).contains("Error"));
    project.check(&[READ_ONLY]);
}

#[test]
fn a_lambda_whose_interface_fails_to_initialise_fails_as_it_would_anew() {
    let main = r#"public class Main {
        interface Job { int LIMIT = Integer.parseInt(System.getProperty("limit", "1")); int get(); default void other() {} }
        static int step(Job job) { return job.get(); }
        public static void main(String[] args) { for (int n = 0; n < 30_000; n++) step(() -> 1); }
    }"#;
    Project::of(&[("Main", main)], "Main", "Main::step", &[]).check(&["-Dlimit=none"]);
}

#[test]
fn a_class_may_come_to_hide_a_static_that_it_inherited() {
    let main = "public class Main {
        static int step() { return Sub.f() + Sub.x; }
        public static void main(String[] args) { long sum = Base.f(); for (int n = 0; n < 30_000; n++) sum += step(); System.out.println(sum); }
    }
    class Base { static int x = 1; static int f() { return 2; } }";
    let project = Project::of(&[("Main", main), ("Sub", "class Sub extends Base {}")], "Main", "Main::step", &[]);
    project.compile(&[("Sub", "class Sub extends Base { static int x = 10; static int f() { return 20; } }")]);
    assert_eq!(project.run(&[]), "900002\n[exit status: 0]");
}

#[test]
fn an_instance_that_escapes_its_initialiser_waits_for_the_statics() {
    let main = r#"public class Main {
        static class Slow {
            static int value;
            static Thread reader;
            static { if (Boolean.getBoolean("race")) reader = race(new Slow()); value = 7; }
            int step() { return value; }
        }
        static Thread race(Slow early) {
            Thread reader = new Thread(() -> System.out.println(early.step()));
            reader.start();
            try { reader.join(300); } catch (InterruptedException e) { throw new Error(e); }
            return reader;
        }
        public static void main(String[] args) { Slow slow = new Slow(); for (int n = 0; n < 30_000; n++) slow.step(); }
    }"#;
    let project = Project::of(&[("Main", main)], "Main", "Slow::step", &[]);
    assert_eq!(project.run(&["-Drace=true"]), "7\n[exit status: 0]");
}

#[test]
fn a_parent_loader_may_change_a_type_that_its_child_only_declares() {
    let main = r#"public class Main {
        public static void main(String[] args) throws Exception {
            var child = new java.net.URLClassLoader(new java.net.URL[] {new java.io.File("plugin/").toURI().toURL()});
            ((java.util.function.Consumer<Object>) child.loadClass("Plugin").getConstructor().newInstance()).accept(new Holder());
        }
    }"#;
    let plugin = r#"public class Plugin implements java.util.function.Consumer<Object> {
        static boolean step(Holder holder) { return pass(holder.get()); }
        static boolean pass(Part part) { return (Object) part instanceof Kind; }
        public void accept(Object holder) {
            if (Boolean.getBoolean("ask")) new Part();
            int count = 0;
            for (int n = 0; n < 30_000; n++) if (step((Holder) holder)) count++;
            System.out.println(count);
        }
    }"#;
    let holder = "public class Holder { Part part = new Part(); public Part get() { return part; } }";
    let project = Project { folder: tempfile::tempdir().unwrap(), main: "Main", hot_method: "Plugin::step" };
    let [kind, part] = [("Kind", "public class Kind {}"), ("Part", "public class Part extends Kind {}")];
    project.compile(&[("Main", main), ("Plugin", plugin), ("Holder", holder), kind, part]);
    fs::create_dir(project.path("plugin")).unwrap();
    fs::rename(project.path("classes/Plugin.class"), project.path("plugin/Plugin.class")).unwrap();
    (0..2).for_each(|_| project.check(&["-Xbatch", "-Dask=true"]));
    assert!(project.uses_cached_code(&["-Dask=true"]));
    project.compile(&[("Part", "public class Part {}")]);
    assert_eq!(project.run(&[]), "0\n[exit status: 0]");
}

#[test]
fn no_thread_of_the_program_runs_while_it_is_written() {
    let main = r#"public class Main {
        static int step(int n) { return String.format("%d %.2f", n, n / 3.0).replaceAll("[1-3]+", "x").length(); }
        public static void main(String[] args) throws Exception {
            for (int n = 0; n < 5000; n++) step(n);
            // The watchdog acts as soon as the cache has been written.
            java.io.File cache = new java.io.File("cache");
            Thread watchdog = new Thread(() -> {
                for (long before = cache.lastModified(); cache.lastModified() == before;) Thread.onSpinWait();
                Runtime.getRuntime().halt(9);
            });
            watchdog.setDaemon(true);
            if (Boolean.getBoolean("watch")) watchdog.start();
        }
    }"#;
    let project = Project::of(&[("Main", main)], "Main", "Main::step", &[]);
    project.run(&["--cache-clear"]);
    (0..3).for_each(|_| assert_eq!(project.run(&["-Dwatch=true"]), "[exit status: 0]"));
}

#[test]
fn a_run_that_is_killed_while_writing_does_no_harm() {
    let project = Project::warmed("Main", &[]);
    let expected = project.expected(&[]);
    for _ in 0..4 {
        project.run(&["--cache-clear"]);
        project.run(&[]);
        let mut ijen = Command::new(IJEN);
        ijen.current_dir(&project.folder).env("JAVA_HOME", &support::JDK.home).stdout(Stdio::null());
        let mut child = ijen.args(["--cache=on", "--cache-dir=cache", "-cp", "classes", "Main"]).spawn().unwrap();
        let is_partial = |entry: fs::DirEntry| {
            entry.file_name().to_str().unwrap().starts_with("partial-") && entry.metadata().is_ok_and(|it| it.len() > 0)
        };
        while child.try_wait().unwrap().is_none() {
            if fs::read_dir(project.path("cache")).unwrap().flatten().any(is_partial) {
                child.kill().unwrap();
            }
        }
        assert_eq!(project.run(&[]), expected);
    }
}
