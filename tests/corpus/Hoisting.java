/** An access that needs no bounds check only because of a test stays below that test, however deep the loops. */
public class Hoisting {
    static final int[] TABLE = new int[256];

    static int sum(int key, int rounds) {
        int sum = 0;
        for (int outer = 0; outer < rounds; outer++) {
            for (int middle = 0; middle < 4; middle++) {
                for (int inner = 0; inner < 4; inner++) {
                    if (key >= -128 && key <= 127) sum += TABLE[key + 128];
                    sum += inner;
                }
            }
        }
        return sum;
    }

    public static void main(String[] args) {
        for (int i = 0; i < TABLE.length; i++) TABLE[i] = i;
        long total = 0;
        for (int n = 0; n < 40000; n++) total += sum(n % 400 - 200, 4);
        for (int key : new int[] {Integer.MIN_VALUE, -1000000, Integer.MAX_VALUE - 200}) total += sum(key, 4);
        System.out.println(total);
    }
}
