import java.lang.ref.*;
import java.util.*;
import java.util.concurrent.CountDownLatch;

/** Weak, soft and phantom references, their queues, and cleaners. */
public class References {
    static Object strong = new int[] {42};
    static final ReferenceQueue<Object> QUEUE = new ReferenceQueue<>();

    static Reference<Object> weakToNothing() { return new WeakReference<>(new Object(), QUEUE); }
    static Reference<Object> phantomToNothing() { return new PhantomReference<>(new Object(), QUEUE); }
    static void addGarbageKeys(Map<Object, String> map) { for (int n = 0; n < 100; n++) map.put(new Object(), "gone"); }
    static void registerGarbage(Cleaner cleaner, Runnable action) { cleaner.register(new Object(), action); }
    static int read(Reference<Object> reference) { return reference.get() instanceof int[] cell ? cell[0] : -1; }

    public static void main(String[] args) throws Exception {
        Reference<Object> kept = new WeakReference<>(strong, QUEUE), soft = new SoftReference<>(strong);
        Reference<Object> weak = weakToNothing(), phantom = phantomToNothing();
        Map<Object, String> map = new WeakHashMap<>();
        map.put(strong, "kept");
        addGarbageKeys(map);
        System.gc();
        System.out.println((kept.get() == strong) + " " + soft.refersTo(strong) + " " + weak.get() + " " + phantom.refersTo(null));
        System.out.println(Set.of(QUEUE.remove(), QUEUE.remove()).equals(Set.of(weak, phantom)) + " " + QUEUE.poll());
        while (map.size() > 1) Thread.sleep(1);
        System.out.println(map.values());

        long sum = 0;
        for (int n = 0; n < 40000; n++) {
            if (n == 39000) { strong = null; soft.clear(); System.gc(); }
            sum += read(kept);
        }
        System.out.println(sum + " " + (QUEUE.remove() == kept));

        CountDownLatch cleaned = new CountDownLatch(1);
        registerGarbage(Cleaner.create(), new Runnable() { public void run() { cleaned.countDown(); } });
        System.gc();
        cleaned.await();
        System.out.println("cleaned");
    }
}
