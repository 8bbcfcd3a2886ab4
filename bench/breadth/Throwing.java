import java.util.List;
import java.util.function.IntUnaryOperator;

/** Exceptions and stack traces. */
class Throwing {
    private static final RuntimeException SHARED = new RuntimeException();
    private static final int[][] ROWS = {null, {}, {0}, {1}};

    static final List<Breadth.Case> CASES = List.of(
            deep("throw-new", x -> { throw new IllegalStateException("thrown"); }),
            deep("throw-shared", x -> { throw SHARED; }),
            deep("throw-implicit", x -> x / ROWS[x & 3][0]),
            new Breadth.Case("throw-finally", 1, 100, "frames", Throwing::throughHandlers),
            deep("stack-trace", x -> new Throwable().getStackTrace()[1].getMethodName().length()),
            deep("stack-walk", x -> StackWalker.getInstance().walk(
                    frames -> (int) frames.filter(frame -> frame.getMethodName().equals("descend")).count())));

    private static Breadth.Case deep(String name, IntUnaryOperator bottom) {
        return new Breadth.Case(name, 1, 100, "frames", depth -> operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) {
                try {
                    sum += descend(depth, bottom, i);
                } catch (RuntimeException e) {
                    sum = 31 * sum + (e instanceof NullPointerException ? 2 : 1);
                }
            }
            return sum;
        });
    }

    private static int descend(int depth, IntUnaryOperator bottom, int x) {
        return depth == 1 ? bottom.applyAsInt(x) : descend(depth - 1, bottom, x) + 1;
    }

    private static Breadth.Work throughHandlers(int depth) {
        return operations -> {
            long[] count = {0};
            for (int i = 0; i < operations; i++) {
                try {
                    descendGuarded(depth, count);
                } catch (RuntimeException e) {
                    count[0] *= 31;
                }
            }
            return count[0];
        };
    }

    private static void descendGuarded(int depth, long[] count) {
        try {
            if (depth == 1) throw SHARED;
            descendGuarded(depth - 1, count);
        } finally {
            count[0] += depth;
        }
    }
}
