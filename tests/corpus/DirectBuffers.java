import java.nio.*;
import java.nio.channels.FileChannel;
import java.nio.file.*;
import java.util.zip.*;

// options: -XX:MaxDirectMemorySize=16m
/** Memory outside the heap: buffers, a mapped file, native compression, and release by the collector. */
public class DirectBuffers {
    static long exercise(ByteBuffer buffer, int n) {
        int at = n % 1000;
        buffer.putLong(at, n * 0x9e3779b97f4a7c15L).putShort(at + 9, (short) -n).putFloat(at + 11, n);
        return buffer.get(at) + buffer.getChar(at + 1) + buffer.getInt(at + 3) + buffer.getLong(at + 7);
    }

    public static void main(String[] args) throws Exception {
        ByteBuffer direct = ByteBuffer.allocateDirect(1024), heap = ByteBuffer.allocate(1024);
        ByteBuffer little = ByteBuffer.allocateDirect(1024).order(ByteOrder.LITTLE_ENDIAN);
        long hash = 0;
        for (int n = 0; n < 6000; n++) hash = 31 * hash + exercise(direct, n) + 3 * exercise(heap, n) + 5 * exercise(little, n);
        int[] swapped = new int[4];
        direct.asIntBuffer().get(swapped);
        System.out.println(hash + " " + direct.equals(heap) + " " + swapped[3]);
        try { direct.getInt(1021); } catch (IndexOutOfBoundsException e) { System.out.println("out of bounds"); }

        Path file = Files.createTempFile("buffer", null);
        try (FileChannel channel = FileChannel.open(file, StandardOpenOption.READ, StandardOpenOption.WRITE, StandardOpenOption.DELETE_ON_CLOSE)) {
            channel.write(direct.duplicate());
            CRC32 checksum = new CRC32();
            checksum.update(channel.map(FileChannel.MapMode.READ_ONLY, 0, 1024));
            System.out.println(checksum.getValue());
        }

        byte[] packed = new byte[2048];
        try (Deflater deflater = new Deflater(); Inflater inflater = new Inflater()) {
            deflater.setInput(direct.duplicate());
            deflater.finish();
            inflater.setInput(packed, 0, deflater.deflate(packed));
            System.out.println(inflater.inflate(little) + " " + little.flip().equals(heap));
        }

        long total = 0;
        for (int n = 0; n < 40; n++) total += ByteBuffer.allocateDirect(1 << 20).capacity();
        System.out.println(total);
    }
}
