/** Fields of every type, and the assignments that compile to each form of dup and pop. */
public class Fields {
    static class Base { byte b; long j; Object hidden = "base"; }
    static class Derived extends Base { boolean z; char c; short s; int i; float f; double d; Object hidden = "derived"; Derived next; }

    static boolean z;
    static byte b;
    static char c;
    static short s;
    static int i;
    static long j;
    static float f;
    static double d;

    static long update(Derived o, int n, int[] ints, long[] longs) {
        z = o.z = !o.z;
        b = o.b += n;
        c = o.c -= n;
        s = o.s += 3 * n;
        i = o.i = ints[n & 3]++ + (ints[0] ^= n);
        j = o.j += longs[n & 3]-- + (longs[1] = n * 3L);
        f = o.f += 0.25f;
        d = o.d -= 0.5;
        total();
        return o.i++ + o.j-- + i++ + j--;
    }

    static long total() { return (z ? 1 : 0) + b + c + s + i + j + (long) f + (long) d; }

    public static void main(String[] args) {
        Derived o = new Derived();
        System.out.println(o.z + " " + o.b + " " + (int) o.c + " " + o.s + " " + o.i + " " + o.j + " " + o.f + " " + o.d + " " + o.next);
        o.next = o;
        int[] ints = new int[4];
        long[] longs = new long[4];
        long hash = 0;
        for (int n = 0; n < 60000; n++) {
            int before = o.i;
            o.next.i += 5;
            hash = 31 * hash + o.i - before + update(o.next, n, ints, longs) + total();
        }
        System.out.println(hash + " " + z + " " + b + " " + (int) c + " " + s + " " + i + " " + j + " " + f + " " + d);
        System.out.println(o.hidden + " " + ((Base) o).hidden);
    }
}
