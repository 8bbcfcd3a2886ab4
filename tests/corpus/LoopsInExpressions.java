// options: -XX:+IgnoreUnrecognizedVMOptions -XX:+DeoptimizeALot
// gc-stress: 5000

/** Long loops with operands of every kind waiting on the stack, while their frames are replaced in both directions. */
public class LoopsInExpressions {
    record Pair(long count, byte[] last) {}

    static Object kept;

    static String show(float f, long l, Object o, double d, byte b, long result) {
        return f + " " + l + " " + o + " " + d + " " + b + " " + result;
    }

    static synchronized String run(int rounds) {
        return show(1.5f * rounds, -7L * rounds, "text" + rounds, 0.25, (byte) rounds, switch (rounds) {
            case 0 -> 0;
            default -> {
                Pair pair = new Pair(0, null);
                for (int i = 0; i < rounds; i++) {
                    pair = new Pair(pair.count() + i % 7, new byte[64]);
                    kept = pair.last();
                }
                yield pair.count();
            }
        });
    }

    public static void main(String[] arguments) {
        System.out.println(run(1_000_000));
        System.out.println(run(300_001));
    }
}
