import java.util.*;
import java.util.function.*;
import java.util.stream.*;

// gc-stress: 50
/** Lambdas, each kind of method reference, and streams. */
public class Lambdas {
    final int base;

    Lambdas(int base) { this.base = base; }
    int plus(int n) { return base + n; }
    static LongUnaryOperator capture(byte a, long b, double c, String d) { return n -> n * a + b + (long) c + d.length(); }
    static Runnable constant() { return () -> {}; }

    public static void main(String[] args) {
        IntFunction<Lambdas> constructor = Lambdas::new;
        IntUnaryOperator bound = new Lambdas(5)::plus;
        BiFunction<Lambdas, Integer, Integer> unbound = Lambdas::plus;
        IntFunction<int[]> array = int[]::new;
        ToLongFunction<Integer> widening = Math::abs;
        Function<Integer, Integer> composed = ((Function<Integer, Integer>) n -> n + 1).andThen(n -> n * 2);
        long hash = 0;
        for (int n = 0; n < 15000; n++) {
            hash = 31 * hash + unbound.apply(constructor.apply(n), 1) + bound.applyAsInt(n) + array.apply(n & 3).length
                + widening.applyAsLong(-n) + composed.apply(n) + capture((byte) n, 1L << 35, 2.5, "abc").applyAsLong(n);
        }
        System.out.println(hash + " " + (constant() == constant()) + " " + constant().getClass().isHidden());

        System.out.println(IntStream.range(0, 8000).boxed().filter(n -> n % 3 != 0)
            .collect(Collectors.groupingBy(n -> n % 5, TreeMap::new, Collectors.summingLong(n -> n))).toString());
        System.out.println(Stream.of("pear", "fig", "apple", "kiwi")
            .sorted(Comparator.comparing(String::length).thenComparing(Comparator.reverseOrder())).toList());
        System.out.println(LongStream.rangeClosed(1, 20000).parallel().map(n -> n * n).sum());
    }
}
