// gc-stress: 500
import java.lang.management.*;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;

/** What the management beans, signals and packages say of the VM. */
public class Management {
    static final CountDownLatch holding = new CountDownLatch(2);

    static Thread deadlock(String name, Object first, Object second) {
        Thread thread = new Thread(() -> {
            synchronized (first) {
                holding.countDown();
                while (holding.getCount() > 0) Thread.yield();
                synchronized (second) { System.out.println("unreachable"); }
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static long collections() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream().mapToLong(bean -> bean.getCollectionCount()).sum();
    }

    public static void main(String[] args) throws Exception {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        System.out.println(threads.findMonitorDeadlockedThreads() + " " + (threads.getCurrentThreadCpuTime() > 0));
        Object left = new StringBuilder(), right = new int[0];
        Thread one = deadlock("one", left, right);
        deadlock("two", right, left);
        while (threads.findMonitorDeadlockedThreads() == null) Thread.sleep(1);
        ThreadInfo info = threads.getThreadInfo(new long[] {one.threadId()}, true, false)[0];
        System.out.println(info.getThreadState() + " on " + info.getLockInfo().getClassName() + " of " + info.getLockOwnerName());
        System.out.println(info.getLockedMonitors()[0].getClassName() + " " + info.getStackTrace()[0].getLineNumber());
        System.out.println(threads.getThreadInfo(Long.MAX_VALUE) + " " + (threads.getDaemonThreadCount() < threads.getThreadCount()));

        long before = collections();
        System.gc();
        MemoryUsage heap = ManagementFactory.getMemoryMXBean().getHeapMemoryUsage();
        System.out.println((collections() > before) + " " + (0 < heap.getUsed() && heap.getUsed() <= heap.getMax()));
        System.out.println(ManagementFactory.getMemoryPoolMXBeans().stream().allMatch(pool -> pool.getMemoryManagerNames().length > 0));
        System.out.println(ManagementFactory.getRuntimeMXBean().getPid() == ProcessHandle.current().pid());

        CountDownLatch signalled = new CountDownLatch(1);
        sun.misc.Signal.handle(new sun.misc.Signal("WINCH"), signal -> signalled.countDown());
        sun.misc.Signal.raise(new sun.misc.Signal("WINCH"));
        signalled.await();

        // The package of a generated class has no location.
        Proxy.newProxyInstance(null, new Class<?>[] {Runnable.class}, (proxy, method, arguments) -> null);
        System.out.println(Arrays.stream(Package.getPackages()).allMatch(Objects::nonNull));
    }
}
