import java.lang.invoke.*;

// options: -Xbatch --add-opens=java.base/java.lang.invoke=ALL-UNNAMED
// gc-stress: 1000
/** The JDK's unchecked calls through handles can pass a float for an int. The result is unspecified, but is no crash. */
public class MistypedHandles {
    static int calls;

    static void takesInt(int bits) { calls += (bits & 1) + (~bits & 1); }

    static final MethodHandle MISTYPED;

    static {
        try {
            MethodHandle target = MethodHandles.lookup().findStatic(MistypedHandles.class, "takesInt", MethodType.methodType(void.class, int.class));
            var copyWith = MethodHandle.class.getDeclaredMethod("copyWith", MethodType.class, Class.forName("java.lang.invoke.LambdaForm"));
            var form = MethodHandle.class.getDeclaredMethod("internalForm");
            copyWith.setAccessible(true);
            form.setAccessible(true);
            MISTYPED = (MethodHandle) copyWith.invoke(target, MethodType.methodType(void.class, float.class), form.invoke(target));
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static void call(float value) throws Throwable { MISTYPED.invokeExact(value); }

    public static void main(String[] args) throws Throwable {
        for (int n = 0; n < 20_000; n++) call(n);
        System.out.println(calls);
    }
}
