//! The account of resident memory.

mod support;

use std::collections::HashMap;
use std::fs;

use support::IJEN;

/// Uses 32 MiB of the kind that it is given, and prints what the kernel says is resident.
const MAIN: &str = r#"
import java.nio.*;
import java.nio.channels.FileChannel;
import java.nio.file.*;
import java.util.*;
import java.util.zip.*;
public class Main {
    static final int SIZE = 32 << 20;
    static final List<Object> KEPT = new ArrayList<>();
    static int descend(int depth) { return depth == 0 ? 0 : descend(depth - 1) + 1; }
    static void end() throws Exception {
        // The first time loads classes.
        for (int time = 0; time < 2; time++) {
            for (String line : Files.readAllLines(Path.of("/proc/self/smaps_rollup"))) {
                if (line.startsWith("Rss:")) System.out.println("Kernel  " + line.split(" +")[1]);
            }
        }
        System.exit(0);
    }
    public static void main(String[] args) throws Exception {
        byte[] block = new byte[4096];
        switch (args[0]) {
            case "Java heap" -> { byte[] array = new byte[SIZE]; Arrays.fill(array, (byte) 1); KEPT.add(array); }
            case "Allocator" -> KEPT.add(ByteBuffer.allocateDirect(SIZE));
            case "Other files" -> {
                var file = FileChannel.open(Files.write(Path.of("data"), block), StandardOpenOption.READ, StandardOpenOption.WRITE);
                var mapped = file.map(FileChannel.MapMode.READ_WRITE, 0, SIZE);
                while (mapped.hasRemaining()) mapped.put(block);
                KEPT.add(mapped);
            }
            case "Stacks" -> {
                var thread = new Thread(null, () -> {
                    try { descend(-1); } catch (StackOverflowError expected) {}
                    try { end(); } catch (Exception e) { throw new Error(e); }
                }, "deep", SIZE);
                thread.start();
                thread.join();
            }
            case "Class data" -> {
                byte[] bytes = Files.readAllBytes(Path.of("Main.class"));
                for (int size = 0; size < SIZE; size += bytes.length) {
                    KEPT.add(new ClassLoader() { Object type = defineClass("Main", bytes, 0, bytes.length); });
                }
            }
            case "inflaters" -> {
                var deflater = new Deflater();
                deflater.setInput(block);
                deflater.finish();
                byte[] packed = Arrays.copyOf(block, deflater.deflate(block));
                for (int n = 0; n < 2000; n++) {
                    var inflater = new Inflater();
                    inflater.setInput(packed);
                    inflater.inflate(new byte[n % 2 == 0 ? 5000 : 100]);
                    if (!inflater.finished()) inflater.reset();
                    KEPT.add(inflater);
                }
            }
            default -> {}
        }
        end();
    }
}"#;

const MIB: i64 = 1024;

struct Program(tempfile::TempDir);

impl Program {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("Main.java"), MAIN).unwrap();
        support::tool("javac", |javac| javac.current_dir(&folder).arg("Main.java"));
        Self(folder)
    }

    /// The resident KiB of each row. The rows must add up.
    fn account(&self, cache: &str, kind: &str) -> HashMap<String, i64> {
        let mut command = support::command(IJEN);
        command.current_dir(&self.0).args(["--cache", cache, "--cache-dir", "cache"]);
        command.args(["-XX:NativeMemoryTracking=summary", "-XX:+PrintNMTStatistics", "Main", kind]);
        let output = command.output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
        let row = |line: &str| {
            let (label, figures) = line.split_once("  ")?;
            Some((label.to_owned(), figures.split_whitespace().next()?.parse::<i64>().ok()?))
        };
        let mut rows: HashMap<_, _> = text.lines().filter_map(row).collect();
        let [total, peak, kernel] = ["Total", "Peak", "Kernel"].map(|label| rows.remove(label).unwrap());
        assert!(rows.values().sum::<i64>() == total && total <= peak && (total - kernel).abs() < 3 * MIB, "{text}");
        rows
    }
}

#[test]
fn memory_is_counted_under_its_own_kind() {
    let program = Program::new();
    let plain = program.account("off", "nothing");
    assert!(
        ["Profiles", "Code", "lib/modules", "Executable", "Libraries"].iter().all(|&row| plain[row] > 0),
        "{plain:?}"
    );
    for kind in ["Java heap", "Allocator", "Other files", "Stacks", "Class data"] {
        let rows = program.account("off", kind);
        let most_grown = rows.keys().max_by_key(|&row| rows[row] - plain[row]).unwrap();
        assert!(most_grown == kind && rows[kind] - plain[kind] > 30 * MIB, "{kind}: {rows:?}");
    }
}

#[test]
fn an_inflater_at_rest_holds_no_window() {
    let rows = Program::new().account("off", "inflaters");
    assert!(rows["Allocator"] < 8 * MIB, "{rows:?}");
}

#[test]
fn the_classes_of_a_boot_image_are_not_read_from_the_jdk() {
    let program = Program::new();
    let [first, .., warm] = [(); 3].map(|()| program.account("on", "nothing"));
    assert!(first["Boot image"] == 0 && warm["Boot image"] > MIB, "{first:?} {warm:?}");
    assert!(warm["lib/modules"] < first["lib/modules"] / 2, "{first:?} {warm:?}");
}
