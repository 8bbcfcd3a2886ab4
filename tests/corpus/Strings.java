import java.nio.charset.StandardCharsets;
import java.util.*;

// gc-stress: 50
/** Compact and wide strings at lengths around vector sizes, literals, and interning. */
public class Strings {
    static class Other { static String literal() { return "shared"; } }

    static long probe(String text, String other, char sought) {
        long hash = text.indexOf(sought) + 3 * text.lastIndexOf(sought) + 5 * text.indexOf("ab") + 7 * text.compareTo(other);
        hash = 31 * hash + (text.equals(other) ? 1 : 0) + (other.startsWith(text) ? 2 : 0) + new String(text.toCharArray()).hashCode();
        return 31 * hash + Arrays.hashCode(text.getBytes(StandardCharsets.UTF_8));
    }

    public static void main(String[] args) {
        List<String> texts = new ArrayList<>();
        for (String last : new String[] {"b", "\u00e9", "\u20ac", "\ud83d\ude00"}) {
            for (int length : new int[] {0, 1, 7, 8, 15, 16, 31, 32, 33, 64}) texts.add("a".repeat(length) + last);
        }
        long hash = 0;
        for (int n = 0; n < 6400; n++) hash = 31 * hash + probe(texts.get(n % 40), texts.get(n / 40 % 40), "b\u00e9\u20ac".charAt(n % 3));
        System.out.println(hash);

        StringBuilder builder = new StringBuilder();
        for (int n = 0; n < 4000; n++) builder.append(n).append(n == 3000 ? '\u4e16' : ',').append(-3L * n);
        System.out.println(builder.length() + " " + builder.reverse().toString().hashCode());

        String literal = "\0\u007f\u0080\u07ff\u0800\ud800\ud83d\ude00";
        for (char unit : literal.toCharArray()) System.out.print(Integer.toHexString(unit) + ";");
        System.out.println();

        String built = new StringBuilder("sha").append("red").toString(), fresh = ("fresh" + args.length).intern();
        System.gc();
        System.out.println((built == "shared") + " " + (built.intern() == Other.literal()) + " " + (fresh == ("fresh" + args.length).intern()));
        System.out.println(String.format(Locale.ROOT, "%5d|%-4s|%08.3f|%x", 42, "ab", Math.PI, -1L) + " " + List.of("a1b22c".split("\\d+")));
    }
}
