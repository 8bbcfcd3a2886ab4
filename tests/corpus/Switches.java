/** Dense, sparse, string and enum switches. */
public class Switches {
    enum Suit { CLUBS, DIAMONDS, HEARTS, SPADES }

    @SuppressWarnings("fallthrough")
    static int dense(int key) {
        int result = 0;
        switch (key) {
            case -2: result += 1;
            case -1: result += 10; break;
            case 0, 1: return 7;
            case 3: result += 100;
            default: result += 1000;
            case 4: result += 10000;
        }
        return result;
    }

    static int sparse(int key) {
        return switch (key) { case Integer.MIN_VALUE -> 1; case -1000 -> 2; case 0 -> 3; case 77 -> 4; case Integer.MAX_VALUE -> 5; default -> 6; };
    }

    static int highest(int key) {
        return switch (key) { case Integer.MAX_VALUE - 2 -> 1; case Integer.MAX_VALUE - 1 -> 2; case Integer.MAX_VALUE -> 3; default -> 4; };
    }

    static int lowest(int key) {
        return switch (key) { case Integer.MIN_VALUE -> 1; case Integer.MIN_VALUE + 1 -> 2; case Integer.MIN_VALUE + 2 -> 3; default -> 4; };
    }

    static int empty(int key) {
        switch (key) { default: return 9; }
    }

    /** "Aa" and "BB" have the same hash. */
    static int text(String key) {
        return switch (key) { case "Aa" -> 1; case "BB" -> 2; case "" -> 3; default -> 4; };
    }

    static int suit(Suit key) {
        return switch (key) { case CLUBS, SPADES -> 1; case DIAMONDS -> 2; case HEARTS -> 3; };
    }

    public static void main(String[] args) {
        int[] keys = {Integer.MIN_VALUE, Integer.MIN_VALUE + 2, -1000, -3, -2, -1, 0, 1, 2, 3, 4, 5, 77, Integer.MAX_VALUE - 1, Integer.MAX_VALUE};
        String[] words = {"Aa", "BB", "", "C#"};
        Suit[] suits = Suit.values();
        long hash = 0;
        for (int i = 0; i < 60000; i++) {
            int key = keys[i % keys.length];
            hash = 31 * hash + dense(key) + 3 * sparse(key) + 5 * highest(key) + 7 * lowest(key) + empty(key);
            hash = 31 * hash + text(words[i & 3]) + 5 * suit(suits[i >> 2 & 3]);
        }
        for (int key : keys) System.out.println(key + ": " + dense(key) + " " + sparse(key) + " " + highest(key) + " " + lowest(key));
        System.out.println(hash);
    }
}
