// gc-stress: 500
import java.util.Optional;

/** Values that differ by the way that control came, and are then tested or read. Some ways open only late. */
public class Merges {
    static class Shape {
        int sides = 3;

        int corners() {
            return sides;
        }
    }

    static class A extends Shape {}

    static class B extends Shape {}

    static class C extends Shape {}

    static class Round extends Shape {
        int radius = -5;

        int corners() {
            return radius;
        }
    }

    static int order(int a, int b, int[] seen) {
        int order = a < b ? -1 : a == b ? 0 : 1;
        if (order < 0) seen[0]++;
        else if (order > 0) seen[b]++;
        return order * 3;
    }

    static long boxes(int round) {
        Long box = (long) (round % 300);
        int length = Optional.of("x".repeat(round % 4)).map(String::length).filter(n -> n > 1).orElse(-1);
        return box + length + (round == 45_000 ? box.toString().length() : 0);
    }

    static int parities(int x) {
        long wide = x * 3L;
        return (x % 2 == 0 ? 1 : 0) + (x % -8 != 0 ? x % -8 : 100) + (wide % 4 == 0 ? 7 : 0) + (x % 2 == 1 ? 1000 : 0);
    }

    public static void main(String[] arguments) {
        Shape[] shapes = {new A(), new B(), new C(), new Shape(), new Round()};
        int[] seen = new int[8];
        long hash = 0;
        for (int round = 0; round < 60_000; round++) {
            try {
                hash = hash * 31 + order(round % 11, round < 40_000 ? round % 7 : round % 9, seen);
            } catch (ArrayIndexOutOfBoundsException e) {
                hash++;
            }
            hash += boxes(round) + parities(round * 7 - 200_000) + shapes[round % shapes.length].corners();
        }
        System.out.println(hash + " " + java.util.Arrays.toString(seen));
    }
}
