import java.io.Serializable;
import java.util.*;

/** Subtype checks over deep classes, interfaces and arrays. */
public class Casts {
    interface Top {}
    interface Middle extends Top {}
    static class C0 {} static class C1 extends C0 {} static class C2 extends C1 implements Middle {} static class C3 extends C2 {}
    static class C4 extends C3 {} static class C5 extends C4 {} static class C6 extends C5 {} static class C7 extends C6 {}
    static class C8 extends C7 {} static class C9 extends C8 {} static final class C10 extends C9 implements Cloneable {}
    static class NeverCreated {}

    static int tests(Object o) {
        return (o instanceof C0 ? 1 : 0) | (o instanceof C3 ? 2 : 0) | (o instanceof C9 ? 4 : 0) | (o instanceof C10 ? 8 : 0)
            | (o instanceof Top ? 16 : 0) | (o instanceof Cloneable ? 32 : 0) | (o instanceof Serializable ? 64 : 0)
            | (o instanceof Object[] ? 128 : 0) | (o instanceof Top[] ? 256 : 0) | (o instanceof C1[][] ? 512 : 0)
            | (o instanceof int[] ? 1024 : 0) | (o instanceof Cloneable[] ? 2048 : 0) | (o instanceof Collection ? 4096 : 0)
            | (o instanceof NeverCreated ? 8192 : 0);
    }

    static boolean casts(Object o) {
        try { return (Top) o == (C2) o; } catch (ClassCastException e) { return false; }
    }

    static boolean stores(Object[] array, Object o) {
        try { array[0] = o; return true; } catch (ArrayStoreException e) { return false; }
    }

    public static void main(String[] args) {
        Object[] values = {
            null, new C2(), new C8(), new C10(), new C0(), "text", new ArrayList<>(),
            new int[0], new int[0][], new C2[0], new Middle[0], new C9[0][], new Object[0],
        };
        Object[] tops = new Top[1], nested = new Object[1][];
        long hash = 0;
        for (int n = 0; n < 40000; n++) {
            hash = 31 * hash + tests(values[n % values.length]) + (casts(values[n & 3]) && stores(tops, values[n & 3]) ? 1 : 0);
        }
        System.out.println(hash);
        for (Object o : values) {
            System.out.println((o == null ? null : o.getClass().getName()) + " " + Integer.toBinaryString(tests(o)) + " " + casts(o)
                + " " + stores(tops, o) + " " + stores(nested, o) + " " + Top[].class.isInstance(o));
        }
    }
}
