/** Hot code that uses a class while that class is being initialised, by its own thread and by another. */
public class LinkGuards {
    static class Slow {
        static int steps;
        static Thread waiter;

        static {
            for (int i = 0; i < 200_000; i++) Helper.step(i);
            waiter = new Thread(new Waiter());
            waiter.start();
            for (int i = 0; i < 200_000; i++) Helper.step(i);
            System.out.println("initialised with " + steps);
        }
    }

    static class Helper {
        static int step(int amount) {
            return Slow.steps += amount & 3;
        }
    }

    static class Waiter implements Runnable {
        public void run() {
            System.out.println("the other thread sees " + Helper.step(0));
        }
    }

    static class Doomed {
        static int count;

        int next() {
            return ++count;
        }

        static {
            leaked = new Doomed();
            for (int i = 0; i < 100_000; i++) leaked.next();
            if (count > 0) throw new IllegalStateException();
        }
    }

    static Doomed leaked;

    public static void main(String[] arguments) throws InterruptedException {
        Slow.waiter.join();
        System.out.println(Helper.step(1));
        for (int attempt = 0; attempt < 2; attempt++) {
            try {
                System.out.println((leaked == null ? new Doomed() : leaked).next());
            } catch (LinkageError e) {
                System.out.println(e.getClass().getName());
            }
        }
    }
}
