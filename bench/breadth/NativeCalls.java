import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.SymbolLookup;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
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
            new Breadth.Case("foreign-call", 1, 100, "calls", size -> operations -> {
                long sum = 0;
                for (int i = 0; i < operations * size; i++) sum += (int) Library.NEXT.invokeExact(i);
                return sum;
            }));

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

        static final MethodHandle NEXT = Linker.nativeLinker().downcallHandle(
                SymbolLookup.loaderLookup().findOrThrow("next"),
                FunctionDescriptor.of(ValueLayout.JAVA_INT, ValueLayout.JAVA_INT));

        int step = 3;

        static native int one(int a);
        static native long eight(int a, long b, double c, float d, Object e, int f, long g, int h);
        static native int ends(int[] values);
        static native String copy(String text);
        native int callBack(int times);

        int add(int a, int b) { return a + b; }
    }
}
