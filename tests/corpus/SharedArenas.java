// gc-stress: 500
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/** Closing an arena that another thread reads in a hot loop stops that thread before the memory goes. */
public class SharedArenas {
    static final int LONGS = 1 << 23;

    static long sum(MemorySegment segment, int count) {
        long sum = 0;
        for (int index = 0; index < count; index++) sum += segment.getAtIndex(ValueLayout.JAVA_LONG, index);
        return sum;
    }

    public static void main(String[] args) throws Exception {
        for (int round = 0; round < 4; round++) {
            Arena arena = Arena.ofShared();
            MemorySegment segment = arena.allocate(8L * LONGS);
            for (int warm = 0; warm < 200; warm++) sum(segment, 100);
            Thread reader = new Thread(() -> {
                try { while (sum(segment, LONGS) == 0) {} } catch (IllegalStateException e) { System.out.println(e.getMessage()); }
            });
            reader.start();
            Thread.sleep(60);
            arena.close();
            reader.join();
        }
    }
}
