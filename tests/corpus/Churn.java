import java.util.*;

// options: -Xmx48m
// gc-stress: 2000
/** Allocates several times the heap while old objects point at young ones, then runs out of memory and recovers. */
public class Churn {
    static class Node {
        final int value;
        Node left, right;

        Node(int depth, int value) {
            this.value = value;
            if (depth > 0) { left = new Node(depth - 1, 2 * value); right = new Node(depth - 1, 2 * value + 1); }
        }

        long sum() { return value + (left == null ? 0 : left.sum() + right.sum()); }
    }

    static class Mutator extends Thread {
        long result;

        public void run() {
            Node root = new Node(12, 1);
            Object[] table = new Object[20000];
            int random = 1;
            for (int n = 0; n < 20000; n++) {
                random = random * 1103515245 + 12345;
                Node parent = root;
                for (int level = 0; level < 9; level++) parent = (random >> 8 + level & 1) == 0 ? parent.left : parent.right;
                parent.left = new Node(2, n);
                long[] garbage = new long[n % 1000 == 0 ? 200000 : 300];
                result += garbage[garbage.length - 1];
                garbage[garbage.length - 1] = n;
                table[(random >>> 8) % table.length] = new int[] {n};
                if (n % 500 == 0) System.arraycopy(table, 0, table, 7000, 3000);
            }
            for (Object entry : table) if (entry instanceof int[] cell) result = 31 * result + cell[0];
            result += root.sum();
        }
    }

    static void exhaust() {
        List<byte[]> hoard = new ArrayList<>();
        while (true) hoard.add(new byte[100000]);
    }

    public static void main(String[] args) throws Exception {
        Mutator first = new Mutator(), second = new Mutator();
        first.start();
        second.run();
        first.join();
        System.out.println(first.result + " " + second.result);
        try { exhaust(); } catch (OutOfMemoryError e) { System.out.println("exhausted"); }
        try { System.out.println(new long[Integer.MAX_VALUE].length); } catch (OutOfMemoryError e) { System.out.println("too large"); }
        System.out.println(new Node(10, 1).sum());
    }
}
