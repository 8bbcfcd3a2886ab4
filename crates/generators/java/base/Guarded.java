package base;

/** Protected members in another package, for the verifier's checks on their receivers. */
public class Guarded implements Cloneable {
    protected int count;
    protected Guarded link;
    protected static long total;

    protected Guarded() {}

    public Guarded(int count) {
        this.count = count;
    }

    protected int step(Guarded other) {
        return count + other.count;
    }

    public int open(Guarded other) {
        return step(other);
    }
}
