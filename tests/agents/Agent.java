import java.lang.classfile.*;
import java.lang.classfile.instruction.ConstantInstruction;
import java.lang.instrument.*;
import java.security.ProtectionDomain;
import java.util.*;

/** Replaces one string constant by another, in the classes that it is told of. */
public class Agent implements ClassFileTransformer {
    static Instrumentation instrumentation;
    final Set<String> names;
    final String from, to;

    Agent(String from, String to, String... names) {
        this.names = Set.of(names);
        this.from = from;
        this.to = to;
    }

    public static void premain(String options, Instrumentation given) {
        System.out.println("premain " + options);
        instrumentation = given;
        // Loads what transforming needs.
        rewrite(bytesOf(Agent.class), "", "");
        given.addTransformer(new Agent("as written", "as loaded", "Changes$Loaded"));
    }

    public static void agentmain(String options, Instrumentation given) {
        System.out.println("agentmain " + options);
        instrumentation = given;
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> redefined, ProtectionDomain domain, byte[] bytes) {
        return names.contains(name) ? rewrite(bytes, from, to) : null;
    }

    static byte[] bytesOf(Class<?> type) {
        try (var input = type.getResourceAsStream("/" + type.getName().replace('.', '/') + ".class")) {
            return input.readAllBytes();
        } catch (java.io.IOException e) {
            throw new AssertionError(e);
        }
    }

    /** Also reverses the methods and builds the constant pool anew, so that no number stays the same. */
    static byte[] rewrite(byte[] bytes, String from, String to) {
        ClassFile files = ClassFile.of(ClassFile.ConstantPoolSharingOption.NEW_POOL);
        ClassModel model = files.parse(bytes);
        CodeTransform replace = (code, element) -> {
            if (element instanceof ConstantInstruction constant && from.equals(constant.constantValue())) code.ldc(to);
            else code.with(element);
        };
        return files.build(model.thisClass().asSymbol(), builder -> {
            model.elementStream().filter(element -> !(element instanceof MethodModel)).forEach(builder);
            model.methods().reversed().forEach(method -> builder.transformMethod(method, MethodTransform.transformingCode(replace)));
        });
    }
}
