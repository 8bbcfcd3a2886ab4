/** More arguments than there are registers, of mixed kinds, and more live values than registers across a call. */
public class Arguments {
    static double mixed(byte a, long b, float c, String d, double e, char f, int g, double h, short i, long j, float k,
            boolean l, int[] m, double n, double o, float p, double q, double r, double s, long t, String u, int v) {
        return a + 2 * b + 3 * c + 5 * d.length() + 7 * e + 11 * f + 13 * g + 17 * h + 19 * i + 23 * j + 29 * k + (l ? 31 : 0)
            + 37 * m[0] + 41 * n + 43 * o + 47 * p + 53 * q + 59 * r + 61 * s + 67 * t + 71 * u.length() + 73 * v;
    }

    /** Each call permutes the arguments, so that their moves form cycles. */
    long rotate(int depth, long a, long b, long c, long d, long e, long f, long g, long h, double x, double y) {
        if (depth == 0) return a + 2 * b + 3 * c + 5 * d + 7 * e + 11 * f + 13 * g + 17 * h + (long) (x - 2 * y);
        return rotate(depth - 1, b, c, a, e, d, h, f, g, y, x);
    }

    static String collecting(int n, String a, String b, String c, String d, String e, String f, String g, String h) {
        if (n % 10000 == 9999) System.gc();
        return (n & 1) == 0 ? a : n % 3 == 0 ? g : h;
    }

    static long pressure(int n, String left, String right) {
        long a = n, b = a * 3, c = b ^ 5, d = c + a, e = d * b, f = e - c, g = f >> 1, h = g + d, i = h * 7, j = i ^ e, k = j + f, l = k - g;
        long m = l * 3, o = m + h, p = o ^ i, q = p - j;
        double x = n * 0.5, y = x * x, z = y - x;
        int length = collecting(n, left, right, left, right, left, right, left, right).length();
        return length + a + b + c + d + e + f + g + h + i + j + k + l + m + o + p + q + (long) (x + y + z) + left.length() * right.length();
    }

    static byte asByte(int n) { return (byte) n; }
    static char asChar(int n) { return (char) n; }
    static float asFloat(int n) { return n / 4f; }

    public static void main(String[] args) {
        Arguments receiver = new Arguments();
        int[] cell = {9};
        String left = new String("left"), right = new String("rightmost");
        double sum = 0;
        long hash = 0;
        for (int n = 0; n < 30000; n++) {
            sum += mixed(asByte(n), -n, asFloat(n), left, 0.5, asChar(-n), n, 1.5, (short) -n, 1L << 33, 2.5f, n % 2 == 0, cell, 1, 2, 3, 4, 5, 6, 7, right, ~n);
            hash = 31 * hash + receiver.rotate(n % 6, n, 1, 2, 3, 4, 5, 6, -n, n, 0.5) + pressure(n, left, right);
        }
        System.out.println(sum + " " + hash);
    }
}
