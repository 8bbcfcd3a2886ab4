import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Starts virtual threads that all park, resumes them, and prints the time and the peak memory.
 *
 * <p>Arguments: how many threads (a million), how often each parks (3), and under how many more frames (0).
 */
public class VirtualThreads {
    static final AtomicInteger pending = new AtomicInteger();
    static final Thread MAIN = Thread.currentThread();
    static volatile int round;

    static void arrive() {
        if (pending.decrementAndGet() == 0) LockSupport.unpark(MAIN);
    }

    static void awaitAll() {
        while (pending.get() > 0) LockSupport.park();
    }

    static void work(int rounds, int depth) {
        if (depth > 0) {
            work(rounds, depth - 1);
            return;
        }
        for (int own = 0; own < rounds; own++) {
            arrive();
            while (round == own) LockSupport.park();
        }
        arrive();
    }

    static int argument(String[] args, int index, int otherwise) {
        return index < args.length ? Integer.parseInt(args[index]) : otherwise;
    }

    public static void main(String[] args) throws Exception {
        int count = argument(args, 0, 1_000_000), rounds = argument(args, 1, 3), depth = argument(args, 2, 0);
        Thread[] threads = new Thread[count];
        long start = System.nanoTime();
        pending.set(count);
        for (int i = 0; i < count; i++) threads[i] = Thread.startVirtualThread(() -> work(rounds, depth));
        awaitAll();
        long parked = System.nanoTime();
        for (int next = 1; next <= rounds; next++) {
            pending.set(count);
            round = next;
            for (Thread thread : threads) LockSupport.unpark(thread);
            awaitAll();
        }
        for (Thread thread : threads) thread.join();
        long end = System.nanoTime();
        String peak = Files.readAllLines(Path.of("/proc/self/status")).stream()
                .filter(line -> line.startsWith("VmHWM")).findFirst().orElseThrow().replaceAll("\\D", "");
        System.out.printf("start %d ms, resume %d ms, peak %d MiB%n",
                (parked - start) / 1_000_000, (end - parked) / 1_000_000, Long.parseLong(peak) >> 10);
    }
}
