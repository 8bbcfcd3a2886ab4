import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.ReentrantLock;

// gc-stress: 20
/** Thread life cycle and java.util.concurrent. The VM waits for a late thread but not for a daemon. */
public class Threads {
    static long guarded;

    public static void main(String[] args) throws Exception {
        Thread failing = new Thread(() -> { throw new IllegalStateException("boom"); }, "failing");
        failing.setUncaughtExceptionHandler((thread, e) -> System.out.println(thread.getName() + " " + e));
        System.out.println(failing.getState());
        failing.start();
        failing.join();
        System.out.println(failing.getState() + " " + failing.isAlive());

        Object gate = new Object();
        Thread blocked = new Thread(() -> { synchronized (gate) { System.out.println("entered"); } });
        synchronized (gate) {
            blocked.start();
            while (blocked.getState() != Thread.State.BLOCKED) Thread.yield();
            System.out.println(blocked.getState());
        }
        blocked.join();

        AtomicLong atomic = new AtomicLong();
        ReentrantLock lock = new ReentrantLock();
        Map<Integer, Integer> counts = new ConcurrentHashMap<>();
        ThreadLocal<int[]> own = ThreadLocal.withInitial(() -> new int[1]);
        CyclicBarrier start = new CyclicBarrier(3);
        Callable<Integer> work = () -> {
            start.await();
            for (int n = 0; n < 6000; n++) {
                atomic.addAndGet(n);
                lock.lock();
                try { guarded += n; } finally { lock.unlock(); }
                counts.merge(n % 100, 1, Integer::sum);
                own.get()[0]++;
            }
            return own.get()[0];
        };
        try (ExecutorService pool = Executors.newFixedThreadPool(3)) {
            for (Future<Integer> result : pool.invokeAll(Collections.nCopies(3, work))) System.out.println(result.get());
        }
        System.out.println(atomic + " " + guarded + " " + counts.get(7));
        System.out.println(CompletableFuture.supplyAsync(() -> 6).thenApplyAsync(n -> n * 7).get());

        Thread.ofPlatform().daemon().start(() -> { while (true) Thread.yield(); });
        Thread main = Thread.currentThread();
        new Thread(() -> {
            try { main.join(); } catch (InterruptedException e) { throw new AssertionError(e); }
            System.out.println("after main");
        }).start();
    }
}
