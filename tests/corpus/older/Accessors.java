// gc-stress: 200
import java.io.*;
import java.lang.reflect.*;

/** After some calls, reflection and serialisation go through generated classes that no check applies to. */
public class Accessors {
    static class Base {
        int made = 1;
    }

    private static final class Secret extends Base implements Serializable {
        private long value;

        private Secret(long value) {
            this.value = value;
            made = 2;
        }

        private String describe(int extra) {
            if (extra < 0) throw new IllegalStateException();
            return value + extra + " " + made + " " + StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE).getCallerClass();
        }
    }

    public static void main(String[] args) throws Exception {
        Constructor<Secret> constructor = Secret.class.getDeclaredConstructor(long.class);
        Method describe = Secret.class.getDeclaredMethod("describe", int.class);
        Method lookup = Class.class.getMethod("forName", String.class);
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
            for (int round = 0; round < 6000; round++) out.writeObject(constructor.newInstance(round));
        }
        ObjectInputStream in = new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray()));
        for (int round = 0; round < 6000; round++) {
            Object text = describe.invoke(in.readObject(), (short) 1) + " " + lookup.invoke(null, "Accessors$Base");
            if (round % 1999 == 0) System.out.println(text);
        }
        try {
            describe.invoke(new Secret(0), -1);
        } catch (InvocationTargetException wrapped) {
            System.out.println(wrapped.getCause());
        }
    }
}
