import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** A temporary file, and a connection to this process on loopback. */
class InputOutput {
    static final List<Breadth.Case> CASES = List.of(
            new Breadth.Case("file-stream", 16, 1 << 18, "bytes", InputOutput::stream),
            new Breadth.Case("file-open", 16, 1 << 18, "bytes", InputOutput::open),
            new Breadth.Case("socket", 16, 1 << 15, "bytes", InputOutput::echo));

    private static Path temporaryFile() throws IOException {
        Path path = Files.createTempFile("breadth", null);
        path.toFile().deleteOnExit();
        return path;
    }

    static Breadth.Work stream(int size) throws IOException {
        RandomAccessFile file = new RandomAccessFile(temporaryFile().toFile(), "rw");
        byte[] written = new byte[size], read = new byte[size];
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) {
                written[size - 1] = (byte) i;
                file.seek(0);
                file.write(written);
                file.seek(0);
                file.readFully(read);
                sum += read[size - 1];
            }
            return sum;
        };
    }

    static Breadth.Work open(int size) throws IOException {
        Path path = Files.write(temporaryFile(), new byte[size]);
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) sum += Files.readAllBytes(path).length + Files.size(path);
            return sum;
        };
    }

    static Breadth.Work echo(int size) throws IOException {
        Socket client, server;
        try (ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            client = new Socket(listener.getInetAddress(), listener.getLocalPort());
            server = listener.accept();
        }
        client.setTcpNoDelay(true);
        server.setTcpNoDelay(true);
        Thread.ofPlatform().daemon().start(() -> {
            try {
                server.getInputStream().transferTo(server.getOutputStream());
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
        byte[] sent = new byte[size], received = new byte[size];
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) {
                sent[size - 1] = (byte) i;
                client.getOutputStream().write(sent);
                sum += client.getInputStream().readNBytes(received, 0, size) + received[size - 1];
            }
            return sum;
        };
    }
}
