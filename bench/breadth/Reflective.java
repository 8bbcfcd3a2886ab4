import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.function.IntUnaryOperator;

/** Reflection, proxies and method handles. */
class Reflective {
    static final List<Breadth.Case> CASES = List.of(
            new Breadth.Case("reflect-call", 1, 4, "methods", Reflective::call),
            new Breadth.Case("reflect-field", 1, 4, "fields", Reflective::field),
            new Breadth.Case("reflect-new", 1, 4, "classes", Reflective::construct),
            new Breadth.Case("reflect-find", 1, 4, "classes", Reflective::find),
            new Breadth.Case("reflect-array", 4, 256, "elements", Reflective::array),
            new Breadth.Case("proxy", 1, 8, "layers", Reflective::proxy),
            new Breadth.Case("handle", 1, 16, "filters", Reflective::handle));

    private static final List<String> NAMES = List.of("a", "b", "c", "d");
    private static final List<Class<?>> CLASSES = List.of(Bean.class, String.class, StringBuilder.class, Object.class);

    public static class Bean {
        int a, b, c, d;

        int a(int x) { return x + 1; }
        int b(int x) { return x * 3; }
        int c(int x) { return x ^ 5; }
        int d(int x) { return x >> 1; }
    }

    static Breadth.Work call(int size) throws Exception {
        Method[] methods = new Method[size];
        for (int i = 0; i < size; i++) methods[i] = Bean.class.getDeclaredMethod(NAMES.get(i), int.class);
        Bean bean = new Bean();
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) sum += (int) methods[i & size - 1].invoke(bean, i);
            return sum;
        };
    }

    static Breadth.Work field(int size) throws Exception {
        Field[] fields = new Field[size];
        for (int i = 0; i < size; i++) fields[i] = Bean.class.getDeclaredField(NAMES.get(i));
        Bean bean = new Bean();
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) {
                fields[i & size - 1].setInt(bean, i);
                sum += (int) fields[i & size - 1].get(bean);
            }
            return sum;
        };
    }

    static Breadth.Work construct(int size) throws Exception {
        Constructor<?>[] constructors = new Constructor<?>[size];
        for (int i = 0; i < size; i++) constructors[i] = CLASSES.get(i).getConstructor();
        return operations -> {
            long beans = 0;
            for (int i = 0; i < operations; i++) {
                if ((Breadth.sink = constructors[i & size - 1].newInstance()) instanceof Bean) beans++;
            }
            return beans;
        };
    }

    static Breadth.Work find(int size) {
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) {
                Class<?> found = Class.forName(CLASSES.get(i & size - 1).getName());
                sum += found.getMethod("toString").getModifiers() + found.getInterfaces().length;
                if (found.getDeclaringClass() != null) sum++;
            }
            return sum;
        };
    }

    static Breadth.Work array(int size) {
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) {
                Object array = Array.newInstance(i % 2 == 0 ? int.class : Integer.class, size);
                for (int at = 0; at < Array.getLength(array); at++) Array.set(array, at, at);
                sum += (int) Array.get(array, i % size);
            }
            return sum;
        };
    }

    static Breadth.Work proxy(int size) {
        IntUnaryOperator operator = x -> x + 1;
        for (int i = 0; i < size; i++) {
            IntUnaryOperator inner = operator;
            operator = (IntUnaryOperator) Proxy.newProxyInstance(Reflective.class.getClassLoader(),
                    new Class<?>[] {IntUnaryOperator.class}, (self, method, values) -> method.invoke(inner, values));
        }
        IntUnaryOperator outer = operator;
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) sum += outer.applyAsInt(i);
            return sum;
        };
    }

    /** The handle is no constant, and is called both exactly and with a conversion. */
    static Breadth.Work handle(int size) throws Exception {
        MethodHandle chain = MethodHandles.identity(int.class);
        for (int i = 0; i < size; i++) {
            MethodType type = MethodType.methodType(int.class, int.class);
            MethodHandle step = MethodHandles.lookup().bind(new Bean(), NAMES.get(i % NAMES.size()), type);
            chain = MethodHandles.filterReturnValue(chain, step);
        }
        MethodHandle handle = chain;
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) sum += (int) handle.invokeExact(i) + (long) handle.invoke((short) i);
            return sum;
        };
    }
}
