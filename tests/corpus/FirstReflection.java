/** Reflection works, and leaves the usual frames, in a program that has not touched method handles before. */
public class FirstReflection {
    private static int secret = 42;

    static String caller() { return new Throwable().getStackTrace()[1].getClassName(); }

    public static void main(String[] args) throws Exception {
        System.out.println(FirstReflection.class.getDeclaredField("secret").get(null));
        System.out.println(FirstReflection.class.getDeclaredMethod("caller").invoke(null));
    }
}
