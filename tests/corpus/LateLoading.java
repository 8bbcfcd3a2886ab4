/** Loading a subclass invalidates code that assumed there was none, even while that code is running. */
public class LateLoading {
    static class Base { int value() { return 1; } }
    static class Overrider extends Base { int value() { return 100; } }
    interface Service { int serve(); }
    static class Only implements Service { public int serve() { return 2; } }
    static class Rival implements Service { public int serve() { return 2000; } }
    static class Remote { int value() { return 1; } }
    static class RemoteOverrider extends Remote { int value() { return 0; } }

    static Base base = new Base();
    static Service service = new Only();
    static volatile Remote remote = new Remote();

    /** By name, so that nothing loads the class sooner. */
    static Object create(String name) {
        try {
            return Class.forName("LateLoading$" + name).getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static void maybeLoad(int n) {
        if (n == 150000) base = (Base) create("Overrider");
        if (n == 250000) service = (Service) create("Rival");
    }

    static long step(int n) {
        long before = base.value() + service.serve();
        maybeLoad(n);
        return before * 3 + base.value() + service.serve();
    }

    public static void main(String[] args) throws Exception {
        Thread spinner = new Thread() {
            public void run() { while (remote.value() == 1) { } }
        };
        spinner.start();
        long sum = 0;
        for (int n = 0; n < 300000; n++) sum += step(n);
        System.out.println(sum);
        remote = (Remote) create("RemoteOverrider");
        spinner.join();
        System.out.println("the other thread saw the override");
    }
}
