import java.lang.annotation.*;
import java.lang.reflect.*;
import java.util.*;

// gc-stress: 50
/** Members, annotations, generics, nesting, and reflective access. */
public class Reflection {
    @Retention(RetentionPolicy.RUNTIME)
    @interface Tag { String value() default "none"; int[] numbers() default {1, 2}; }

    @Tag("type")
    static class Box<T extends Comparable<T>> implements Cloneable {
        static final long LIMIT = 1L << 40;
        @Tag(numbers = 7) private List<? extends T> items;
        protected volatile short count;

        Box(short count) { this.count = count; }
        private double scale(@Tag("parameter") int by, double offset) throws IllegalStateException {
            if (by < 0) throw new IllegalStateException("negative");
            return count * by + offset;
        }
    }

    public static void main(String[] args) throws Exception {
        Class<?> type = Box.class;
        TreeSet<String> members = new TreeSet<>();
        for (Field field : type.getDeclaredFields()) members.add(field.toGenericString());
        for (Method method : type.getDeclaredMethods()) members.add(method.toGenericString());
        for (Constructor<?> constructor : type.getDeclaredConstructors()) members.add(constructor.toGenericString());
        for (String member : members) System.out.println(member);
        System.out.println(type.toGenericString() + " " + type.getDeclaringClass() + " " + type.getNestHost() + " " + List.of(type.getInterfaces()));
        System.out.println(new Object() {}.getClass().getEnclosingMethod().getName() + " " + Modifier.toString(int[].class.getModifiers()));

        Method scale = type.getDeclaredMethod("scale", int.class, double.class);
        Tag onField = type.getDeclaredField("items").getAnnotation(Tag.class);
        System.out.println(type.getAnnotation(Tag.class).value() + " " + onField.value() + " " + onField.numbers()[0]
            + " " + ((Tag) scale.getParameterAnnotations()[0][0]).value());

        Object box = type.getDeclaredConstructor(short.class).newInstance((byte) 3);
        Field count = type.getDeclaredField("count");
        double sum = 0;
        for (int n = 0; n < 8000; n++) {
            count.setShort(box, (short) n);
            sum += (Double) scale.invoke(box, n, 0.5f) + count.getLong(box);
        }
        System.out.println(sum + " " + type.getDeclaredField("LIMIT").get(null));
        try { scale.invoke(box, -1, 0); } catch (InvocationTargetException e) { System.out.println(e.getCause()); }
        try { scale.invoke(box, "one", 0); } catch (IllegalArgumentException e) { System.out.println("wrong argument"); }
        try { String.class.getDeclaredField("value").setAccessible(true); } catch (InaccessibleObjectException e) { System.out.println("closed"); }

        Object grid = Array.newInstance(long.class, 2, 3);
        Array.setInt(Array.get(grid, 1), 2, 42);
        System.out.println(Arrays.deepToString((Object[]) grid) + " " + Array.getLength(grid));
    }
}
