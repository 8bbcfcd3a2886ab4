import java.io.*;
import java.lang.invoke.MethodHandles;
import java.util.function.IntSupplier;

/** User-defined loaders, hidden classes, and the errors of loading. */
public class Loaders {
    public static class Counter implements IntSupplier {
        static int count;
        public int getAsInt() { return ++count; }
    }

    public static class Needy implements IntSupplier {
        public int getAsInt() { return new Counter().getAsInt(); }
    }

    /** Its parent is the bootstrap loader, so it sees none of this program. */
    static class Isolated extends ClassLoader {
        Isolated() { super(null); }
        Class<?> define(String name, byte[] bytes) { return defineClass(name, bytes, 0, bytes.length); }
    }

    static byte[] bytes(String name) throws IOException {
        try (InputStream in = Loaders.class.getResourceAsStream(name + ".class")) { return in.readAllBytes(); }
    }

    static IntSupplier create(Class<?> type) throws Exception { return (IntSupplier) type.getConstructor().newInstance(); }

    static void refused(Isolated loader, String name, byte[] bytes) {
        try { System.out.println(loader.define(name, bytes)); } catch (LinkageError e) { System.out.println(e.getClass().getName()); }
    }

    public static void main(String[] args) throws Exception {
        String name = "Loaders$Counter";
        byte[] counter = bytes(name);
        Isolated loader = new Isolated();
        Class<?> copy = loader.define(name, counter);
        Class<?> hidden = MethodHandles.lookup().defineHiddenClass(counter, true).lookupClass();
        IntSupplier[] counters = {new Counter(), create(copy), create(hidden)};
        for (int n = 0; n < 30000; n++) counters[n % 7 % 3].getAsInt();
        for (IntSupplier each : counters) System.out.println(each.getAsInt() + " " + (each instanceof Counter) + " " + each.getClass().isHidden());
        System.out.println((Class.forName(name, false, loader) == copy) + " " + (copy.arrayType().getClassLoader() == loader));
        System.out.println(String.class.getClassLoader() + " " + Loaders.class.getClassLoader().getName() + " " + java.sql.Date.class.getClassLoader().getName());

        refused(loader, name, counter);
        refused(new Isolated(), "Other", counter);
        refused(new Isolated(), name, java.util.Arrays.copyOf(counter, 40));
        byte[] future = counter.clone();
        future[7] = 99;
        refused(new Isolated(), name, future);

        // A failed resolution stays failed, even once the class exists.
        Isolated lacking = new Isolated();
        IntSupplier needy = create(lacking.define("Loaders$Needy", bytes("Loaders$Needy")));
        for (int attempt = 0; attempt < 2; attempt++) {
            try { System.out.println(needy.getAsInt()); } catch (NoClassDefFoundError e) { System.out.println(e); }
            if (attempt == 0) lacking.define(name, counter);
        }
        try { Class.forName("no.Such"); } catch (ClassNotFoundException e) { System.out.println(e); }
    }
}
