// gc-stress: 5000
/** Across a data race, final fields are seen complete; across a monitor, everything is. */
public class Publication {
    static final int ROUNDS = 200000;

    static final class Frozen {
        final int number;
        final long[] copies;

        Frozen(int number) {
            this.number = number;
            copies = new long[] {number, -number};
        }
    }

    static final Object LOCK = new Object();
    static Frozen racy = new Frozen(1);
    static int first, second;
    static boolean done;

    static void publish(int n) {
        racy = new Frozen(n);
        synchronized (LOCK) { first = n; second = -n; }
    }

    static int faults() {
        Frozen seen = racy;
        int faults = seen.number > 0 && seen.copies[0] == seen.number && seen.copies[1] == -seen.number ? 0 : 1;
        synchronized (LOCK) { return faults + (first == -second ? 0 : 1); }
    }

    static boolean isDone() {
        synchronized (LOCK) { return done; }
    }

    public static void main(String[] args) throws Exception {
        Thread reader = new Thread() {
            public void run() {
                int faults = 0;
                // A read that moved out of the monitor would never see the end.
                while (!isDone()) faults += faults();
                System.out.println("faults: " + faults + ", last: " + racy.number);
            }
        };
        reader.start();
        for (int n = 1; n <= ROUNDS; n++) publish(n);
        synchronized (LOCK) { done = true; }
        reader.join();
    }
}
