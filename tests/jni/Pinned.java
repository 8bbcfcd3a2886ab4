import java.util.Arrays;

/** Collections go on while another thread is in a critical region, and what it writes there arrives. */
public class Pinned {
    static Object garbage;

    /** Counts the elements up until it is released, and returns how often. */
    static native int count(int[] values);

    static native boolean isCounting();

    static native void release();

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        for (int round = 0; round < 4; round++) {
            int[] values = new int[5], times = new int[1];
            int hash = values.hashCode();
            if (round > 1) System.gc();
            Thread counter = Thread.ofPlatform().start(() -> times[0] = count(values));
            while (!isCounting()) Thread.yield();
            for (int step = 0; step < 20_000; step++) garbage = new byte[1000];
            if (round % 2 == 1) System.gc();
            release();
            counter.join();
            System.gc();
            System.out.println(hash == values.hashCode() && Arrays.stream(values).allMatch(value -> value == times[0]));
        }
    }
}
