/** Every float and double operation and conversion on edge values. */
public class FloatingOps {
    static final double[] VALUES = {
        0.0, -0.0, 1, -1, 2, 0.1, -2.5, 3.5, 16777217, 2147483647.5, -2147483649.0, 9.3e18, -9.3e18, 1e-45, 1e300,
        Double.MIN_VALUE, Double.MAX_VALUE, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, Double.NaN,
    };
    static final String[] NAMES = "add sub mul div rem negate compare to-int to-long from-integer constants min-max roots".split(" ");

    static double doubles(int operation, double a, double b) {
        return switch (operation) {
            case 0 -> a + b;
            case 1 -> a - b;
            case 2 -> a * b;
            case 3 -> a / b;
            case 4 -> a % b;
            case 5 -> -a;
            case 6 -> (a < b ? 1 : 0) | (a <= b ? 2 : 0) | (a == b ? 4 : 0) | (a != b ? 8 : 0) | (a > b ? 16 : 0) | (!(a >= b) ? 32 : 0);
            case 7 -> (int) a;
            case 8 -> (long) a % 1000003;
            case 9 -> (double) (long) a + (double) (int) b;
            case 10 -> b < 1 ? a + 0.0 : b < 2 ? a * 0.0 : b < 3 ? 0.0 - a : a / 1.0 - a;
            case 11 -> b < 2 ? Math.min(a, b) : Math.max(a, -b);
            default -> b < 1 ? Math.sqrt(a) : b < 2 ? Math.floor(a) : b < 3 ? Math.ceil(a) : b < 4 ? Math.rint(a) : Math.abs(a);
        };
    }

    static float floats(int operation, float a, float b) {
        return switch (operation) {
            case 0 -> a + b;
            case 1 -> a - b;
            case 2 -> a * b;
            case 3 -> a / b;
            case 4 -> a % b;
            case 5 -> -a;
            case 6 -> (a < b ? 1 : 0) | (a <= b ? 2 : 0) | (a == b ? 4 : 0) | (a != b ? 8 : 0) | (a > b ? 16 : 0) | (!(a >= b) ? 32 : 0);
            case 7 -> (int) a % 1009;
            case 8 -> (long) a % 1009;
            case 9 -> (float) (long) a + (float) (int) b;
            case 10 -> b < 1f ? a + 0f : b < 2f ? a * 0f : b < 3f ? 0f - a : a / 2f;
            case 11 -> b < 2 ? Math.min(a, b) : Math.max(a, -b);
            default -> b < 1 ? (float) Math.sqrt(a) : b < 3 ? Math.round(a) : Math.abs(a);
        };
    }

    public static void main(String[] args) {
        long[] hashes = new long[2 * NAMES.length];
        for (int round = 0; round < 12; round++) {
            for (int op = 0; op < NAMES.length; op++) {
                for (double a : VALUES) for (double b : VALUES) {
                    hashes[2 * op] = 31 * Long.rotateLeft(hashes[2 * op], 7) + Double.doubleToLongBits(doubles(op, a, b));
                    hashes[2 * op + 1] = 31 * hashes[2 * op + 1] + Float.floatToIntBits(floats(op, (float) a, (float) b));
                }
            }
        }
        for (int op = 0; op < NAMES.length; op++) System.out.println(NAMES[op] + " " + hashes[2 * op] + " " + hashes[2 * op + 1]);
        for (double value : VALUES) System.out.println(value + " " + (float) value + " " + (int) value + " " + (long) value);
    }
}
