import static java.lang.classfile.ClassFile.*;
import static java.lang.constant.ConstantDescs.*;

import java.lang.classfile.ClassFile;
import java.lang.constant.*;
import java.lang.foreign.Arena;
import java.lang.invoke.MethodHandles;

// options: -Xlog:disable -Xverify:none -XX:+RelaxAccessControlCheck -XX:+UnlockDiagnosticVMOptions -XX:NativeMemoryTracking=summary -XX:MallocLimit=other:10m:oom
// gc-stress: 500
/** Flags that change what is refused: duplicate members, private access, and memory outside the heap. */
public class LaxFlags {
    static String allocate(long bytes) {
        try (Arena arena = Arena.ofConfined()) { return "got " + arena.allocate(bytes).byteSize(); } catch (OutOfMemoryError e) { return "refused"; }
    }

    public static void main(String[] args) throws Exception {
        MethodHandles.lookup().defineClass(ClassFile.of().build(ClassDesc.of("Keeper"), made -> made.withVersion(49, 0).withField("secret", CD_int, ACC_PRIVATE | ACC_STATIC)));
        byte[] bytes = ClassFile.of().build(ClassDesc.of("Intruder"), made -> made.withVersion(49, 0)
            .withField("twice", CD_int, 0).withField("twice", CD_int, 0)
            .withMethodBody("read", MethodTypeDesc.of(CD_int), ACC_PUBLIC | ACC_STATIC, code -> code.getstatic(ClassDesc.of("Keeper"), "secret", CD_int).ireturn()));
        System.out.println(MethodHandles.lookup().defineClass(bytes).getMethod("read").invoke(null));
        System.out.println(allocate(6 << 20) + ", " + allocate(6 << 20) + ", " + allocate(12 << 20));
    }
}
