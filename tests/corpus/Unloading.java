// Reflection through method handles would leave soft references to the classes.
// options: -Djdk.reflect.useNativeAccessorOnly=true
// gc-stress: 500
import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.ref.WeakReference;
import java.util.function.IntSupplier;

/** What keeps a class loaded, and that hot code and profiles do not. */
public class Unloading {
    public interface Marker {}

    public static class Plugin implements IntSupplier, Runnable {
        static int count;
        public int getAsInt() { return ++count; }
        public void run() { throw new IllegalStateException(); }
    }

    public static class Heir extends Plugin {}

    static class Isolated extends ClassLoader {
        ClassLoader friend;
        Isolated() { super(null); }
        Class<?> define(String name) throws Exception {
            byte[] bytes = bytes(name);
            return defineClass(name, bytes, 0, bytes.length);
        }
        @Override protected Class<?> findClass(String name) throws ClassNotFoundException { return friend.loadClass(name); }
    }

    static byte[] bytes(String name) throws Exception {
        try (InputStream in = Unloading.class.getResourceAsStream(name + ".class")) { return in.readAllBytes(); }
    }

    static Object kept;

    interface Keeper { Object keep(Class<?> type) throws Exception; }

    static int heat(IntSupplier supplier, int times) {
        int last = 0;
        for (int n = 0; n < times; n++) last = supplier.getAsInt();
        return last;
    }

    static WeakReference<Class<?>> use(Class<?> type, Keeper keeper) throws Exception {
        heat((IntSupplier) type.getConstructor().newInstance(), 30000);
        kept = keeper.keep(type);
        return new WeakReference<>(type);
    }

    static boolean survives(WeakReference<Class<?>> type, int collections) throws Exception {
        for (int n = 0; n < collections && !type.refersTo(null); n++) {
            System.gc();
            if (n > 1) Thread.sleep(20);
        }
        return !type.refersTo(null);
    }

    static void check(String what, Keeper keeper) throws Exception {
        WeakReference<Class<?>> type = use(new Isolated().define("Unloading$Plugin"), keeper);
        boolean before = survives(type, 2);
        if (kept instanceof Throwable) System.out.println(((Throwable) kept).getStackTrace()[0].getClassName());
        kept = null;
        System.out.println(what + " " + before + " " + survives(type, 200));
    }

    static WeakReference<Class<?>> useHidden() throws Exception {
        return use(MethodHandles.lookup().defineHiddenClass(bytes("Unloading$Plugin"), true).lookupClass(), type -> null);
    }

    /** A new class at a dead one's address must not inherit the answers about it. */
    static int testAgainstFreshClasses() throws Exception {
        int instances = 0;
        for (int round = 0; round < 20; round++) {
            Isolated loader = new Isolated();
            Class<?> marker = loader.define("Unloading$Marker"), plugin = loader.define("Unloading$Plugin");
            Object object = plugin.getConstructor().newInstance();
            for (Class<?> type : new Class<?>[] {marker, plugin, plugin.arrayType()}) {
                Object[] array = (Object[]) java.lang.reflect.Array.newInstance(type, 1);
                for (Object value : new Object[] {"text", object}) {
                    try { array[0] = value; instances++; } catch (ArrayStoreException e) { continue; }
                }
            }
            instances += heat((IntSupplier) object, 500) - 500;
            System.gc();
        }
        return instances;
    }

    public static void main(String[] args) throws Exception {
        check("loader", Class::getClassLoader);
        check("instance", type -> type.getConstructor().newInstance());
        check("array", type -> java.lang.reflect.Array.newInstance(type, 0, 0));
        check("stack trace", type -> {
            try { ((Runnable) type.getConstructor().newInstance()).run(); } catch (IllegalStateException e) { return e; }
            return null;
        });
        check("subclass", type -> {
            Isolated other = new Isolated();
            other.friend = type.getClassLoader();
            other.define("Unloading$Heir");
            other.friend = null;
            return other;
        });
        System.out.println("hidden " + survives(useHidden(), 200));
        System.out.println(testAgainstFreshClasses());
    }
}
