import java.io.InputStream;
import java.util.function.LongUnaryOperator;

// options: -XX:ReservedCodeCacheSize=3m
// gc-stress: 5000
/** More live, hot code than the code space holds gives the same results, under frames that stay in their code. */
public class FullCodeSpace {
    public static class Work implements LongUnaryOperator {
        static long mix(long x, int[] table) {
            try {
                return switch ((int) x & 3) {
                    case 0 -> x * 31 + table[(int) (x >>> 60)] + Long.toString(x).length();
                    case 1 -> x / (table[(int) (x >>> 9) & 15] | 1) + new StringBuilder().append(x).reverse().charAt(0);
                    case 2 -> x + table[(int) (x >>> 5) & 15]++ + 1;
                    default -> Long.rotateLeft(x, 7) ^ Math.floorMod(x, 1000);
                };
            } catch (ArithmeticException e) {
                return 0;
            }
        }

        public long applyAsLong(long x) {
            int[] table = new int[16];
            for (int n = 0; n < 500; n++) x = mix(x, table) * 0x9e3779b97f4a7c15L + n;
            return x;
        }
    }

    static final class Definer extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    public static void main(String[] args) throws Exception {
        byte[] bytes;
        try (InputStream in = FullCodeSpace.class.getResourceAsStream("FullCodeSpace$Work.class")) { bytes = in.readAllBytes(); }
        LongUnaryOperator[] copies = new LongUnaryOperator[4000];
        long x = 1;
        for (int round = 0; round < 2; round++) {
            for (int n = 0; n < copies.length; n++) {
                if (round == 0) copies[n] = (LongUnaryOperator) new Definer().define(bytes).getConstructor().newInstance();
                x = copies[0].applyAsLong(copies[n].applyAsLong(x));
            }
            System.out.println(x);
        }
    }
}
