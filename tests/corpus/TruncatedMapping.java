import java.nio.*;
import java.nio.channels.FileChannel;
import java.nio.file.*;

// gc-stress: 1000
/** Touching a mapped file past its end throws InternalError, from cold and hot code, and the mapping stays usable. */
public class TruncatedMapping {
    static final int SIZE = 1 << 16;
    static final int[] TABLE = new int[256];
    static long sink;

    static void sum(ByteBuffer buffer) {
        for (int at = 0; at < SIZE; at += 8) sink += TABLE[buffer.get(at) & 255] + buffer.getLong(at);
    }

    static void fill(ByteBuffer buffer) {
        for (int at = 0; at < SIZE; at += 4) buffer.putInt(at, 7);
    }

    static void attempt(String what, Runnable access) throws Exception {
        try {
            access.run();
            // The error may come a little late.
            Thread.sleep(1);
            System.out.println(what + ": no error");
        } catch (InternalError e) {
            System.out.println(what + ": " + e.getMessage().contains("unsafe memory access"));
        }
    }

    public static void main(String[] args) throws Exception {
        Path file = Files.createTempFile("mapping", null);
        try (FileChannel channel = FileChannel.open(file, StandardOpenOption.READ, StandardOpenOption.WRITE, StandardOpenOption.DELETE_ON_CLOSE)) {
            ByteBuffer mapped = channel.map(FileChannel.MapMode.READ_WRITE, 0, SIZE);
            for (int round = 0; round < 30; round++) { fill(mapped); sum(mapped); }
            channel.truncate(0);
            attempt("sum", () -> sum(mapped));
            attempt("fill", () -> fill(mapped));
            attempt("read", () -> sink += mapped.getChar(5000));
            attempt("copy out", () -> mapped.get(0, new byte[SIZE]));
            attempt("copy in", () -> mapped.put(0, new byte[SIZE]));
            attempt("swap", () -> mapped.asIntBuffer().get(new int[1000]));
            channel.write(ByteBuffer.wrap(new byte[] {42}), SIZE - 1);
            System.out.println(mapped.get(SIZE - 1) + " " + mapped.get(0));
        }
    }
}
