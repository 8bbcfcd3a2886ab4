/** When classes are initialised, in what order, and what happens when that fails or races. */
public class Initialization {
    static int log(String what) { System.out.println(what); return 1; }

    interface Plain { int A = log("Plain"); }
    interface WithDefault { int B = log("WithDefault"); default void method() {} }
    static class Parent { static int inherited = log("Parent"); }
    static class Child extends Parent implements Plain, WithDefault { static final int CONSTANT = 5; static { log("Child"); } }
    static class First { static int value = Second.value + 1; }
    static class Second { static int value = First.value + 10; }
    static class Failing { static int value = 1 / (log("Failing") - 1); }
    static class Late { static int value = log("Late") + 41; static int get() { return value; } }
    static class Named { static { log("Named"); } }

    static class Slow {
        static long value;
        static {
            for (int n = 0; n < 200000; n++) add(n);
            log("Slow");
        }
        static void add(int n) { value += n; }
        static long get() { return value; }
    }

    static int rarely(int n) { return n == 39000 ? Late.get() : 0; }

    public static void main(String[] args) throws Exception {
        log("no use: " + Child.CONSTANT + " " + new Child[1].length + " " + Child.class.getName());
        log("inherited: " + Child.inherited);
        new Child();
        log("field: " + Child.A);
        log("cycle: " + First.value + " " + Second.value);
        for (int attempt = 0; attempt < 2; attempt++) {
            try { log("" + Failing.value); } catch (LinkageError e) { log(e + " / " + e.getCause().getClass().getName()); }
        }
        Class.forName("Initialization$Named", false, Initialization.class.getClassLoader());
        log("loaded");
        Class.forName("Initialization$Named");

        int sum = 0;
        for (int n = 0; n < 40000; n++) {
            if (n == 38999) log("just before");
            sum += rarely(n);
        }
        log("late: " + sum);

        Thread[] racers = new Thread[3];
        for (int t = 0; t < racers.length; t++) {
            racers[t] = new Thread() { public void run() { log("saw " + Slow.get()); } };
            racers[t].start();
        }
        for (Thread racer : racers) racer.join();
    }
}
