// gc-stress: 100
// options: -Djdk.virtualThreadScheduler.parallelism=2
import java.util.*;
import java.util.concurrent.locks.LockSupport;

/** Before JDK 24, a virtual thread unmounts unless it holds a monitor. */
public class PinningMonitors {
    static int counter;
    static volatile boolean isDone;

    static synchronized void count() {
        int before = counter;
        String carrier = Thread.currentThread().toString();
        Thread.yield();
        LockSupport.parkNanos(1000);
        counter = carrier.equals(Thread.currentThread().toString()) ? before + 1 : -1;
    }

    static void run() {
        for (int i = 0; i < 20; i++, LockSupport.parkNanos(1000)) count();
        while (!isDone) LockSupport.park();
    }

    public static void main(String[] args) throws Exception {
        List<Thread> threads = new ArrayList<>();
        while (threads.size() < 50) threads.add(Thread.startVirtualThread(PinningMonitors::run));
        for (Thread thread : threads) while (thread.getState() != Thread.State.WAITING || !isParked(thread)) Thread.sleep(1);
        System.out.println(Arrays.stream(threads.get(0).getStackTrace()).map(StackTraceElement::getMethodName).toList());
        isDone = true;
        threads.forEach(LockSupport::unpark);
        for (Thread thread : threads) thread.join();
        System.out.println(counter);
    }

    static boolean isParked(Thread thread) {
        return Arrays.stream(thread.getStackTrace()).anyMatch(frame -> frame.getMethodName().equals("park"));
    }
}
