// gc-stress: 5000
import static java.lang.classfile.ClassFile.*;
import static java.lang.constant.ConstantDescs.*;

import java.lang.classfile.ClassFile;
import java.lang.constant.ClassDesc;
import java.lang.constant.MethodTypeDesc;

/** Overriding across every distance in a long chain of classes. */
public class DeepHierarchy extends ClassLoader {
    static final int DEPTH = 70;
    static final MethodTypeDesc TO_INT = MethodTypeDesc.of(CD_int);

    public static class Root {
        public int value() { return -1; }
    }

    /** Each method returns `result`. */
    Class<?> define(String name, Class<?> parent, int result, int flags, String... methods) {
        ClassDesc superclass = ClassDesc.of(parent.getName());
        byte[] bytes = ClassFile.of().build(ClassDesc.of(name), made -> {
            made.withFlags(ACC_PUBLIC).withSuperclass(superclass).withMethodBody(INIT_NAME, MTD_void, ACC_PUBLIC,
                code -> code.aload(0).invokespecial(superclass, INIT_NAME, MTD_void).return_());
            for (String method : methods) {
                int access = method.startsWith("final") ? flags | ACC_FINAL : flags;
                made.withMethodBody(method, TO_INT, access, code -> code.loadConstant(result).ireturn());
            }
        });
        return defineClass(name, bytes, 0, bytes.length);
    }

    static int sum(Root root) {
        int sum = 0;
        for (int n = 0; n < 200_000; n++) sum += root.value();
        return sum;
    }

    public static void main(String[] args) throws Exception {
        DeepHierarchy loader = new DeepHierarchy();
        Class<?>[] chain = new Class<?>[DEPTH];
        String[] all = new String[DEPTH];
        for (int n = 0; n < DEPTH; n++) {
            all[n] = "own" + n;
            chain[n] = loader.define("C" + n, n == 0 ? Root.class : chain[n - 1], n, ACC_PUBLIC, all[n], "final" + n);
        }

        int overridden = 0, refused = 0;
        for (int parent : new int[] {13, 14, 15, 16, 17, 30, 31, 32, 46, 47, 69}) {
            Object leaf = loader.define("Leaf" + parent, chain[parent], -1, ACC_PUBLIC, all).getConstructor().newInstance();
            for (int n = 0; n <= parent; n++) {
                if (chain[n].getDeclaredMethod(all[n]).invoke(leaf).equals(-1)) overridden++;
                try {
                    loader.define("Bad" + parent + "_" + n, chain[parent], 0, ACC_PUBLIC, "final" + n);
                } catch (IncompatibleClassChangeError e) {
                    refused++;
                }
            }
            System.out.println(parent + ": " + overridden + " overridden, " + refused + " refused");
        }

        // Compiled code that has seen no override must notice one, however deep.
        System.out.println(sum((Root) chain[DEPTH - 1].getConstructor().newInstance()));
        System.out.println(sum((Root) loader.define("Last", chain[DEPTH - 1], 2, ACC_PUBLIC, "value").getConstructor().newInstance()));
    }
}
