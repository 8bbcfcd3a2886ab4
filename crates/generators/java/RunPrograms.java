/** Runs each generated program that is named, and prints its checksums on a line. */
public class RunPrograms {
    public static void main(String[] names) throws Exception {
        System.out.println("ready");
        for (String name : names) {
            System.out.println("= " + Class.forName(name).getConstructor().newInstance());
        }
    }
}
