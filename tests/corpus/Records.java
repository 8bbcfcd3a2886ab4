import java.lang.reflect.RecordComponent;

// gc-stress: 50
/** Records, sealed types and pattern matching. */
public class Records {
    sealed interface Term permits Number, Sum, Named {}
    record Number(long value) implements Term {}
    record Sum(Term left, Term right) implements Term {}
    record Named(String name, double weight, boolean on) implements Term {}

    static long evaluate(Term term) {
        return switch (term) {
            case null -> -1;
            case Number(long value) when value < 0 -> 0;
            case Number number -> number.value();
            case Sum(Number(long a), Number(long b)) -> a + b;
            case Sum(Term left, Term right) -> evaluate(left) + evaluate(right);
            case Named named -> named.name().length();
        };
    }

    public static void main(String[] args) {
        Named named = new Named("x", Double.NaN, true);
        Term fixed = new Sum(new Number(7), named);
        long hash = 0;
        for (int n = -100; n < 8000; n++) {
            Term term = new Sum(new Number(n), n % 2 == 0 ? named : new Number(3));
            hash = 31 * hash + evaluate(term) + term.hashCode() + (term.equals(fixed) ? 1 : 0);
        }
        System.out.println(hash + " " + fixed + " " + evaluate(null) + " " + named.equals(new Named("x", Double.NaN, true)));
        for (RecordComponent component : Named.class.getRecordComponents()) System.out.println(component + " " + component.getAccessor().getName());
        System.out.println(Term.class.isSealed() + " " + Term.class.getPermittedSubclasses().length + " " + Sum.class.isRecord());
    }
}
