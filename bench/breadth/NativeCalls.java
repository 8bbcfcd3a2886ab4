import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.util.List;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;

/** Calls to and from the C functions of `breadth.c`. */
class NativeCalls {
    static final List<Breadth.Case> CASES = List.of(
            new Breadth.Case("jni-call", 1, 8, "arguments", size ->
                    repeat(size == 1 ? Library::one : i -> Library.eight(i, 2, 3, 4, "", 6, 7, 8))),
            new Breadth.Case("jni-array", 4, 16384, "elements", size -> {
                int[] values = IntStream.range(0, size).toArray();
                return repeat(i -> Library.ends(values));
            }),
            new Breadth.Case("jni-string", 8, 4096, "characters", size -> {
                String text = "x".repeat(size);
                return repeat(i -> Library.copy(text).length());
            }),
            new Breadth.Case("jni-callback", 1, 100, "calls", size -> {
                Library library = new Library();
                return repeat(i -> library.callBack(size));
            }),
            new Breadth.Case("jni-locked", 1, 100, "calls", size -> calls(size, Library::locked)),
            new Breadth.Case("jni-field", 1, 100, "reads", size -> {
                Library library = new Library();
                return repeat(i -> library.fields(size));
            }),
            new Breadth.Case("jni-object", 1, 100, "objects", size -> repeat(i -> Library.references(size))),
            new Breadth.Case("jni-lookup", 1, 100, "classes", size -> repeat(i -> Library.lookUp(size))),
            new Breadth.Case("foreign-call", 1, 100, "calls", size -> calls(size, i -> (int) Library.NEXT.invokeExact(i))),
            new Breadth.Case("foreign-critical", 1, 100, "calls", size ->
                    calls(size, i -> (int) Library.CRITICAL.invokeExact(i))),
            new Breadth.Case("foreign-errno", 1, 100, "calls", size -> {
                MemorySegment state = Arena.global().allocate(Linker.Option.captureStateLayout());
                return calls(size, i -> (int) Library.CAPTURING.invokeExact(state, i));
            }),
            new Breadth.Case("foreign-segment", 1, 100, "calls", size -> {
                MemorySegment bytes = Arena.ofConfined().allocateFrom("text");
                return calls(size, i -> (byte) Library.FIRST.invokeExact(bytes));
            }),
            new Breadth.Case("foreign-array", 1, 100, "calls", size -> {
                MemorySegment bytes = MemorySegment.ofArray("text".getBytes());
                return calls(size, i -> (byte) Library.FIRST_IN_HEAP.invokeExact(bytes));
            }),
            new Breadth.Case("foreign-struct", 1, 100, "calls", size -> {
                MemorySegment pair = Arena.global().allocateFrom(JAVA_LONG, 1, 2);
                SegmentAllocator result = SegmentAllocator.prefixAllocator(Arena.global().allocate(Library.PAIR));
                return calls(size, i -> ((MemorySegment) Library.SWAP.invokeExact(result, pair)).get(JAVA_LONG, 0));
            }),
            new Breadth.Case("foreign-upcall", 1, 100, "calls", size -> {
                FunctionDescriptor type = FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_INT);
                MethodHandle sum = MethodHandles.lookup().findStatic(Integer.class, "sum", type.toMethodType());
                MemorySegment stub = Linker.nativeLinker().upcallStub(sum, type, Arena.global());
                return calls(1, i -> (int) Library.APPLY.invokeExact(stub, size));
            }));

    private interface Call {
        long make(int argument) throws Throwable;
    }

    private static Breadth.Work calls(int count, Call call) {
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations * count; i++) sum += call.make(i);
            return sum;
        };
    }

    private static Breadth.Work repeat(IntToLongFunction call) {
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) sum += call.applyAsLong(i);
            return sum;
        };
    }

    static class Library {
        static {
            System.loadLibrary("breadth");
        }

        static final MemoryLayout PAIR = MemoryLayout.structLayout(JAVA_LONG, JAVA_LONG);
        static final FunctionDescriptor UNARY = FunctionDescriptor.of(JAVA_INT, JAVA_INT);
        static final FunctionDescriptor READING = FunctionDescriptor.of(JAVA_BYTE, ADDRESS);
        static final MethodHandle NEXT = link("next", UNARY);
        static final MethodHandle CRITICAL = link("next", UNARY, Linker.Option.critical(false));
        static final MethodHandle CAPTURING = link("next", UNARY, Linker.Option.captureCallState("errno"));
        static final MethodHandle FIRST = link("first", READING);
        static final MethodHandle FIRST_IN_HEAP = link("first", READING, Linker.Option.critical(true));
        static final MethodHandle SWAP = link("swap", FunctionDescriptor.of(PAIR, PAIR));
        static final MethodHandle APPLY = link("apply", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_INT));

        static MethodHandle link(String name, FunctionDescriptor type, Linker.Option... options) {
            return Linker.nativeLinker().downcallHandle(SymbolLookup.loaderLookup().findOrThrow(name), type, options);
        }

        int step = 3;

        static native int one(int a);
        static native long eight(int a, long b, double c, float d, Object e, int f, long g, int h);
        static native int ends(int[] values);
        static native String copy(String text);
        static synchronized native int locked(int a);
        static native int references(int times);
        static native int lookUp(int times);
        native int fields(int times);
        native int callBack(int times);

        int add(int a, int b) { return a + b; }
    }
}
