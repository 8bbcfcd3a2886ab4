import java.nio.ByteBuffer;
import java.util.Arrays;

/** Calls into native.c, which calls back. The output must be HotSpot's. */
public class Native {
    static long total = 5;
    char letter = 'é';
    String text = "old";
    int turns;

    Native() {}

    Native(String text, float scale) { this.text = text + scale; }

    static class Loud extends Native {
        @Override String show(byte b, float f, long l, double d, boolean z) { return "loud"; }
    }

    String show(byte b, float f, long l, double d, boolean z) { return b + " " + f + " " + l + " " + d + " " + z; }

    static double half(int value) { return value / 2.0; }

    static void fail() { throw new IllegalStateException("from Java"); }

    static void greet() { System.out.println("hello from " + Thread.currentThread().getName()); }

    static native double mix(int a, double b, long c, float d, byte e, double f, short g, char h, double i, double j,
            double k, double l, double m, float n, boolean o, int[] p);
    static native byte narrow(int value);
    static native byte narrow(long value);
    static native int registered(int value);
    static native void absent();
    native String[] callBack();
    native void changeFields();
    static native Native construct();
    static native String reverse(String text);
    static native int[] squares(int[] values);
    static native void rethrow();
    static native void badRegion(int[] values);
    static native boolean churn(Object kept);
    static native boolean hasCharacters();
    static native ByteBuffer buffer();
    static native void fromAnotherThread();

    static native boolean asBoolean(int bits);
    static native char asChar(int bits);
    static native short asShort(int bits);
    static native float third(float value);
    native Object pick(int which, long a, long b, long c, long d, Object first, Object second);
    static native int descend(int depth);
    static native void register(boolean isBound);

    synchronized native Object locked(Object kept);
    static synchronized native long lockedTotal();

    /** C calls this under the object's monitor. */
    void whileLocked() {
        int before = turns;
        if (before % 8 == 0) Thread.yield();
        if (before % 100 == 0) System.gc();
        turns = Thread.holdsLock(this) ? before + 1 : -1;
        if (before % 50 == 0) throw new IllegalStateException();
    }

    /** A virtual thread is pinned in C, and waits there for monitors that the others hold. */
    static void callLocked() throws InterruptedException {
        Native object = new Native();
        Runnable task = () -> {
            for (int i = 0; i < 300; i++) {
                Object kept = new Object();
                try {
                    if (object.locked(kept) != kept || lockedTotal() != total) object.turns = -1;
                } catch (IllegalStateException e) {
                    if (Thread.holdsLock(object)) object.turns = -1;
                }
            }
        };
        Thread[] threads = {Thread.startVirtualThread(task), Thread.startVirtualThread(task), Thread.ofPlatform().start(task)};
        for (Thread thread : threads) thread.join();
        System.out.println(object.turns);
    }

    static void collect() { System.gc(); }

    static int deeper(int depth) {
        if (depth == 0) System.out.println(Arrays.toString(new Throwable().getStackTrace()).split("Native Method").length);
        return depth == 0 ? 0 : descend(depth - 1) + 1;
    }

    /** A native method that is called often gets code for its signature. */
    static void callOften() {
        Native object = new Native();
        long hash = 0;
        for (int i = 0; i < 300; i++) {
            int bits = i * 0x01234580;
            hash = 31 * hash + (asBoolean(bits) ? 1 : 0) + asChar(bits) + asShort(bits) + narrow(bits) + registered(i);
            hash += Float.floatToIntBits(third(i));
            hash += mix(i, 2, -3, 4, (byte) i, 6, (short) -i, '\uffff', 9, 10, 11, 12, 13, i, i % 2 == 0, new int[i]);
            Object first = i % 7 == 0 ? null : new Object(), second = i % 5 == 0 ? null : new Object();
            Object[] choices = {object, first, second};
            if (object.pick(i % 3, i, 1, 2, i % 10, first, second) != choices[i % 3]) throw new AssertionError(i);
            try { rethrow(); } catch (RuntimeException e) { hash += e.getStackTrace().length; }
        }
        System.out.println(hash + " " + descend(150));
        try { descend(-1); } catch (StackOverflowError e) { System.out.println("overflow"); }
        register(false);
        attempt(() -> registered(1));
        register(true);
        System.out.println(registered(2));

        Thread collector = new Thread(() -> { for (int i = 0; i < 20; i++) collect(); });
        collector.start();
        while (collector.isAlive()) {
            Object fresh = new int[] {7};
            if (object.pick(2, 0, 0, 0, 1, null, fresh) != fresh) throw new AssertionError();
        }
    }

    static void attempt(Runnable action) {
        try { action.run(); } catch (RuntimeException | LinkageError e) { System.out.println(e); }
    }

    public static void main(String[] args) throws InterruptedException {
        System.load(args[0]);
        callEach();
        callOften();
        callLocked();
        callEach();
    }

    static void callEach() {
        System.out.println(mix(1, 2, 3, 4, (byte) -5, 6, (short) -7, '\uffff', 9, 10, 11, 12, 13, 14, true, new int[16]));
        System.out.println(narrow(0x1ff) + " " + narrow(3L) + " " + registered(20));
        attempt(Native::absent);
        Native object = new Loud();
        System.out.println(Arrays.toString(object.callBack()));
        object.changeFields();
        System.out.println(total + " " + (int) object.letter + " " + object.text + " " + construct().text);
        System.out.println(reverse("a\0€é").chars().boxed().toList());
        int[] values = {1, 2, 3};
        System.out.println(Arrays.toString(squares(values)) + Arrays.toString(values));
        attempt(Native::rethrow);
        attempt(() -> badRegion(values));
        System.out.println(churn(new Object()) + " " + buffer().get(2) + " " + buffer().capacity() + " " + hasCharacters());
        fromAnotherThread();
    }
}
