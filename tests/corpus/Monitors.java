/** Mutual exclusion, re-entry, and release when an exception passes. */
public class Monitors {
    static final Object LOCK = new Object();
    static long byBlock, byClass;
    long byMethod;

    synchronized void add(int n) { byMethod += n; }
    static synchronized void addToClass(int n) { byClass += n; }
    synchronized int reenter(int depth) { return depth == 0 ? 0 : 1 + reenter(depth - 1); }
    synchronized int divide(int n) { synchronized (LOCK) { return 100 / n; } }

    public static void main(String[] args) throws Exception {
        Monitors shared = new Monitors();
        Thread[] threads = new Thread[4];
        for (int t = 0; t < threads.length; t++) {
            threads[t] = new Thread() {
                public void run() {
                    for (int n = 0; n < 20000; n++) {
                        synchronized (LOCK) { synchronized (LOCK) { byBlock += n; } }
                        shared.add(n);
                        addToClass(n);
                    }
                }
            };
            threads[t].start();
        }
        for (Thread thread : threads) thread.join();
        System.out.println(byBlock + " " + shared.byMethod + " " + byClass + " " + shared.reenter(500));

        int failures = 0;
        for (int n = 0; n < 20000; n++) {
            try { shared.divide(n % 100); } catch (ArithmeticException e) { failures++; }
        }
        System.out.println(failures + " " + Thread.holdsLock(shared) + " " + Thread.holdsLock(LOCK));

        Object[] many = new Object[40];
        for (int i = 0; i < many.length; i++) many[i] = new Object();
        System.out.println(lockAll(many, 0) + " " + Thread.holdsLock(many[0]));
        try { LOCK.notify(); } catch (IllegalMonitorStateException e) { System.out.println(e); }
    }

    static boolean lockAll(Object[] locks, int next) {
        if (next == locks.length) { System.gc(); return true; }
        synchronized (locks[next]) {
            int hash = locks[next].hashCode();
            return lockAll(locks, next + 1) && Thread.holdsLock(locks[next]) && hash == locks[next].hashCode();
        }
    }
}
