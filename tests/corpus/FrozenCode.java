// gc-stress: 500
// also: -XX:+DeoptimizeALot -XX:ReservedCodeCacheSize=100k
import java.io.InputStream;
import java.lang.ref.WeakReference;
import java.util.concurrent.Semaphore;
import java.util.function.IntUnaryOperator;

/** Code and classes outlast the frames that are frozen in them, and bets that fail meanwhile are undone. */
public class FrozenCode {
    public static final Semaphore GATE = new Semaphore(0);

    static class Base { int value() { return 1; } }
    static class Late extends Base { int value() { return 100; } }
    static Base current = new Base();

    static int sum(boolean parks) {
        int[] box = {current.value()};
        if (parks) GATE.acquireUninterruptibly();
        return box[0] + current.value();
    }

    static Thread parked(Runnable task) throws Exception {
        Thread thread = Thread.startVirtualThread(task);
        while (thread.getState() != Thread.State.WAITING) Thread.sleep(1);
        return thread;
    }

    /** Nothing but its frame refers to this class while it is parked. */
    public static class Guest implements IntUnaryOperator {
        static final StringBuilder TEXT = new StringBuilder("guest");

        public int applyAsInt(int rounds) {
            for (int i = 0; i < rounds; i++) {
                GATE.release();
                visit();
            }
            return visit();
        }

        static int visit() {
            GATE.acquireUninterruptibly();
            return TEXT.length() + "literal".length();
        }
    }

    static WeakReference<ClassLoader> loader;

    static IntUnaryOperator guest() {
        try (InputStream in = FrozenCode.class.getResourceAsStream("FrozenCode$Guest.class")) {
            byte[] bytes = in.readAllBytes();
            Class<?> guest = new ClassLoader() {
                Class<?> define() { return defineClass(null, bytes, 0, bytes.length); }
            }.define();
            loader = new WeakReference<>(guest.getClassLoader());
            return (IntUnaryOperator) guest.getConstructor().newInstance();
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 20_000; i++) {
            GATE.release(i % 2);
            sum(i % 2 == 1);
        }
        Thread thread = parked(() -> System.out.println(sum(true)));
        current = (Base) Class.forName("FrozenCode$Late").getDeclaredConstructor().newInstance();
        System.gc();
        System.gc();
        GATE.release();
        thread.join();

        thread = parked(() -> System.out.println(guest().applyAsInt(20_000)));
        System.gc();
        System.gc();
        System.out.println("kept: " + (loader.get() != null));
        GATE.release();
        thread.join();
        for (int i = 0; i < 5 && loader.get() != null; i++) System.gc();
        System.out.println("kept: " + (loader.get() != null));
    }
}
