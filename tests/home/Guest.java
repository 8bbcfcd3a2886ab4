import java.nio.file.Path;
import java.util.stream.IntStream;

public class Guest {
    static native int useStack(int kibibytes);

    static void greet(String name) throws InterruptedException {
        long sum = IntStream.range(0, 3_000_000).mapToObj(Integer::toString).mapToLong(String::length).sum();
        System.out.println(System.getProperty("greeting") + " " + name + " in " + Thread.currentThread().getName() + " " + sum);
        try {
            System.getProperty("absent").length();
        } catch (NullPointerException expected) {
            System.out.println("null");
        }
        Thread deep = new Thread(() -> System.out.println("native stack " + useStack(850)), "deep");
        deep.start();
        deep.join();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook"), "hook"));
    }

    /** Says which VM it is on, and then starts itself as libraries do. */
    public static void main(String[] args) throws Exception {
        System.out.println(System.getProperty("java.vm.vendor") + " " + System.getProperty("java.home"));
        if (args.length > 0) return;
        String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
        new ProcessBuilder(java, "-cp", System.getProperty("java.class.path"), "Guest", "child").inheritIO().start().waitFor();
    }
}
