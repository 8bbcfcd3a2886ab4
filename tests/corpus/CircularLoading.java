import java.lang.classfile.ClassFile;
import java.lang.constant.ClassDesc;
import java.util.concurrent.CountDownLatch;

// gc-stress: 200
/** Two threads load a circle of superclasses. Each gets its error, and neither waits forever. */
public class CircularLoading {
    static final CountDownLatch ENTERED = new CountDownLatch(1), CROSSED = new CountDownLatch(1);

    static final class Parallel extends ClassLoader {
        static { registerAsParallelCapable(); }

        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            // The first thread holds the lock for Hen, and waits until the second holds that for Egg.
            if (name.equals("Egg") && ENTERED.getCount() > 0) {
                ENTERED.countDown();
                try { CROSSED.await(); } catch (InterruptedException e) { throw new AssertionError(e); }
            }
            return super.loadClass(name, resolve);
        }

        protected Class<?> findClass(String name) {
            if (name.equals("Egg")) CROSSED.countDown();
            byte[] bytes = ClassFile.of().build(ClassDesc.of(name), made -> made.withSuperclass(ClassDesc.of(name.equals("Hen") ? "Egg" : "Hen")));
            return defineClass(name, bytes, 0, bytes.length);
        }
    }

    static String load(String name, ClassLoader loader) {
        try { return "loaded " + Class.forName(name, false, loader); } catch (Throwable e) { return e.getClass().getName(); }
    }

    public static void main(String[] args) throws Exception {
        ClassLoader loader = new Parallel();
        String[] outcomes = new String[2];
        Thread first = new Thread(() -> outcomes[0] = load("Hen", loader));
        first.start();
        ENTERED.await();
        outcomes[1] = load("Hen", loader);
        first.join();
        System.out.println(String.join(" ", outcomes));
    }
}
