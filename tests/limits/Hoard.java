import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/** Takes memory of the kinds named until it is refused, lets go, and does so again. Prints the peak resident KiB last. */
public class Hoard {
    static final List<Thread> threads = new ArrayList<>(1 << 16);

    static final class Loader extends ClassLoader {
        Class<?> define(byte[] file) {
            return defineClass("Wide", file, 0, file.length);
        }
    }

    static byte[] wideClass(int methods) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(bytes);
        out.writeInt(0xCAFEBABE);
        out.writeInt(52);
        out.writeShort(6 + methods);
        for (int index = 1; index <= 3; index += 2) {
            out.write(1);
            out.writeUTF(index == 1 ? "Wide" : "java/lang/Object");
            out.write(7);
            out.writeShort(index);
        }
        for (int index = -1; index < methods; index++) {
            out.write(1);
            out.writeUTF(index < 0 ? "()V" : Integer.toString(index, 36));
        }
        for (int word : new int[] {0x21, 2, 4, 0, 0, methods}) out.writeShort(word);
        for (int index = 0; index < methods; index++) {
            for (int word : new int[] {0x109, 6 + index, 5, 0}) out.writeShort(word);
        }
        out.writeShort(0);
        return bytes.toByteArray();
    }

    static Object take(String kind, byte[] file, CountDownLatch end) {
        switch (kind) {
            case "objects":
                Object[] chain = null;
                for (int link = 0; link < 5000; link++) chain = new Object[] {chain, new int[8]};
                return chain;
            case "arrays":
                return new byte[1 << 20];
            case "buffers":
                return ByteBuffer.allocateDirect(1 << 20);
            case "classes":
                return new Loader().define(file);
            case "threads":
                Thread thread = new Thread(() -> {
                    try {
                        end.await();
                    } catch (InterruptedException | OutOfMemoryError expected) {
                        // It has only to hold its stack.
                    }
                });
                threads.add(thread);
                thread.start();
                return thread;
            default:
                throw new IllegalArgumentException(kind);
        }
    }

    public static void main(String[] kinds) throws Exception {
        for (int round = 1; round <= 2; round++) {
            byte[] file = wideClass(Integer.getInteger("methods", 2000) * round);
            CountDownLatch end = new CountDownLatch(1);
            List<Object> held = new ArrayList<>(1 << 16);
            try {
                for (int turn = 0; ; turn++) held.add(take(kinds[turn % kinds.length], file, end));
            } catch (OutOfMemoryError error) {
                int count = held.size();
                held.clear();
                end.countDown();
                for (Thread thread : threads) thread.join();
                threads.clear();
                System.out.println(count + " " + error.getMessage());
            }
        }
        for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
            if (line.startsWith("VmHWM")) System.out.println(line.split("\\s+")[1]);
        }
    }
}
