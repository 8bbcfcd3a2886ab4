import java.util.Arrays;

/** Arrays of every type and shape, copies, and bounds checks at the edges of loops. */
public class ArrayOps {
    static final boolean[] Z = new boolean[33];
    static final byte[] B = new byte[33];
    static final char[] C = new char[33];
    static final short[] S = new short[33];
    static final int[] I = new int[33];
    static final long[] J = new long[33];
    static final float[] F = new float[33];
    static final double[] D = new double[33];
    static final Object[] ALL = {Z, B, C, S, I, J, F, D};

    static long step(int n) {
        int at = n % 33, from = n % 7;
        Z[at] ^= true; B[at] -= n; C[at] -= n; S[at] -= n; I[at] -= n; J[at] -= (long) n << 30; F[at] += n; D[at] -= n;
        System.arraycopy(ALL[n & 7], from, ALL[n & 7], n % 5, n % 27);
        return (Z[from] ? 1 : 0) + B[from] + C[from] + S[from] + I[from] + J[from] + (long) F[from] + (long) D[from];
    }

    static void fill(int[] array, int from, int to) {
        for (int i = from; i <= to; i++) array[i]++;
    }

    static void copy(Object source, int from, Object target, int to, int length) {
        try {
            System.arraycopy(source, from, target, to, length);
            System.out.println("copied");
        } catch (RuntimeException e) {
            System.out.println(e.getClass().getName());
        }
    }

    public static void main(String[] args) {
        long hash = 0;
        for (int n = 0; n < 40000; n++) hash = 31 * hash + step(n);
        System.out.println(hash + " " + Arrays.deepHashCode(ALL) + " " + Arrays.equals(J, J.clone()) + " " + Arrays.mismatch(B, Arrays.copyOf(B, 20)));

        int[] counts = new int[8];
        for (int n = 0; n < 20000; n++) fill(counts, 0, 7);
        for (int[] range : new int[][] {{5, 8}, {-1, 3}, {6, Integer.MAX_VALUE}, {9, 2}}) {
            try { fill(counts, range[0], range[1]); } catch (ArrayIndexOutOfBoundsException e) { System.out.println(e.getMessage()); }
        }
        System.out.println(Arrays.toString(counts));

        System.out.println(Arrays.deepToString(new Object[] {new int[2][1][2], new String[2][0][3], new long[1][2][]}));
        try { System.out.println(new int[0][args.length - 1].length); } catch (NegativeArraySizeException e) { System.out.println(e); }

        String[] strings = new String[3];
        copy(new Object[] {"a", 1, "c"}, 0, strings, 0, 3);
        System.out.println(Arrays.toString(strings) + " " + strings.clone().getClass().getName());
        copy(I, 0, J, 0, 0);
        copy("text", 0, I, 0, 0);
        copy(null, 0, I, 0, 0);
        copy(I, 33, I, 33, 0);
        copy(I, 34, I, 0, 0);
        copy(I, 1, I, 1, Integer.MAX_VALUE);
        copy(I, 0, I, 0, -1);
    }
}
