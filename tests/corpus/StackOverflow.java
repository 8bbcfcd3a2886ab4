// options: -Xss512k
/** Overflow is caught, again and again, with monitors released and finally blocks run, on any thread. */
public class StackOverflow {
    static final Object LOCK = new Object();
    static int entered, left;

    static int plain(int n) { return plain(n + 1) + 1; }

    static long wide(long a, double b, long c, double d, Object e) { return wide(c, d, a + 1, b, e) + a + c; }

    static void guarded() {
        synchronized (LOCK) {
            entered++;
            try { guarded(); } finally { left++; }
        }
    }

    static int bounded(int depth) { return depth == 0 ? 0 : bounded(depth - 1) + 1; }

    static void overflow() {
        int caught = 0;
        for (int round = 0; round < 4; round++) {
            try { plain(0); } catch (StackOverflowError e) { caught += e.getStackTrace()[5].getMethodName().equals("plain") ? 1 : 0; }
            try { wide(1, 2, 3, 4, LOCK); } catch (StackOverflowError e) { caught++; }
            try { guarded(); } catch (StackOverflowError e) { caught++; }
        }
        System.out.println(caught + " " + (entered == left) + " " + Thread.holdsLock(LOCK) + " " + bounded(1000));
    }

    public static void main(String[] args) throws Exception {
        overflow();
        Thread small = new Thread(null, null, "small", 256 << 10) { public void run() { overflow(); } };
        small.start();
        small.join();
    }
}
