import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.nio.file.*;
import java.util.function.LongUnaryOperator;

/** Loads a class in one loader after another, runs it hot and drops it. Resident memory must stay flat. */
public class LoaderChurn {
    static final int PARTS = 10;
    /** How much higher the second half of the run may peak than the first. */
    static final double WORST_GROWTH = 1.1;

    public static class Work implements LongUnaryOperator {
        static final long[] TABLE = new long[64];

        static long mix(long x) { return x * 0x9e3779b97f4a7c15L + TABLE[(int) (x >>> 58)]++; }

        public long applyAsLong(long x) {
            for (int n = 0; n < 6000; n++) x = mix(x);
            return x;
        }
    }

    static final class Definer extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    static long residentKibibytes() throws Exception {
        return 4 * Long.parseLong(Files.readString(Path.of("/proc/self/statm")).split(" ")[1]);
    }

    public static void main(String[] args) throws Exception {
        int count = args.length > 0 ? Integer.parseInt(args[0]) : 100_000;
        byte[] bytes;
        try (InputStream in = LoaderChurn.class.getResourceAsStream("LoaderChurn$Work.class")) { bytes = in.readAllBytes(); }
        long x = 1;
        long[] halves = new long[2];
        for (int part = 0; part < PARTS; part++) {
            long peak = 0;
            for (int n = 0; n < count / PARTS; n++) {
                x = ((LongUnaryOperator) new Definer().define(bytes).getConstructor().newInstance()).applyAsLong(x + 1);
                if (n % 100 == 0) peak = Math.max(peak, residentKibibytes());
            }
            halves[2 * part / PARTS] = Math.max(halves[2 * part / PARTS], peak);
            long unloaded = ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount();
            System.out.printf("%7d loaders%7d unloaded%7.1f MiB at most%n", (part + 1) * (count / PARTS), unloaded, peak / 1024.0);
        }
        System.exit(halves[1] < WORST_GROWTH * halves[0] ? 0 : 1);
    }
}
