import java.util.concurrent.CyclicBarrier;

// options: -Xbatch
// gc-stress: 20000
/**
 * Litmus tests: two threads run each side over the same fresh cells, often enough to be optimised. Each line counts
 * outcomes that the memory model forbids.
 */
public class Litmus {
    static final int CELLS = 2000, ROUNDS = 25;

    static final class Box {
        final int value;
        final int[] inner;

        Box(int value) { this.value = value; inner = new int[] {value}; }
    }

    static final class Cell {
        volatile int x, y;
        volatile long wide;
        int data, more, first, second;
        Box box;
    }

    enum Test {
        STORE_BUFFERING {
            void left(Cell c) { c.x = 1; c.first = c.y; }
            void right(Cell c) { c.y = 1; c.second = c.x; }
            boolean isForbidden(Cell c) { return c.first == 0 && c.second == 0; }
        },
        LOAD_BUFFERING {
            void left(Cell c) { c.first = c.x; c.y = 1; }
            void right(Cell c) { c.second = c.y; c.x = 1; }
            boolean isForbidden(Cell c) { return c.first == 1 && c.second == 1; }
        },
        MESSAGE_PASSING {
            void left(Cell c) { c.data = 1; c.x = 1; }
            // The early read of `data` must not stand in for the one after the flag.
            void right(Cell c) { c.more = c.data; c.first = c.x; c.second = c.data; }
            boolean isForbidden(Cell c) { return c.first == 1 && c.second == 0; }
        },
        COHERENCE {
            void left(Cell c) { c.x = 1; c.x = 2; }
            void right(Cell c) { c.first = c.x; c.second = c.x; }
            boolean isForbidden(Cell c) { return c.first > c.second; }
        },
        WORD_TEARING {
            void left(Cell c) { c.wide = -1; }
            void right(Cell c) { long seen = c.wide; c.first = (int) seen; c.second = (int) (seen >> 32); }
            boolean isForbidden(Cell c) { return c.first != c.second; }
        },
        FINAL_FIELDS {
            void left(Cell c) { c.box = new Box(7); }
            void right(Cell c) { Box seen = c.box; c.first = seen == null ? 14 : seen.value + seen.inner[0]; }
            boolean isForbidden(Cell c) { return c.first != 14; }
        },
        EXCLUSION {
            void left(Cell c) { synchronized (c) { c.data++; } synchronized (c) { c.data++; } }
            void right(Cell c) { synchronized (c) { synchronized (c) { c.data++; } } }
            boolean isForbidden(Cell c) { return c.data != 3; }
        },
        MONITOR_ORDER {
            void left(Cell c) { c.data = 1; synchronized (c) { c.more = 1; } }
            void right(Cell c) { c.second = c.data; synchronized (c) { c.first = c.more; } c.second = c.data; }
            boolean isForbidden(Cell c) { return c.first == 1 && c.second == 0; }
        },
        MONITOR_STORE_BUFFERING {
            void left(Cell c) { synchronized (c) { c.data = 1; } c.first = c.more; }
            void right(Cell c) { synchronized (c) { c.more = 1; } c.second = c.data; }
            boolean isForbidden(Cell c) { return c.first == 0 && c.second == 0; }
        };

        abstract void left(Cell c);
        abstract void right(Cell c);
        abstract boolean isForbidden(Cell c);
    }

    static final Cell[] cells = new Cell[CELLS];
    static volatile int leftAt, rightAt;

    static void side(Test test, boolean isLeft) {
        for (int n = 0; n < CELLS; n++) {
            // Keeps the two close together, so that they meet on a cell.
            if (n % 100 == 0) {
                if (isLeft) leftAt = n; else rightAt = n;
                for (int spins = 0; (isLeft ? rightAt : leftAt) < n && spins < 2000; spins++) Thread.onSpinWait();
            }
            if (isLeft) test.left(cells[n]); else test.right(cells[n]);
        }
    }

    public static void main(String[] args) throws Exception {
        CyclicBarrier barrier = new CyclicBarrier(2);
        new Thread(() -> {
            try {
                for (Test test : Test.values()) {
                    for (int round = 0; round < ROUNDS; round++) { barrier.await(); side(test, false); barrier.await(); }
                }
            } catch (Exception e) {
                throw new AssertionError(e);
            }
        }).start();
        for (Test test : Test.values()) {
            int forbidden = 0;
            for (int round = 0; round < ROUNDS; round++) {
                for (int n = 0; n < CELLS; n++) cells[n] = new Cell();
                leftAt = rightAt = -1;
                barrier.await();
                side(test, true);
                barrier.await();
                for (Cell cell : cells) forbidden += test.isForbidden(cell) ? 1 : 0;
            }
            System.out.println(test + ": " + forbidden);
        }
    }
}
