// gc-stress: 20
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.zip.*;

/** Inflater through each kind of buffer, in small steps, with a dictionary, and on damaged input. */
public class Inflating {
    static byte[] deflate(byte[] data, boolean raw, byte[] dictionary) {
        Deflater deflater = new Deflater(9, raw);
        if (dictionary != null) deflater.setDictionary(dictionary);
        deflater.setInput(data);
        deflater.finish();
        byte[] out = new byte[data.length + 100];
        return Arrays.copyOf(out, deflater.deflate(out));
    }

    static ByteBuffer buffer(int size, boolean direct) { return direct ? ByteBuffer.allocateDirect(size) : ByteBuffer.allocate(size); }

    static String inflate(Inflater inflater, byte[] packed, byte[] dictionary, int kinds, int step) {
        CRC32 sum = new CRC32();
        ByteBuffer out = buffer(step * 3, (kinds & 1) != 0);
        try {
            for (int at = 0; !inflater.finished(); sum.update(out.flip()), out.clear()) {
                if (inflater.needsDictionary()) {
                    inflater.setDictionary(buffer(dictionary.length, (kinds & 2) != 0).put(dictionary).flip());
                } else if (inflater.needsInput() && at < packed.length) {
                    int length = Math.min(step, packed.length - at);
                    inflater.setInput(buffer(length, (kinds & 2) != 0).put(packed, at, length).flip());
                    at += length;
                }
                if (inflater.inflate(out) == 0 && inflater.needsInput() && at == packed.length && !inflater.finished()) return "cut short";
            }
        } catch (DataFormatException | IllegalArgumentException e) {
            return e.toString();
        }
        return sum.getValue() + " " + inflater.getBytesWritten() + " " + (inflater.getBytesRead() == packed.length);
    }

    public static void main(String[] args) throws Exception {
        byte[] data = new byte[90_000], dictionary = "abcabd".repeat(20).getBytes();
        for (int n = 0; n < data.length; n++) data[n] = (byte) ('a' + n * n / 7 % 5 + n / 9000);
        for (boolean raw : new boolean[] {false, true}) {
            Inflater inflater = new Inflater(raw);
            for (int kinds = 0; kinds < 4; kinds++, inflater.reset()) {
                System.out.println(inflate(inflater, deflate(data, raw, null), null, kinds, 50 << 3 * kinds) + (raw ? "" : " " + inflater.getAdler()));
            }
            inflater.end();
        }
        // Streams of both kinds take turns, and each is asked again after its end.
        for (int n = 0; n < 4; n++) {
            Inflater inflater = new Inflater(n % 2 == 0);
            byte[] part = deflate(Arrays.copyOf(data, 500 + n), n % 2 == 0, null);
            System.out.print(inflater.getAdler() + " " + inflate(inflater, part, null, 0, 40));
            System.out.print(" " + inflate(new Inflater(), deflate(data, false, null), null, 0, 999));
            inflater.setInput(part);
            System.out.println(" " + inflater.inflate(new byte[9]) + " " + inflater.finished() + " " + inflater.getRemaining() + " " + inflater.getAdler());
        }
        byte[] packed = deflate(data, false, dictionary);
        System.out.println(inflate(new Inflater(), packed, dictionary, 0, 100) + " " + inflate(new Inflater(), packed, dictionary, 3, 999));
        System.out.println(inflate(new Inflater(), packed, new byte[9], 0, 100));
        System.out.println(inflate(new Inflater(), Arrays.copyOf(packed, 60), dictionary, 0, 100));
        packed[packed.length - 1]++;
        System.out.println(inflate(new Inflater(), packed, dictionary, 0, 100));
        System.out.println(inflate(new Inflater(), new byte[] {1, 2, 3}, null, 0, 100) + " " + inflate(new Inflater(true), new byte[] {7, 0}, null, 0, 100));
    }
}
