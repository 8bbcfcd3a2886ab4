/** Each method is called once, so its loop can become hot only while it runs. */
public class OnStackReplacement {
    static String everyKind(byte b, String text) {
        long wide = 1L << 40;
        float single = 0;
        double real = 1;
        int[] cell = {0};
        Object late = null;
        for (int n = 0; n < 300000; n++) {
            wide += n ^ b;
            single += 0.25f;
            real = real * 0.999 + 1;
            cell[0] += text.length();
            if (n == 290000) late = text;
        }
        return wide + " " + single + " " + real + " " + cell[0] + " " + late;
    }

    static long nested() {
        long hash = 0;
        outer:
        for (int i = 0; ; i++) {
            for (int j = 0; j < 300; j++) {
                int k = 0;
                do {
                    if (i == 150) break outer;
                    if (j > i + 200) continue outer;
                    hash = 31 * hash + (i ^ j) + k;
                } while (++k < 8);
            }
        }
        return hash;
    }

    synchronized String locked(Object lock) {
        long sum = 0;
        try {
            synchronized (lock) {
                for (int n = 300000; ; n--) sum += 1000000 / n;
            }
        } catch (ArithmeticException e) {
            return sum + " " + Thread.holdsLock(lock) + " " + Thread.holdsLock(this);
        }
    }

    /** The loop runs with operands of the enclosing expression on the stack. */
    static long withOperands(long start, String text) {
        return start + text.indexOf(switch (text.length()) {
            default -> {
                int mixed = 0;
                for (int n = 0; n < 300000; n++) mixed = mixed * 7 + n;
                yield 'a' + (mixed & 3);
            }
        });
    }

    public static void main(String[] args) {
        System.out.println(everyKind((byte) -3, "text"));
        System.out.println(nested());
        System.out.println(new OnStackReplacement().locked(new Object()));
        System.out.println(withOperands(1L << 50, "dcba"));
    }
}
