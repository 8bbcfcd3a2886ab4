// gc-stress: 20
/** Handlers, finally, resources, and the exceptions that instructions throw. */
public class Exceptions {
    static class Failure extends Exception {
        final int code;
        Failure(int code) { super(null, null, true, false); this.code = code; }
    }

    static class Resource implements AutoCloseable {
        public void close() { throw new IllegalStateException("close"); }
    }

    static int cleanups;
    int field;

    static int descend(int depth, int code) throws Failure {
        try {
            if (depth > 0) return descend(depth - 1, code) + 1;
            if (code % 3 == 0) throw new Failure(code);
            return code;
        } finally {
            cleanups++;
        }
    }

    @SuppressWarnings("finally")
    static long localsSurvive(int n) {
        long wide = n;
        double real = 0.5;
        for (int i = 0; i < 3; i++) {
            try {
                wide += 1L << 40;
                real *= descend(i, n + i);
                wide++;
            } catch (IllegalArgumentException | Failure e) {
                if (e instanceof Failure failure && failure.code % 2 == 0) continue;
                wide -= 7;
            } finally {
                if (n % 5 == i) return -wide;
            }
        }
        return wide + (long) real;
    }

    static int fault(int which, Exceptions object, int[] ints, Object[] objects, Object value, int zero) {
        switch (which) {
            case 0: return object.field;
            case 1: return ints[zero - 1];
            case 2: return 1 / zero;
            case 3: return (int) (1L % zero);
            case 4: return ((String) value).length();
            case 5: objects[0] = value; return 5;
            case 6: return new long[zero - 1].length;
            default: synchronized (object) { return 7; }
        }
    }

    public static void main(String[] args) {
        long hash = 0;
        for (int n = 0; n < 15000; n++) hash = 31 * hash + localsSurvive(n);
        System.out.println(hash + " " + cleanups);

        Exceptions object = new Exceptions();
        int[] ints = {4};
        Object[] strings = new String[1];
        for (int n = 0; n < 40000; n++) hash += fault(n & 7, object, ints, strings, "text", 1);
        System.out.println(hash);
        for (int which = 0; which < 8; which++) {
            try {
                System.out.println(fault(which, null, ints, strings, 1, 0));
            } catch (NullPointerException | ClassCastException e) {
                System.out.println(e.getClass().getName());
            } catch (RuntimeException e) {
                System.out.println(e);
            }
        }

        try (Resource resource = new Resource()) {
            throw new Failure(1);
        } catch (Failure e) {
            System.out.println(e.getSuppressed()[0]);
        }
    }
}
