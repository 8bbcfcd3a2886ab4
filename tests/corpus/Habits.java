// options: --add-opens=java.base/java.lang=ALL-UNNAMED
// gc-stress: 200
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import sun.misc.Unsafe;

/** What no specification promises, and libraries count on. */
@SuppressWarnings("removal")
public class Habits {
    /** Lombok reaches the hidden `AccessibleObject.override` through a class like this. */
    static class Lookalike {
        boolean first;
        static final Object SHARED = new Object();
        volatile Object second;
    }

    static class Base {
        public void inherited() {}
    }

    static class Derived extends Base {
        public void own() {}
    }

    static long counter = 5;
    static String label = "old";
    static int depth;

    static int recurse(int a, int b, long c) {
        depth++;
        return recurse(b, a, c + 1) + 1;
    }

    static boolean goesDeep() {
        depth = 0;
        try {
            recurse(1, 2, 3);
        } catch (StackOverflowError expected) {
            // The depth is what counts.
        }
        return depth > 6000;
    }

    static long unaligned(Unsafe unsafe, Object base, long start) {
        long sum = 0;
        for (int offset = 1; offset < 70; offset++) {
            unsafe.putLong(base, start + offset, 0x0102030405060708L * offset);
            unsafe.putShort(base, start + offset + 3, (short) offset);
            sum = sum * 31 + unsafe.getLong(base, start + offset) + unsafe.getInt(base, start + offset + 1);
        }
        return sum;
    }

    public static void main(String[] args) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Unsafe unsafe = (Unsafe) field.get(null);

        Field closed = java.util.ArrayList.class.getDeclaredField("size");
        unsafe.putBoolean(closed, unsafe.objectFieldOffset(Lookalike.class.getDeclaredField("first")), true);
        System.out.println("override " + closed.get(new java.util.ArrayList<>(java.util.List.of(1, 2))));

        byte[] bytes = new byte[80];
        long block = unsafe.allocateMemory(80), sum = 0;
        for (int round = 0; round < 300; round++) {
            sum += unaligned(unsafe, bytes, Unsafe.ARRAY_BYTE_BASE_OFFSET) ^ unaligned(unsafe, null, block) >> 1;
        }
        System.out.println("unaligned " + sum + " " + ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).getLong(69));

        unsafe.getAndAddLong(Habits.class, unsafe.staticFieldOffset(Habits.class.getDeclaredField("counter")), 2);
        unsafe.putObject(Habits.class, unsafe.staticFieldOffset(Habits.class.getDeclaredField("label")), "new");
        System.out.println("statics " + counter + " " + label);

        int least = Integer.MAX_VALUE;
        for (int round = 0; round < 20_000; round++) least = Math.min(least, System.identityHashCode(new Object()));
        System.out.println("hashes " + (least >= 0));

        Method[] methods = Derived.class.getMethods();
        System.out.println("methods " + methods[0].getName() + " " + methods[1].getName());

        Method pool = Class.class.getDeclaredMethod("getConstantPool");
        pool.setAccessible(true);
        java.util.function.Function<String, Integer> lambda = Integer::valueOf;
        Object constants = pool.invoke(lambda.getClass());
        long override = unsafe.objectFieldOffset(Lookalike.class.getDeclaredField("first"));
        Method size = constants.getClass().getMethod("getSize"), at = constants.getClass().getMethod("getMethodAt", int.class);
        unsafe.putBoolean(size, override, true);
        unsafe.putBoolean(at, override, true);
        // TypeTools takes the last method that is not a constructor for the lambda's target.
        Object target = null;
        for (int index = (int) size.invoke(constants) - 1; target == null; index--) {
            try {
                if (at.invoke(constants, index) instanceof Method method) target = method;
            } catch (java.lang.reflect.InvocationTargetException notAMethod) {
                if (index < 0) throw notAMethod;
            }
        }
        System.out.println("pool " + target);

        System.out.println("version " + Character.isDigit(System.getProperty("java.vm.version").charAt(0)));
        Thread other = new Thread(() -> System.out.println("deep " + goesDeep()));
        other.start();
        other.join();
        System.out.println("deep " + goesDeep());
    }
}
