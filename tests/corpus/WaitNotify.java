/** A bounded buffer, timed waits, and a wait that releases a re-entered monitor. */
public class WaitNotify {
    final int[] slots = new int[16];
    int written, read;
    boolean released;

    synchronized void put(int value) throws InterruptedException {
        while (written - read == slots.length) wait();
        slots[written++ % slots.length] = value;
        notifyAll();
    }

    synchronized int take() throws InterruptedException {
        while (written == read) wait();
        notifyAll();
        return slots[read++ % slots.length];
    }

    public static void main(String[] args) throws Exception {
        WaitNotify buffer = new WaitNotify();
        for (int t = 0; t < 2; t++) {
            new Thread() {
                public void run() {
                    try {
                        for (int n = 1; n <= 8000; n++) buffer.put(n);
                    } catch (InterruptedException e) {
                        throw new AssertionError(e);
                    }
                }
            }.start();
        }
        long sum = 0;
        for (int n = 0; n < 16000; n++) sum += buffer.take();
        System.out.println(sum);

        Thread releaser = new Thread() {
            public void run() {
                synchronized (buffer) { buffer.released = true; buffer.notify(); }
            }
        };
        synchronized (buffer) {
            synchronized (buffer) {
                buffer.wait(1);
                releaser.start();
                while (!buffer.released) buffer.wait();
            }
            System.out.println("still held: " + Thread.holdsLock(buffer));
            try { buffer.wait(-1); } catch (IllegalArgumentException e) { System.out.println(e); }
        }
        try { buffer.wait(); } catch (IllegalMonitorStateException e) { System.out.println(e); }
    }
}
