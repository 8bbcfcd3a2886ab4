import java.lang.ref.*;

// options: -Xbatch -XX:TieredStopAtLevel=1
// gc-stress: 5000
/** A local that will still be read survives collections in compiled code, also if only a handler or a fence reads it. */
public class DeadLocals {
    static boolean survives(int trips, boolean collect) {
        int[] forHandler = {7}, forFence = {8}, forLoop = {0};
        WeakReference<Object> fenced = new WeakReference<>(forFence);
        try {
            for (int n = 0; n < trips; n++) {
                int[] previous = forLoop;
                if (collect) System.gc();
                forLoop = new int[] {previous[0] + 1};
            }
            throw new IllegalStateException();
        } catch (IllegalStateException e) {
            return forHandler[0] == 7 && forLoop[0] == trips && fenced.get() != null;
        } finally {
            Reference.reachabilityFence(forFence);
        }
    }

    public static void main(String[] args) {
        int count = 0;
        for (int n = 1; n <= 3000; n++) count += survives(3, n % 1000 == 0) ? 1 : 0;
        System.out.println(count);
    }
}
