import java.util.concurrent.atomic.AtomicIntegerArray;

/** Volatile reads stay in their loops, publish earlier writes, and are not reordered with earlier volatile writes. */
public class Volatiles {
    static final int ROUNDS = 20000;
    static volatile boolean stop;
    static volatile int turn, left, right;
    static long payload;

    public static void main(String[] args) throws Exception {
        Thread spinner = new Thread() {
            public void run() { while (!stop) { } }
        };
        spinner.start();
        Thread.sleep(30);
        System.gc();
        stop = true;
        spinner.join();
        System.out.println("stopped");

        Thread reader = new Thread() {
            public void run() {
                int stale = 0;
                for (int seen = 0; seen < ROUNDS; seen = turn) if (payload < seen) stale++;
                System.out.println("stale reads: " + stale);
            }
        };
        reader.start();
        for (int n = 1; n <= ROUNDS; n++) { payload = n; turn = n; }
        reader.join();

        // If both sides of a round read an older round, a store was overtaken by the load after it.
        int[] leftSaw = new int[ROUNDS + 1], rightSaw = new int[ROUNDS + 1];
        AtomicIntegerArray ready = new AtomicIntegerArray(1);
        Thread other = new Thread() {
            public void run() {
                meet(ready);
                for (int n = 1; n <= ROUNDS; n++) { right = n; rightSaw[n] = left; }
            }
        };
        other.start();
        meet(ready);
        for (int n = 1; n <= ROUNDS; n++) { left = n; leftSaw[n] = right; }
        other.join();
        int reordered = 0;
        for (int n = 1; n <= ROUNDS; n++) if (leftSaw[n] < ROUNDS && rightSaw[leftSaw[n] + 1] < n) reordered++;
        System.out.println("reordered: " + reordered);
    }

    static void meet(AtomicIntegerArray ready) {
        ready.incrementAndGet(0);
        while (ready.get(0) < 2) Thread.yield();
    }
}
