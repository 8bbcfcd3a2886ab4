import java.util.*;

// gc-stress: 20
/** Identity hashes, and the contents beside them, survive every move. */
public class IdentityHashes {
    static class Cell implements Cloneable {
        int value;
        Cell(int value) { this.value = value; }
        public Cell clone() throws CloneNotSupportedException { return (Cell) super.clone(); }
    }

    static Object create(int n) {
        if (n % 4 == 0) return new Cell(n);
        if (n % 4 == 1) return new Object();
        if (n % 4 == 2) return new Object[n % 5];
        byte[] bytes = new byte[n / 4 % 19];
        Arrays.fill(bytes, (byte) -1);
        return bytes;
    }

    static boolean isIntact(Object object, int n) {
        if (object instanceof byte[] bytes) return Arrays.equals(bytes, (byte[]) create(n));
        return !(object instanceof Cell cell) || cell.value == n;
    }

    public static void main(String[] args) throws Exception {
        Object[] objects = new Object[9000];
        int[] hashes = new int[objects.length];
        for (int n = 0; n < objects.length; n++) objects[n] = create(n);
        // Each third is first hashed at a different age.
        for (int round = 0; round < 4; round++) {
            int changed = 0, damaged = 0;
            for (int n = 0; n < objects.length; n++) {
                if (n % 3 == round) synchronized (objects[n]) { hashes[n] = objects[n].hashCode(); }
                if (n % 3 <= round && System.identityHashCode(objects[n]) != hashes[n]) changed++;
                if (!isIntact(objects[n], n)) damaged++;
            }
            System.out.println("changed " + changed + ", damaged " + damaged);
            System.gc();
        }
        Set<Integer> distinct = new HashSet<>();
        int sharedWithClone = 0;
        for (int hash : hashes) distinct.add(hash);
        for (int n = 0; n < 400; n += 4) if (((Cell) objects[n]).clone().hashCode() == hashes[n]) sharedWithClone++;
        System.out.println((distinct.size() > 8000) + " " + (sharedWithClone < 5) + " " + System.identityHashCode(null));
    }
}
