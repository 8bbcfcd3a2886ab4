// options: --enable-native-access=ALL-UNNAMED
// gc-stress: 2000
import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.*;
import java.util.Arrays;

/** Calls into the C library and back: structs in registers, variadics, errno, heap segments and foreign threads. */
public class ForeignCalls {
    static final Linker LINKER = Linker.nativeLinker();
    static final StructLayout MIXED = MemoryLayout.structLayout(JAVA_DOUBLE, JAVA_LONG);

    static MethodHandle function(String name, FunctionDescriptor type, Linker.Option... options) {
        return LINKER.downcallHandle(LINKER.defaultLookup().findOrThrow(name), type, options);
    }

    static MemorySegment stub(String name, FunctionDescriptor type, Arena arena) throws Exception {
        return LINKER.upcallStub(MethodHandles.lookup().findStatic(ForeignCalls.class, name, type.toMethodType()), type, arena);
    }

    static int compare(MemorySegment a, MemorySegment b) { return a.get(JAVA_INT, 0) - b.get(JAVA_INT, 0); }

    static MemorySegment many(byte a, long b, long c, long d, long e, long f, short g, float h, long i) {
        MemorySegment result = Arena.ofAuto().allocate(MIXED);
        result.set(JAVA_DOUBLE, 0, h * g);
        result.set(JAVA_LONG, 8, a + b + c + d + e + f - i);
        return result;
    }

    static MemorySegment visit(MemorySegment argument) {
        System.out.println(argument.address() + " " + Thread.currentThread().isDaemon());
        return argument;
    }

    public static void main(String[] args) throws Throwable {
        try (Arena arena = Arena.ofShared()) {
            MemorySegment text = arena.allocate(64);
            function("snprintf", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_LONG, ADDRESS, JAVA_DOUBLE, JAVA_INT), Linker.Option.firstVariadicArg(3))
                    .invoke(text, 64L, arena.allocateFrom("%.2f %d"), 2.5, -7);
            System.out.println(text.getString(0));

            var quotient = (MemorySegment) function("ldiv", FunctionDescriptor.of(MemoryLayout.structLayout(JAVA_LONG, JAVA_LONG), JAVA_LONG, JAVA_LONG))
                    .invoke(arena, 47L, 5L);
            System.out.println(Arrays.toString(quotient.toArray(JAVA_LONG)));

            MemorySegment state = arena.allocate(Linker.Option.captureStateLayout());
            System.out.println(function("close", FunctionDescriptor.of(JAVA_INT, JAVA_INT), Linker.Option.captureCallState("errno")).invoke(state, -1)
                    + " " + state.get(JAVA_INT, 0));
            System.out.println(function("strlen", FunctionDescriptor.of(JAVA_LONG, ADDRESS), Linker.Option.critical(true))
                    .invoke(MemorySegment.ofArray(new byte[] {1, 2, 3, 4, 0}).asSlice(1)));

            MemorySegment numbers = arena.allocateFrom(JAVA_INT, 5, -3, 9, 0);
            AddressLayout toInt = ADDRESS.withTargetLayout(JAVA_INT);
            function("qsort", FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS))
                    .invoke(numbers, 4L, 4L, stub("compare", FunctionDescriptor.of(JAVA_INT, toInt, toInt), arena));
            System.out.println(Arrays.toString(numbers.toArray(JAVA_INT)));

            var type = FunctionDescriptor.of(MIXED, JAVA_BYTE, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_SHORT, JAVA_FLOAT, JAVA_LONG);
            var mixed = (MemorySegment) LINKER.downcallHandle(stub("many", type, arena), type)
                    .invoke(arena, (byte) -1, 20L, 300L, 4000L, 50000L, 600000L, (short) -7, 0.5f, 1L << 40);
            System.out.println(mixed.get(JAVA_DOUBLE, 0) + " " + mixed.get(JAVA_LONG, 8));

            MemorySegment thread = arena.allocate(JAVA_LONG);
            function("pthread_create", FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS, ADDRESS, JAVA_LONG))
                    .invoke(thread, MemorySegment.NULL, stub("visit", FunctionDescriptor.of(ADDRESS, ADDRESS), arena), 42L);
            function("pthread_join", FunctionDescriptor.of(JAVA_INT, JAVA_LONG, ADDRESS)).invoke(thread.get(JAVA_LONG, 0), thread);
            System.out.println(thread.get(JAVA_LONG, 0));
        }
    }
}
