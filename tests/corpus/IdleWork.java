// options: -Xbatch
// gc-stress: 1000
/** Loops that only count, and exceptions that no handler looks at, give the same results however little of them runs. */
public class IdleWork {
    static final int[] EDGES = {Integer.MIN_VALUE, -1000, -7, -1, 0, 1, 2, 9, 10, 11, 1000, Integer.MAX_VALUE - 40};

    static long up(int from, int to) {
        int other = 5, n = from;
        long wide = -3;
        for (; n < to; n++) { other += 1_000_000_007; wide -= 1L << 40; }
        return n * 31L + other + wide;
    }

    static long upByThree(int from, int to) {
        int count = 0, n = from;
        for (; n <= to; n += 3) count++;
        return n * 31L + count;
    }

    static long down(int from, int to) {
        int count = 0, n = from, last;
        do { last = n * n; count -= 2; } while ((n -= 11) > to);
        return n * 31L + count + last;
    }

    static int ignoring(int[] array, Object value, int n) {
        int outcome = 0;
        try { outcome += 100 / (n & 1); } catch (ArithmeticException e) { outcome += 1; }
        try { outcome += array[n & 3]; } catch (IndexOutOfBoundsException e) { outcome += 2; } catch (NullPointerException e) { outcome += 4; }
        try { outcome += ((String) value).length(); } catch (RuntimeException e) { outcome += 8; }
        try { outcome += 100 % (n & 2); } catch (ArithmeticException e) { outcome += e.getClass().getName().length(); }
        return outcome;
    }

    public static void main(String[] args) {
        long hash = 0;
        for (int round = 0; round < 30; round++) {
            for (int edge : EDGES) {
                for (int span = -12; span <= 12; span++) {
                    int from = Math.max(edge, Integer.MIN_VALUE + 40);
                    hash = hash * 31 + up(from, from + span) + upByThree(from, from + span) + down(from, from - 2 * span);
                }
            }
        }
        System.out.println(hash + " " + up(-500_000, 500_000) + " " + upByThree(-1, 100_000) + " " + down(100_000, -1));
        int[] two = {16, 32};
        Object[] values = {"text", 1, null};
        for (int n = 0; n < 12_000; n++) hash = hash * 31 + ignoring(n % 5 == 0 ? null : two, values[n % 3], n);
        System.out.println(hash);
    }
}
