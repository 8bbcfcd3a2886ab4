import java.lang.annotation.ElementType;
import java.lang.annotation.Target;
import java.util.function.Supplier;

/** The attributes and constants of recent class files. */
@Deprecated
@Modern.Marked
public sealed interface Modern<T extends Comparable<T>> {
    @Marked
    int LIMIT = 3;

    record Pair<T extends Comparable<T>>(@Deprecated T first, long second) implements Modern<T> {
        @Override
        public int size() {
            return Modern.super.size() + 1;
        }
    }

    enum Colour implements Modern<String> {
        RED,
        GREEN {
            @Override
            public int size() {
                return 2;
            }
        }
    }

    @Target({ElementType.TYPE_USE, ElementType.METHOD, ElementType.FIELD, ElementType.PARAMETER})
    @interface Marked {
        String[] value() default {"a"};
    }

    final class Early implements Modern<String> {
        final int checked;

        Early(@Marked int value) {
            checked = value < 0 ? 0 : value;
            super();
        }
    }

    default int size() {
        Supplier<Modern<String>> make = () -> new Early(hidden());
        Supplier<Object> fresh = Object::new;
        return switch (make.get()) {
            case Pair<String>(String first, long second) when second > 0 -> first.length();
            case Colour colour -> colour.ordinal();
            default -> new Object() { int local = fresh.hashCode(); }.local;
        };
    }

    @Marked
    private int hidden() throws Error {
        return LIMIT;
    }
}
