import base.Guarded;
import java.io.Serializable;

/** Code that comes close to each rule of the verifier, so that a small change crosses it. Old versions can hold it. */
public class Awkward extends Guarded implements Serializable {
    interface Shape {}

    interface Solid extends Shape {}

    static class Left extends Awkward implements Solid {}

    static class Right extends Awkward implements Shape {}

    static class Far extends Left {}

    static class Oops extends Exception {}

    static class Worse extends Oops {}

    class Inner extends Guarded {
        Inner(boolean flag, long wide) {
            super(flag ? new Guarded(wide > 0 ? 1 : 2).open(Awkward.this) : own);
        }
    }

    static final String TEXT = "text";
    static final double RATIO = 0.5;
    int own;
    long wide;
    Shape shape;

    Awkward() {
        this(new Guarded(1), total > 0 ? 1.0 : 2.0);
    }

    Awkward(Guarded first, double second) {
        try {
            own = first.open(this) + (int) second;
        } finally {
            link = first;
        }
    }

    int guarded(Awkward same, Guarded other, Left sub, Object any) throws CloneNotSupportedException {
        same.count = sub.count + super.count + count;
        any = same.clone();
        other = new Guarded(super.step(other));
        super.link = other;
        return same.step(other) + sub.step(same) + other.open(sub) + any.hashCode() + super.hashCode();
    }

    Object merges(int choice, Left left, Right right, Far far, Solid solid) {
        Awkward either = choice > 0 ? left : right;
        Shape shaped = choice > 1 ? far : choice > 2 ? solid : right;
        Guarded[] many = choice > 3 ? new Left[1] : new Right[2];
        for (int i = 0; i < choice; i++) {
            either = i == 1 ? far : i == 2 ? null : either;
            shape = shaped;
            many[i] = either;
            shaped = left;
        }
        return choice > 4 ? many : either.link;
    }

    static Serializable arrays(int[] ints, int[][] grid, Object[] objects, byte[] bytes, boolean[] flags, Shape[] shapes) {
        Cloneable copy = ints.length > 0 ? ints.clone() : grid;
        objects = flags[0] ? grid : bytes[0] > 0 ? shapes : new Solid[2][3][];
        Serializable[] rows = flags[1] ? grid : new String[] {TEXT};
        shapes = new Far[ints[0]];
        objects[0] = copy;
        bytes[1] += (new char[1])[0] + (new short[1])[0] + (new float[1])[0];
        return flags[2] ? rows : shapes;
    }

    long shuffles(long[] longs, double[] doubles, int[] ints, int i) {
        long chained = wide = longs[i] = total = longs[i++]++;
        doubles[i] -= ints[i] = own = ints[own++]--;
        Math.sqrt(doubles[0]++);
        return chained + wide++ << i;
    }

    synchronized double handlers(Object lock, int key) throws Oops {
        double result = RATIO;
        try {
            synchronized (lock) {
                switch (key) {
                    case 1: case 2: case 3: throw new Worse();
                    default: result += (Float) lock;
                }
            }
        } catch (Worse | ArithmeticException e) {
            long inner = e.hashCode();
            switch (key) {
                case -100: return inner;
                case 100000: throw new Oops();
            }
        } finally {
            lock = lock instanceof Shape ? TEXT : null;
        }
        return result;
    }
}
