import static java.lang.invoke.MethodType.methodType;

import java.lang.invoke.*;
import java.nio.ByteOrder;

// gc-stress: 50
/** Method handles, call sites and var handles, both as constants and not. */
public class Handles {
    static final MethodHandles.Lookup LOOKUP = MethodHandles.lookup();
    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(int.class, 1));
    static final MethodHandle CURRENT = SITE.dynamicInvoker(), MIX, LENGTH, SCALED;
    static final VarHandle COUNT, NAME, ELEMENT = MethodHandles.arrayElementVarHandle(long[].class);
    static final VarHandle BIG_ENDIAN = MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN);
    static {
        try {
            MIX = LOOKUP.findStatic(Handles.class, "mix", methodType(double.class, int.class, long.class, double.class));
            LENGTH = LOOKUP.findVirtual(CharSequence.class, "length", methodType(int.class));
            SCALED = LOOKUP.findVirtual(Handles.class, "scaled", methodType(int.class, int.class));
            COUNT = LOOKUP.findVarHandle(Handles.class, "count", int.class);
            NAME = LOOKUP.findStaticVarHandle(Handles.class, "name", String.class);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }
    static String name = "old";
    int count;

    static double mix(int a, long b, double c) { return 100 / a + b * c; }
    int scaled(int n) { return count * n; }

    public static void main(String[] args) throws Throwable {
        Handles object = (Handles) LOOKUP.findConstructor(Handles.class, methodType(void.class)).invoke();
        MethodHandle adapted = MethodHandles.filterArguments(MethodHandles.insertArguments(MIX, 1, 3L, 0.5), 0, LENGTH);
        long[] longs = new long[4];
        byte[] bytes = new byte[9];
        double sum = 0;
        for (int n = 0; n < 16000; n++) {
            if (n == 14000) SITE.setTarget(MethodHandles.constant(int.class, 1000));
            sum += (double) MIX.invokeExact(7, (long) n, 0.25) + (double) adapted.invokeExact((CharSequence) "four");
            sum += (int) CURRENT.invokeExact() + (int) SCALED.invokeExact(object, 2) + (int) COUNT.getAndAdd(object, 1);
            ELEMENT.setRelease(longs, n & 3, (long) ELEMENT.getVolatile(longs, n & 3) + n);
            BIG_ENDIAN.set(bytes, 1, n);
        }
        System.out.println(sum + " " + object.count + " " + longs[3] + " " + bytes[3] + " " + bytes[4]);
        System.out.println(NAME.compareAndSet("old", "new") + " " + NAME.compareAndSet("old", "newer") + " " + name);

        MethodHandle fallback = MethodHandles.dropArguments(MethodHandles.constant(double.class, -1.0), 0, ArithmeticException.class);
        System.out.println(MethodHandles.catchException(MIX, ArithmeticException.class, fallback).invokeWithArguments(0, 1, 2));
        try { MIX.invokeExact(1, 2, 3); } catch (WrongMethodTypeException e) { System.out.println(e.getMessage()); }
        try { LOOKUP.findStatic(Handles.class, "absent", MIX.type()); } catch (NoSuchMethodException e) { System.out.println("absent"); }

        MethodType parts = methodType(String.class, int.class, double.class, Object.class);
        System.out.println(StringConcatFactory.makeConcatWithConstants(LOOKUP, "concat", parts, "<\1|\1|\1>").getTarget().invoke(1, 2.5, null));
    }
}
