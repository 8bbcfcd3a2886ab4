// gc-stress: 200
/** Branches, receivers and values change once code is hot. Locals, operands, locks and unescaped objects must survive. */
public class Deoptimization {
    static class Point {
        int x;
        Point other;
        Point(int x) { this.x = x; }
        int get() { return x; }
    }
    static class Negated extends Point { Negated(int x) { super(x); } int get() { return -x; } }

    static final Object LOCK = new Object();
    static Point escaped;
    static int effects;

    static int inner(int n, boolean rare) {
        effects++;
        return rare ? (Thread.holdsLock(LOCK) ? -n : 0) : n;
    }

    static double operands(int n, boolean rare) {
        long wide = (long) n << 33;
        float real = n / 8f;
        synchronized (LOCK) { return wide + (real + (0.5 * n + inner(n, rare))); }
    }

    static int unescaped(int n, boolean rare) {
        Point a = new Point(n), b = new Point(n + 1);
        a.other = b;
        b.other = a;
        synchronized (a) {
            a.x += 5;
            if (rare) escaped = a;
            b.x *= 2;
        }
        return a.x + a.other.x;
    }

    static int receiver(Point point) { return effects++ % 2 + (point == null ? 7 : point.get()); }

    static long exact(int a, int b) {
        try { return Math.multiplyExact(a, b); } catch (ArithmeticException e) { return (long) a * b; }
    }

    public static void main(String[] args) {
        Point[] points = {new Point(3), new Negated(4), null};
        double sum = 0;
        long hash = 0;
        for (int n = 0; n < 90000; n++) {
            sum += operands(n, n == 60000 || n > 89000);
            hash = 31 * hash + unescaped(n, n == 65000) + receiver(points[n < 70000 ? 0 : n < 80000 ? n % 2 : n % 3]);
            hash += exact(n, n == 75000 ? n : 3);
        }
        System.out.println(sum + " " + hash + " " + effects + " " + Thread.holdsLock(LOCK));
        System.out.println(escaped.x + " " + escaped.other.x + " " + (escaped.other.other == escaped) + " " + Thread.holdsLock(escaped));
    }
}
