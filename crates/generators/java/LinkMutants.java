import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;

/**
 * Defines and links each mutant in a loader of its own, and runs none of its code. It prints the step that failed, the
 * error and the first line of its message; or else the original classes that were loaded.
 *
 * <p>An argument is a class name, and the offset and length of its bytes in {@code mutants.bin}, joined by colons.
 */
public class LinkMutants extends ClassLoader {
    private static final Map<String, Optional<byte[]>> ORIGINALS = new HashMap<>();

    private final Set<String> loaded = new TreeSet<>();

    private LinkMutants() {
        super(null);
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        if (!ORIGINALS.containsKey(name)) {
            ORIGINALS.put(name, read(name));
        }
        byte[] bytes = ORIGINALS.get(name).orElse(null);
        if (bytes == null) {
            throw new ClassNotFoundException(name);
        }
        loaded.add(name);
        return defineClass(name, bytes, 0, bytes.length);
    }

    private static Optional<byte[]> read(String name) {
        File file = new File("originals", name.replace('.', '/') + ".class");
        try {
            return file.isFile() ? Optional.of(Files.readAllBytes(file.toPath())) : Optional.empty();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private String link(String name, byte[] bytes, int offset, int length) {
        String step = "define";
        try {
            Class<?> mutant = defineClass(name, bytes, offset, length);
            step = "link";
            // Reflection links a class, and does not initialise it.
            mutant.getFields();
            return "accepted " + loaded;
        } catch (LinkageError | SecurityException e) {
            String message = String.valueOf(e.getMessage());
            int end = message.indexOf('\n');
            String first = end < 0 ? message : message.substring(0, end);
            return step + " " + e.getClass().getSimpleName() + ": " + first.replace('\r', ' ');
        }
    }

    public static void main(String[] arguments) throws IOException {
        byte[] bytes = Files.readAllBytes(Path.of("mutants.bin"));
        System.out.println("ready");
        for (String argument : arguments) {
            String[] parts = argument.split(":");
            int offset = Integer.parseInt(parts[1]);
            System.out.println("= " + new LinkMutants().link(parts[0], bytes, offset, Integer.parseInt(parts[2])));
        }
    }
}
