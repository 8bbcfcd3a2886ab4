import java.lang.ref.*;
import java.util.*;
import java.util.concurrent.atomic.*;
import java.util.zip.Deflater;

// options: -Xmx400m -XX:ActiveProcessorCount=4 -XX:+UnlockDiagnosticVMOptions -XX:+VerifyAfterGC
// gc-stress: 6000
/**
 * Threads move the edges of one graph about through every phase of collection. Each edge has a shadow, the number of
 * the node that it should lead to. With an argument, it runs that many times longer.
 */
public class ShadowedGraph {
    static final int THREADS = 8, STEPS = 60_000;
    static final AtomicLong numbers = new AtomicLong();
    /** Long enough to have cards. */
    static final Node root = new Node(9000, 0);
    /** Makes the old space large enough to be marked in the background. */
    static byte[] ballast = new byte[66 << 20];

    static final class Node {
        final long number = numbers.incrementAndGet();
        final int hash = number % 3 == 0 ? hashCode() : 0;
        final Node[] edges;
        final long[] shadows;
        final byte[] contents;
        Reference<Node> acquaintance;
        long acquaintanceShadow;

        Node(int degree, int length) {
            edges = new Node[degree];
            shadows = new long[degree];
            contents = new byte[length];
            Arrays.fill(contents, (byte) number);
        }

        /** Returns what was there. */
        synchronized Node exchange(int index, Node node) {
            Node before = get(index);
            edges[index] = node;
            shadows[index] = node == null ? 0 : node.number;
            return before;
        }

        synchronized Node get(int index) {
            return checked(edges[index], shadows[index]);
        }

        /** Returns the one before, which may have been reachable in no other way. */
        synchronized Node meet(Node node, boolean isSoft) {
            Node before = acquaintance == null ? null : acquaintance.get();
            if (before != null) checked(before, acquaintanceShadow);
            acquaintance = isSoft ? new SoftReference<>(node) : new WeakReference<>(node);
            acquaintanceShadow = node.number;
            return before;
        }
    }

    static Node checked(Node node, long shadow) {
        if ((node == null ? 0 : node.number) != shadow) throw new AssertionError("an edge leads to the wrong node");
        if (node == null) return null;
        if (node.number % 3 == 0 && node.hash != node.hashCode()) throw new AssertionError("a hash has changed");
        byte[] contents = node.contents;
        if (contents.length > 0 && (contents[0] != (byte) shadow || contents[contents.length - 1] != (byte) shadow)) {
            throw new AssertionError("a node's contents have changed");
        }
        return node;
    }

    static Node walk(Random random) {
        Node node = root;
        for (int steps = random.nextInt(4); steps > 0; steps--) {
            Node next = node.get(random.nextInt(node.edges.length));
            if (next != null) node = next;
        }
        return node;
    }

    static void rewire(int seed, long steps) {
        Random random = new Random(seed);
        Deflater deflater = new Deflater(1);
        // For a while, a node is only here.
        Node carried = null;
        for (long step = 0; step < steps; step++) {
            Node node = walk(random);
            switch (random.nextInt(16)) {
                case 0, 1, 2, 3, 4, 5 -> carried = new Node(1 + random.nextInt(3), random.nextInt(random.nextInt(50) == 0 ? 40_000 : 1500));
                case 6 -> carried = node == root ? null : walk(random).meet(node, step % 200 == 0);
                case 7 -> {
                    Node wrapper = new Node(1, 0);
                    wrapper.exchange(0, carried);
                    carried = wrapper;
                }
                case 8 -> {
                    // The library works on both arrays in place.
                    deflater.reset();
                    deflater.setInput(node.contents);
                    if (step % 8 == 0) deflater.deflate(new byte[64]);
                }
                default -> {}
            }
            carried = node.exchange(random.nextInt(node.edges.length), carried);
        }
        deflater.end();
    }

    public static void main(String[] args) throws Exception {
        long steps = STEPS * (args.length > 0 ? Long.parseLong(args[0]) : 1);
        List<Thread> threads = new ArrayList<>();
        for (int seed = 0; seed < THREADS; seed++) {
            int own = seed;
            threads.add(Thread.ofPlatform().uncaughtExceptionHandler((_, e) -> System.out.println(e)).start(() -> rewire(own, steps)));
        }
        for (Thread thread : threads) thread.join();
        Set<Node> seen = new HashSet<>(Set.of(root));
        for (Deque<Node> pending = new ArrayDeque<>(seen); !pending.isEmpty(); ) {
            Node node = pending.pop();
            for (int index = 0; index < node.edges.length; index++) {
                Node next = node.get(index);
                if (next != null && seen.add(next)) pending.push(next);
            }
        }
        System.out.println(seen.size() > 1000 ? "intact" : "too small to tell");
    }
}
