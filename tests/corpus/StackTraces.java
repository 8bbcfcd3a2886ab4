import java.util.function.IntConsumer;

/** Frames and line numbers, through inlined methods and hidden lambda frames. Ends with an uncaught exception. */
public class StackTraces {
    static int sum;

    StackTraces(int n) {
        sum += leaf(n);
    }

    static int leaf(int n) {
        if (n == -1) throw new IllegalArgumentException("leaf");
        if (n == -2) StackWalker.getInstance().forEach(frame -> System.out.println(frame.getMethodName() + ":" + frame.getLineNumber()));
        return n;
    }

    static void middle(int n) {
        new StackTraces(n);
    }

    static class Broken {
        static int value = leaf(-1);
    }

    public static void main(String[] args) {
        IntConsumer entry = n -> middle(n);
        for (int n = 0; n < 30000; n++) entry.accept(n);
        try {
            entry.accept(-1);
        } catch (IllegalArgumentException e) {
            e.printStackTrace(System.out);
        }
        entry.accept(-2);
        try {
            sum += Broken.value;
        } catch (ExceptionInInitializerError e) {
            e.printStackTrace(System.out);
        }
        System.out.println(Thread.currentThread().getStackTrace()[1] + " " + sum);
        middle(-1);
    }
}
