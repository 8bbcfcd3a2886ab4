/** A NullPointerException says what failed and where the null came from. */
public class NullMessages {
    static NullMessages shared;
    NullMessages next;
    long wide;
    int[][][][][][][] deep = new int[1][1][1][1][1][1][];

    static String nothing(Object first, String[] second, java.util.List<?> third) { return null; }

    static void show(int test, NullMessages self, byte[] bytes, double[] doubles, Object lock) throws Exception {
        switch (test) {
            case 0 -> self.next.wide = 1;
            case 1 -> self.wide = shared.wide;
            case 2 -> bytes[0]++;
            case 3 -> doubles[test] = 2;
            case 4 -> self.wide = bytes.length;
            case 5 -> { synchronized (lock) { self.wide++; } }
            case 6 -> throw (Exception) lock;
            case 7 -> nothing(null, null, null).substring(1, 2);
            case 8 -> (self.wide == 0 ? lock : bytes).hashCode();
            case 9 -> self.deep[0][0][0][0][0][0][0] = 1;
            case 10 -> (new Object[20])[test + 1].equals(self);
            case 11 -> { Object[] array = new Object[20]; array[test].notify(); }
            case 12 -> throw new NullPointerException();
            case 13 -> System.arraycopy(bytes, 0, bytes, 0, 0);
            default -> ((java.util.function.Function<String, String>) String::trim).apply(null);
        }
    }

    public static void main(String[] args) throws Exception {
        for (int test = 0; test < 15; test++) {
            try { show(test, new NullMessages(), null, null, null); } catch (NullPointerException e) { System.out.println(e.getMessage()); }
        }
    }
}
