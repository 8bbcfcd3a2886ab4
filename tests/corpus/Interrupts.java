import java.util.concurrent.locks.LockSupport;

/** Interrupting each way of blocking, and a loop that only polls. */
public class Interrupts {
    static final Object LOCK = new Object();

    static void block(String how, Thread other) throws InterruptedException {
        switch (how) {
            case "sleep" -> Thread.sleep(1_000_000);
            case "wait" -> { synchronized (LOCK) { while (true) LOCK.wait(); } }
            case "join" -> other.join();
            case "park" -> { while (!Thread.currentThread().isInterrupted()) LockSupport.park(); }
            default -> { while (!Thread.currentThread().isInterrupted()) Thread.onSpinWait(); }
        }
    }

    public static void main(String[] args) throws Exception {
        Thread main = Thread.currentThread();
        for (String how : new String[] {"sleep", "wait", "join", "park", "spin"}) {
            Thread thread = new Thread() {
                public void run() {
                    try {
                        block(how, main);
                        System.out.println(how + " returned, flag " + isInterrupted());
                    } catch (InterruptedException e) {
                        System.out.println(how + " threw, flag " + isInterrupted());
                    }
                }
            };
            Thread.State blocked = how.equals("sleep") ? Thread.State.TIMED_WAITING : Thread.State.WAITING;
            thread.start();
            if (how.equals("spin")) Thread.sleep(20);
            else while (thread.getState() != blocked) Thread.yield();
            thread.interrupt();
            thread.join();
        }

        main.interrupt();
        try { Thread.sleep(1_000_000); } catch (InterruptedException e) { System.out.println("pending, flag " + Thread.interrupted()); }
        LockSupport.unpark(main);
        LockSupport.park();
        LockSupport.parkNanos(1000);
        System.out.println("permit used");
    }
}
