import java.lang.classfile.ClassFile;
import java.lang.constant.ClassDesc;
import java.nio.ByteBuffer;
import java.util.*;

// options: -Xmx32m -Xlog:disable -Xbatch -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,RunningOut::fillHeap -XX:-DoEscapeAnalysis -XX:MaxDirectMemorySize=4m -XX:MaxMetaspaceSize=24m
// gc-stress: 20000
/** Each kind of OutOfMemoryError is caught, again and again, with monitors released and the VM usable afterwards. */
public class RunningOut {
    static final Object LOCK = new Object();
    static Object kept;

    record Link(Object next, long[] payload) { }

    static final class Definer extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    static synchronized void grow(int size) {
        synchronized (LOCK) { kept = new Link(kept, new long[size]); }
    }

    record Pair(int left, int right) { }

    static void fillHeap(boolean isWanted) {
        while (isWanted) kept = new Link(kept, null);
    }

    /** Optimised code does not allocate the pair until the handler needs it, when the heap is full. */
    static int withPair(int n, boolean fillsHeap) {
        Pair pair = new Pair(n, 2 * n);
        try {
            fillHeap(fillsHeap);
            return pair.left;
        } catch (OutOfMemoryError e) {
            kept = null;
            return pair.right;
        }
    }

    static void attempt(String what, Runnable step) {
        String outcome = null;
        for (int round = 0; round < 2; round++) {
            try {
                while (true) step.run();
            } catch (OutOfMemoryError e) {
                kept = null;
                outcome = e.getMessage().split(" ")[0];
            }
        }
        boolean isHeld = Thread.holdsLock(LOCK) || Thread.holdsLock(RunningOut.class);
        System.out.println(what + ": " + outcome + " " + isHeld + " " + new ArrayList<>(List.of(what)).size());
    }

    public static void main(String[] args) {
        long sum = 0;
        for (int n = 0; n < 20_000; n++) sum += withPair(n, false);
        System.out.println(sum + " " + withPair(21, true));
        attempt("small objects", () -> grow(30));
        attempt("large objects", () -> grow(200_000));
        attempt("array size", () -> grow(Integer.MAX_VALUE));
        attempt("threads", () -> new Thread(null, null, "huge", 1L << 60).start());
        attempt("dimensions", () -> kept = new int[3000][3000][3000]);
        attempt("direct memory", () -> kept = new Link(kept == null ? ByteBuffer.allocateDirect(1) : new Object[] {kept, ByteBuffer.allocateDirect(1 << 20)}, null));
        byte[] bytes = ClassFile.of().build(ClassDesc.of("Wide"), wide -> {
            for (int n = 0; n < 1000; n++) wide.withMethod("m" + n, java.lang.constant.ConstantDescs.MTD_void, ClassFile.ACC_NATIVE, method -> { });
        });
        attempt("classes", () -> kept = new Object[] {kept, new Definer().define(bytes)});
    }
}
