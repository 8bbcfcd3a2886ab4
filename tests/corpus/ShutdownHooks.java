/** An exit from another thread runs the hooks, skips finally blocks, and does not wait for a busy thread. */
public class ShutdownHooks {
    static class Printer extends Thread {
        Printer(String name) { super(name); }

        public void run() {
            System.out.println(getName());
            try { Runtime.getRuntime().addShutdownHook(new Thread()); } catch (IllegalStateException e) { System.out.println(e.getMessage()); }
        }
    }

    static long spins;

    public static void main(String[] args) {
        Thread removed = new Printer("removed hook");
        Runtime.getRuntime().addShutdownHook(new Printer("hook"));
        Runtime.getRuntime().addShutdownHook(removed);
        System.out.println(Runtime.getRuntime().removeShutdownHook(removed));
        new Thread() {
            public void run() {
                try {
                    Thread.sleep(30);
                    System.gc();
                    System.exit(42);
                } catch (InterruptedException e) {
                    throw new AssertionError(e);
                } finally {
                    System.out.println("finally");
                }
            }
        }.start();
        while (true) spins++;
    }
}
