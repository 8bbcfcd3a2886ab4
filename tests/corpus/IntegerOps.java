/** Every int and long operation on edge values, with variable and constant operands. */
public class IntegerOps {
    static final int[] INTS = {0, 1, -1, 2, 7, -7, 31, 32, 33, 63, 64, 128, -129, 0x8000, 0xffff, Integer.MAX_VALUE, Integer.MIN_VALUE};
    static final long[] LONGS = {0, 1, -1, 7, -7, 63, 64, 1L << 31, -(1L << 31), 1L << 32, 0x123456789abcdefL, Long.MAX_VALUE, Long.MIN_VALUE};
    static final String[] NAMES = "add sub mul div rem shl shr ushr logic negate narrow compare zero constants bits".split(" ");

    static int ints(int operation, int a, int b) {
        return switch (operation) {
            case 0 -> a + b;
            case 1 -> a - b;
            case 2 -> a * b;
            case 3 -> b == 0 ? 0 : a / b;
            case 4 -> b == 0 ? 0 : a % b;
            case 5 -> a << b;
            case 6 -> a >> b;
            case 7 -> a >>> b;
            case 8 -> (a & b) + 3 * (a | b) + 5 * (a ^ b);
            case 9 -> -a + 3 * ~b;
            case 10 -> (byte) a + 3 * (char) a + 5 * (short) b;
            case 11 -> (a < b ? 1 : 0) | (a <= b ? 2 : 0) | (a == b ? 4 : 0) | (a != b ? 8 : 0) | (a > b ? 16 : 0) | (a >= b ? 32 : 0);
            case 12 -> (a < 0 ? 1 : 0) | (a <= 0 ? 2 : 0) | (a == 0 ? 4 : 0) | (a != 0 ? 8 : 0) | (a > 0 ? 16 : 0) | (a >= 0 ? 32 : 0);
            case 13 -> {
                a += 127;
                a -= 30000;
                yield a / 7 + b / -8 + b / -1 + b / Integer.MIN_VALUE + b % 10 + b % 16 + b % -1 + b * 9 + (b << 33) + (b >>> -1);
            }
            default -> Integer.bitCount(a) + 3 * Integer.numberOfLeadingZeros(a) + 5 * Integer.numberOfTrailingZeros(a)
                + Integer.rotateLeft(a, b) + Integer.reverseBytes(a) + 3 * Short.reverseBytes((short) a) + 5 * Character.reverseBytes((char) b) + Integer.compareUnsigned(a, b) + Math.min(a, b) + Math.abs(b);
        };
    }

    static long longs(int operation, long a, long b) {
        return switch (operation) {
            case 0 -> a + b;
            case 1 -> a - b;
            case 2 -> a * b;
            case 3 -> b == 0 ? 0 : a / b;
            case 4 -> b == 0 ? 0 : a % b;
            case 5 -> a << b;
            case 6 -> a >> b;
            case 7 -> a >>> b;
            case 8 -> (a & b) + 3 * (a | b) + 5 * (a ^ b);
            case 9 -> -a + 3 * ~b;
            case 10 -> (int) a + 3 * (b & 0xffffffffL);
            case 11 -> (a < b ? 1 : 0) | (a <= b ? 2 : 0) | (a == b ? 4 : 0) | (a != b ? 8 : 0) | (a > b ? 16 : 0) | (a >= b ? 32 : 0);
            case 12 -> Long.signum(a) + 3 * Long.compare(b, 1);
            case 13 -> a / 7 + b / -8 + b / -1 + b / Long.MIN_VALUE + b % 10 + b % (1L << 40) + b % -1 + b * 9 + (b << 65) + (b >>> -1);
            default -> Long.bitCount(a) + 3 * Long.numberOfLeadingZeros(a) + 5 * Long.numberOfTrailingZeros(a)
                + Long.rotateRight(a, (int) b) + Long.reverseBytes(a) + Math.multiplyHigh(a, b) + Math.unsignedMultiplyHigh(a, b);
        };
    }

    public static void main(String[] args) {
        long[] hashes = new long[2 * NAMES.length];
        for (int round = 0; round < 30; round++) {
            for (int op = 0; op < NAMES.length; op++) {
                for (int a : INTS) for (int b : INTS) hashes[2 * op] = 31 * hashes[2 * op] + ints(op, a, b);
                for (long a : LONGS) for (long b : LONGS) {
                    hashes[2 * op + 1] = 31 * Long.rotateLeft(hashes[2 * op + 1], 7) + longs(op, a, b);
                }
            }
        }
        for (int op = 0; op < NAMES.length; op++) System.out.println(NAMES[op] + " " + hashes[2 * op] + " " + hashes[2 * op + 1]);
    }
}
