// options: --enable-native-access=ALL-UNNAMED -Xbatch
// gc-stress: 20000
import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.*;

/** Downcalls and upcalls of several shapes, made often enough to be optimised, through constant and other handles. */
public class HotForeignCalls {
    static final Linker LINKER = Linker.nativeLinker();
    static final MethodHandle ABS = function("abs", FunctionDescriptor.of(JAVA_INT, JAVA_INT));
    static final MethodHandle SCALE = function("ldexp", FunctionDescriptor.of(JAVA_DOUBLE, JAVA_DOUBLE, JAVA_INT));
    static final MethodHandle DIVIDE = function("ldiv", FunctionDescriptor.of(MemoryLayout.structLayout(JAVA_LONG, JAVA_LONG), JAVA_LONG, JAVA_LONG));
    static final MethodHandle CLOSE = function("close", FunctionDescriptor.of(JAVA_INT, JAVA_INT), Linker.Option.captureCallState("errno"));
    static final MethodHandle LENGTH = function("strlen", FunctionDescriptor.of(JAVA_LONG, ADDRESS), Linker.Option.critical(true));
    static final MethodHandle WEIGH = roundTrip();
    static MethodHandle variable = function("labs", FunctionDescriptor.of(JAVA_LONG, JAVA_LONG));

    static MethodHandle function(String name, FunctionDescriptor type, Linker.Option... options) {
        return LINKER.downcallHandle(LINKER.defaultLookup().findOrThrow(name), type, options);
    }

    static float weigh(byte a, long b, long c, long d, long e, long f, short g, float h, long i) {
        if (b % 5000 == 0) System.gc();
        return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i;
    }

    static MethodHandle roundTrip() {
        var type = FunctionDescriptor.of(JAVA_FLOAT, JAVA_BYTE, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_SHORT, JAVA_FLOAT, JAVA_LONG);
        try {
            MethodHandle target = MethodHandles.lookup().findStatic(HotForeignCalls.class, "weigh", type.toMethodType());
            return LINKER.downcallHandle(LINKER.upcallStub(target, type, Arena.global()), type);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static void scalars(double[] sums, int i) throws Throwable {
        sums[0] += (int) ABS.invokeExact(-i);
        sums[1] += (double) SCALE.invokeExact(i + 0.5, i % 5);
        sums[2] += (long) variable.invokeExact(-3L * i);
        sums[3] += (float) WEIGH.invokeExact((byte) i, (long) i, 3L, 4L, 5L, 6L, (short) -i, 0.5f, 9L);
    }

    static void segments(double[] sums, int i) throws Throwable {
        try (Arena arena = Arena.ofConfined()) {
            var quotient = (MemorySegment) DIVIDE.invokeExact((SegmentAllocator) arena, (long) i, 7L);
            sums[4] += quotient.get(JAVA_LONG, 0) - quotient.get(JAVA_LONG, 8);
            MemorySegment state = arena.allocate(Linker.Option.captureStateLayout());
            sums[5] += (int) CLOSE.invokeExact(state, -1) + state.get(JAVA_INT, 0);
        }
        sums[6] += (long) LENGTH.invokeExact(MemorySegment.ofArray(new byte[] {1, 2, 3, 0}).asSlice(i & 3));
    }

    public static void main(String[] args) throws Throwable {
        double[] sums = new double[7];
        for (int i = 0; i < 12_000; i++) {
            scalars(sums, i);
            segments(sums, i);
        }
        System.out.println(java.util.Arrays.toString(sums));
    }
}
