//! A run from a boot image is the same as one that boots the JDK from nothing.

mod support;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use support::IJEN;

/// Prints what the library learns as it boots.
const MAIN: &str = r#"
import java.util.*;
public class Main {
    static Object attempt(java.util.concurrent.Callable<?> action) {
        try { return action.call(); } catch (Throwable e) { return e.getClass(); }
    }
    static Object field(String owner, String name) {
        return attempt(() -> { var field = Class.forName(owner).getDeclaredField(name); field.setAccessible(true); return field.get(null); });
    }
    public static void main(String[] args) throws Exception {
        if (args.length > 0) {
            System.out.println(Set.of(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17) + " " + new Random().nextLong());
            return;
        }
        System.out.println(new TreeMap<>(System.getProperties()));
        System.out.println(java.nio.charset.Charset.defaultCharset() + " " + System.out.charset() + " \u00e9 " + Locale.getDefault());
        System.out.println(new java.io.File("x").getAbsolutePath() + " " + java.nio.file.Path.of("x").toAbsolutePath());
        var file = java.nio.file.Files.createTempFile(java.nio.file.Path.of(System.getProperty("java.class.path")), "t", "");
        System.out.println(attempt(() -> java.nio.file.Files.move(file, file.resolveSibling("caf\u00e9")).toFile().delete()));
        file.toFile().delete();
        System.out.println(field("java.util.concurrent.ConcurrentHashMap", "NCPU") + " " + field("java.util.HashSet", "serialVersionUID"));
        System.out.println(field("java.lang.ThreadLocal$ThreadLocalMap", "$assertionsDisabled") + " " + (Integer.valueOf(500) == Integer.valueOf(500)));
        System.out.println(attempt(() -> java.nio.ByteBuffer.allocateDirect(2 << 20).capacity()));
        System.out.println(ModuleLayer.boot().modules().size() + " " + Main.class.getModule().isNativeAccessEnabled());
        Class<?> date = java.sql.Date.class;
        System.out.println(date.getClassLoader().getName() + " " + date.getProtectionDomain().getCodeSource() + " " + date.getPackage());
        System.out.println(date.getProtectionDomain() == java.sql.Time.class.getProtectionDomain());
        System.out.println(ServiceLoader.load(java.nio.file.spi.FileSystemProvider.class).stream().count());
        System.out.println(ClassLoader.getSystemClassLoader().getClass() + " " + Thread.currentThread());
        System.out.println(new TreeSet<>(Thread.getAllStackTraces().keySet().stream().map(Thread::toString).toList()));
        var queue = new java.lang.ref.ReferenceQueue<Object>();
        var weak = new java.lang.ref.WeakReference<>(new Object(), queue);
        System.gc();
        System.out.println((queue.remove() == weak) + " " + ("java.base" == Object.class.getModule().getName().intern()));
    }
    public static class Loader extends ClassLoader { public Loader(ClassLoader parent) { super(parent); } }
}"#;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.path("Main.java"), MAIN).unwrap();
        support::tool("javac", |javac| javac.current_dir(&folder.0).arg("Main.java"));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, mode: &str, options: &[&str]) -> Command {
        let mut command = support::command(IJEN);
        command.current_dir(&self.0).env("IJEN_CACHE", mode).env("IJEN_CACHE_DIR", self.path("cache"));
        command.arg("-cp").arg(self.0.path()).args(options).arg("Main");
        command
    }

    fn images(&self) -> Vec<Vec<u8>> {
        let paths = fs::read_dir(self.path("cache")).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_str().unwrap().contains("/image-")).map(|path| fs::read(path).unwrap()).collect()
    }

    /// Runs until there is an image for these options.
    fn warm(&self, options: &[&str]) {
        (0..2).for_each(|_| self.check("on", options, |_| {}));
    }

    fn check(&self, mode: &str, options: &[&str], adjust: impl Fn(&mut Command)) {
        let [actual, expected] = [mode, "off"].map(|mode| {
            let mut command = self.command(mode, options);
            adjust(&mut command);
            command.output().unwrap()
        });
        assert_eq!(actual, expected, "{options:?}");
    }
}

#[test]
fn each_process_has_its_own_settings() {
    let folder = Folder::new();
    folder.warm(&["-Duser.language=fi", "-Duser.home=/home/medlar-7351"]);
    assert!(matches!(&folder.images()[..], [image] if !image.windows(11).any(|it| it == b"medlar-7351")));
    let settings = [
        "-Duser.language=tr -Dfile.encoding=ISO-8859-1 -Dstdout.encoding=UTF-16 -Dline.separator=|",
        "-Duser.dir=/elsewhere -Djava.io.tmpdir=/missing -XX:MaxDirectMemorySize=1m",
        "--add-opens=java.base/java.util.concurrent=ALL-UNNAMED -XX:ActiveProcessorCount=7",
        "--add-opens=java.base/java.util=ALL-UNNAMED --enable-native-access=ALL-UNNAMED --add-reads=none=java.sql",
        "--add-opens=malformed",
        "--add-opens=java.base/java.lang=ALL-UNNAMED -ea:java.lang...",
        "-Djava.system.class.loader=Main$Loader",
        "-Djava.lang.Integer.IntegerCache.high=1000",
        "--limit-modules=java.sql",
        "-Xbaseline -Xgc-stress=100",
    ];
    for options in settings {
        folder.check("read-only", &options.split(' ').collect::<Vec<_>>(), |_| {});
    }
    folder.check("read-only", &[], |command| _ = command.current_dir(folder.path("cache")).env("LC_ALL", "C"));
}

#[test]
fn other_ways_of_booting_have_their_own_images() {
    let folder = Folder::new();
    folder.warm(&[]);
    folder.warm(&["-esa", "--add-opens=java.base/java.lang=ALL-UNNAMED"]);
    folder.warm(&["--add-modules=jdk.incubator.vector"]);
    assert_eq!(folder.images().len(), 3);
}

#[test]
fn a_jar_may_lie_in_a_folder_of_any_script() {
    let folder = Folder::new();
    fs::create_dir(folder.path("données 資料")).unwrap();
    let arguments = ["--create", "--file=données 資料/app.jar", "--main-class=Main", "Main.class"];
    support::tool("jar", |jar| jar.current_dir(&folder.0).args(arguments));
    for _ in 0..3 {
        assert!(folder.command("on", &["-jar", "données 資料/app.jar"]).output().unwrap().status.success());
    }
    assert_eq!(folder.images().len(), 1);
}

#[test]
fn what_is_random_differs_from_run_to_run() {
    let folder = Folder::new();
    folder.warm(&[]);
    let run = |_| String::from_utf8(folder.command("read-only", &[]).arg("random").output().unwrap().stdout).unwrap();
    let lines: Vec<_> = (0..8).map(run).collect();
    let (orders, numbers): (Vec<_>, Vec<_>) = lines.iter().map(|line| line.rsplit_once(' ').unwrap()).unzip();
    assert!(orders.iter().any(|order| *order != orders[0]) && numbers[0] != numbers[1]);
}

#[test]
fn it_is_made_once_and_grows_with_use() {
    let folder = Folder::new();
    (0..2).for_each(|_| assert!(folder.command("on", &["-version"]).output().unwrap().status.success()));
    let first = folder.images();
    folder.warm(&[]);
    let second = folder.images();
    assert!(second[0].len() > first[0].len());
    folder.warm(&[]);
    assert!(folder.images() == second);
}
