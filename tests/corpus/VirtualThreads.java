// gc-stress: 100
// options: -Djdk.virtualThreadScheduler.parallelism=2 -Djdk.virtualThreadScheduler.maxPoolSize=2
// also: -XX:+DeoptimizeALot
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.LockSupport;

/** Virtual threads leave their two carriers when they park, block or wait, and come back with what they had. */
public class VirtualThreads {
    interface Task { void run() throws Exception; }

    static Thread start(Task task) {
        return Thread.startVirtualThread(() -> {
            try {
                task.run();
            } catch (Exception e) {
                System.out.println(e + " at " + frames(e.getStackTrace()));
            }
        });
    }

    static List<Thread> start(int count, Task task) {
        List<Thread> threads = new ArrayList<>();
        while (threads.size() < count) threads.add(start(task));
        return threads;
    }

    static void await(List<Thread> threads, Thread.State state) throws Exception {
        for (Thread thread : threads) while (thread.getState() != state) Thread.sleep(1);
    }

    static void join(List<Thread> threads) throws Exception {
        for (Thread thread : threads) thread.join();
    }

    static List<String> frames(StackTraceElement[] stack) {
        return Arrays.stream(stack).map(StackTraceElement::getMethodName).filter(name -> !name.startsWith("lambda")).toList();
    }

    static double descend(int depth, long a, double b, String c, int[] d, float e, Object f, long g, String h) {
        if (depth == 0) {
            Thread.yield();
            return 0;
        }
        StringBuilder own = new StringBuilder(c).append(depth);
        double below = own.length() + descend(depth - 1, a + 1, b / 2, h, new int[] {depth}, e + 1, own, g * 3, c);
        return below + a + b + c.length() + d[0] + e + f.toString().length() + g % 7 + h.length() + own.length();
    }

    static void keepValues() throws Exception {
        Set<Double> sums = ConcurrentHashMap.newKeySet();
        join(start(20, () -> {
            double sum = 0;
            for (int depth = 0; depth < 60; depth += 3) sum += descend(depth, 1L << 40, 0.5, "c", new int[1], 2, "f", 5, "hh");
            sums.add(sum);
        }));
        System.out.println(sums);
    }

    static int counter;

    static synchronized void count() {
        int before = counter;
        Thread.yield();
        counter = before + 1;
    }

    static void block() throws Exception {
        Object lock = new Object();
        double[] total = {0};
        List<Thread> blocked;
        synchronized (lock) {
            blocked = start(50, () -> {
                double own = Math.sqrt(total.length * 6.25);
                synchronized (lock) {
                    synchronized (lock) { Thread.sleep(0, 1000); }
                    total[0] += Thread.holdsLock(lock) ? own : 0;
                }
            });
            await(blocked, Thread.State.BLOCKED);
            System.out.println(frames(blocked.get(7).getStackTrace()));
            System.gc();
        }
        join(blocked);
        List<Thread> mixed = start(10, () -> { for (int i = 0; i < 100; i++) count(); });
        for (int i = 0; i < 100; i++) count();
        join(mixed);
        System.out.println(total[0] + " " + counter);
    }

    static void waitAndNotify() throws Exception {
        Object lock = new Object();
        int[] permits = {0};
        List<Thread> waiting = start(50, () -> {
            synchronized (lock) {
                synchronized (lock) { while (permits[0] == 0) lock.wait(); }
                permits[0]--;
            }
        });
        await(waiting, Thread.State.WAITING);
        System.out.println(frames(waiting.get(3).getStackTrace()));
        Thread interrupted = waiting.removeLast();
        synchronized (lock) {
            interrupted.interrupt();
            await(List.of(interrupted), Thread.State.BLOCKED);
        }
        interrupted.join();
        synchronized (lock) {
            permits[0] = 50;
            lock.notify();
            lock.notifyAll();
            await(waiting, Thread.State.BLOCKED);
        }
        join(waiting);
        join(start(20, () -> { synchronized (lock) { lock.wait(2); permits[0]++; } }));
        start(() -> lock.wait()).join();
        System.out.println(permits[0]);
    }

    static final CountDownLatch initializing = new CountDownLatch(1);
    static final Object NEEDED = new Object();

    static class Pinning {
        static final String CARRIER = Thread.currentThread().toString();
        static {
            initializing.countDown();
            synchronized (NEEDED) { LockSupport.parkNanos(1_000_000); }
            Thread.yield();
            System.out.println("same carrier: " + CARRIER.equals(Thread.currentThread().toString()));
        }
    }

    static void pin() throws Exception {
        List<Thread> threads;
        synchronized (NEEDED) {
            threads = start(5, () -> { synchronized (NEEDED) { Thread.yield(); } });
            threads.add(start(() -> new Pinning()));
            initializing.await();
            await(threads, Thread.State.BLOCKED);
        }
        join(threads);
    }

    static final ScopedValue<Integer> VALUE = ScopedValue.newInstance();

    static void overflow() { overflow(); }

    static void scope() throws Exception {
        AtomicInteger next = new AtomicInteger(), right = new AtomicInteger();
        join(start(10, () -> {
            int own = next.incrementAndGet();
            ScopedValue.where(VALUE, own).run(() -> {
                for (int i = 0; i < 10; i++, Thread.yield()) right.addAndGet(VALUE.get() == own ? 1 : 0);
                if (own > 2) return;
                try { overflow(); } catch (StackOverflowError e) { right.addAndGet(VALUE.get() == own ? 1 : 0); }
            });
        }));
        System.out.println(right);
    }

    static volatile boolean isSpinning, isDone;

    static void spin() {
        System.out.println(frames(new Throwable().getStackTrace()));
        System.out.println(StackWalker.getInstance().<Long>walk(frames -> frames.count()));
        isSpinning = true;
        while (!isDone) { }
    }

    static void trace() throws Exception {
        Thread thread = start(VirtualThreads::spin);
        while (!isSpinning) Thread.sleep(1);
        System.out.println(frames(thread.getStackTrace()));
        System.out.println("in a carrier: " + Thread.getAllStackTraces().values().stream().anyMatch(it -> frames(it).contains("spin")));
        isDone = true;
        thread.join();
        System.out.println(frames(thread.getStackTrace()));
    }

    public static void main(String[] args) throws Exception {
        keepValues();
        block();
        waitAndNotify();
        pin();
        scope();
        trace();
    }
}
