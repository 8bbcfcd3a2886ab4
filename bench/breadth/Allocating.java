import java.lang.ref.WeakReference;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/** Objects that need more of the VM than a pointer bump. */
class Allocating {
    static final List<Breadth.Case> CASES = List.of(
            new Breadth.Case("intern", 64, 1 << 17, "strings", Allocating::intern),
            new Breadth.Case("identity-hash", 64, 1 << 17, "objects", Allocating::identityHash),
            new Breadth.Case("weak-reference", 64, 1 << 17, "kept", Allocating::weakReferences),
            new Breadth.Case("weak-map", 64, 1 << 15, "kept", Allocating::weakMap),
            new Breadth.Case("clone-object", 1, 64, "links", Allocating::cloneObjects),
            new Breadth.Case("clone-array", 8, 1 << 16, "elements", size -> {
                Object[] original = IntStream.range(0, size).boxed().toArray();
                return arrays(i -> original.clone());
            }),
            new Breadth.Case("large-array", 1 << 14, 1 << 24, "bytes", size -> arrays(i -> new byte[][] {new byte[size]})),
            new Breadth.Case("multi-array", 2, 40, "cubed", size -> arrays(i -> new int[size][size][size])));

    private static Breadth.Work arrays(IntFunction<Object[]> maker) {
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) {
                Object[] array = maker.apply(i);
                Breadth.sink = array;
                sum += array.length;
            }
            return sum;
        };
    }

    static Breadth.Work intern(int size) {
        String[] names = IntStream.range(0, size).mapToObj(i -> ("name-" + i).intern()).toArray(String[]::new);
        int[] next = {0};
        return operations -> {
            long same = 0;
            for (int i = 0; i < operations; i++) {
                String name = names[next[0]++ & size - 1];
                if (new String(name).intern() == name) same++;
            }
            return same;
        };
    }

    static Breadth.Work identityHash(int size) {
        Map<Object, Object> map = new IdentityHashMap<>();
        return keys(size, map, true);
    }

    static Breadth.Work weakMap(int size) {
        return keys(size, new WeakHashMap<>(), false);
    }

    /** Keeps the latest `size` keys alive. */
    private static Breadth.Work keys(int size, Map<Object, Object> map, boolean removes) {
        Object[] kept = new Object[size];
        int[] next = {0};
        return operations -> {
            long found = 0;
            for (int i = 0; i < operations; i++) {
                int at = next[0]++ & size - 1;
                if (removes) map.remove(kept[at]);
                map.put(kept[at] = new Object(), "");
                if (map.containsKey(kept[at])) found++;
            }
            return found;
        };
    }

    static Breadth.Work weakReferences(int size) {
        WeakReference<?>[] kept = new WeakReference<?>[size];
        int[] next = {0};
        return operations -> {
            long found = 0;
            for (int i = 0; i < operations; i++) {
                int at = next[0]++ & size - 1;
                Object referent = new Object();
                kept[at] = new WeakReference<>(referent);
                if (kept[at].get() == referent) found++;
            }
            return found;
        };
    }

    static class Link implements Cloneable {
        Link next;
        long weight;
        int position;

        Link copy() throws CloneNotSupportedException {
            Link copy = (Link) clone();
            if (next != null) copy.next = next.copy();
            return copy;
        }
    }

    static Breadth.Work cloneObjects(int size) {
        Link first = new Link();
        for (Link last = first; last.position < size - 1; last = last.next) {
            last.next = new Link();
            last.next.position = last.position + 1;
        }
        first.weight = size;
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) {
                Link copy = first.copy();
                Breadth.sink = copy;
                sum += copy.weight;
            }
            return sum;
        };
    }
}
