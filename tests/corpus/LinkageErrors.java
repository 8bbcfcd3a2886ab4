import static java.lang.classfile.ClassFile.*;
import static java.lang.constant.ConstantDescs.*;

import java.lang.classfile.*;
import java.lang.classfile.attribute.*;
import java.lang.constant.*;
import java.lang.reflect.InvocationTargetException;
import java.util.function.Consumer;

// gc-stress: 500
/** Classes that javac would not compile together fail to link as on HotSpot, in its words. */
public class LinkageErrors {
    static final MethodTypeDesc GIVES_TOKEN = MethodTypeDesc.of(ClassDesc.of("Token"));
    static final int INTERFACE = ACC_PUBLIC | ACC_INTERFACE | ACC_ABSTRACT;

    static final class Definer extends ClassLoader {
        Definer(String name, ClassLoader parent) { super(name, parent); }

        Class<?> define(String name, int flags, String superclass, Consumer<ClassBuilder> more) {
            byte[] bytes = ClassFile.of().build(ClassDesc.of(name), made -> {
                more.accept(made.withFlags(flags).withSuperclass(ClassDesc.of(superclass)));
                if (flags != INTERFACE) {
                    made.withMethodBody(INIT_NAME, MTD_void, ACC_PUBLIC, code -> code.aload(0).invokespecial(ClassDesc.of(superclass), INIT_NAME, MTD_void).return_());
                }
            });
            return defineClass(name, bytes, 0, bytes.length);
        }

        Class<?> define(String name, int flags, Consumer<ClassBuilder> more) { return define(name, flags, "java.lang.Object", more); }
    }

    interface Attempt { Object run() throws Exception; }

    static void show(Attempt attempt) throws Exception {
        Object outcome;
        try { outcome = attempt.run(); } catch (InvocationTargetException e) { outcome = e.getCause(); } catch (LinkageError e) { outcome = e; }
        System.out.println(outcome instanceof NullPointerException ? "the method that throws" : outcome.toString().replaceAll("@\\p{XDigit}+", "@"));
    }

    static ClassBuilder concrete(ClassBuilder made, String name) {
        return made.withMethodBody(name, GIVES_TOKEN, ACC_PUBLIC, code -> code.aconst_null().areturn());
    }

    static ClassBuilder declared(ClassBuilder made) {
        return made.withMethod("give", GIVES_TOKEN, ACC_PUBLIC | ACC_ABSTRACT, method -> { });
    }

    /** Gives the class a method `call`, which calls `give` on a new instance as a method of `owner`. */
    static void calling(ClassBuilder made, String name, String owner) {
        made.withMethodBody("call", MethodTypeDesc.of(CD_Object), ACC_PUBLIC | ACC_STATIC, code -> code
            .new_(ClassDesc.of(name)).dup().invokespecial(ClassDesc.of(name), INIT_NAME, MTD_void)
            .invokevirtual(ClassDesc.of(owner), "give", GIVES_TOKEN).areturn());
    }

    /** Which `give` runs when a class of this version is cut off from a public one by one with package access. */
    static Object overrideAcrossPackages(int version) throws Exception {
        Definer loader = new Definer("old", null);
        loader.define("Token", ACC_PUBLIC, made -> { });
        loader.define("a.Top", ACC_PUBLIC, made -> concrete(made, "give"));
        loader.define("a.Middle", ACC_PUBLIC, "a.Top", made -> made.withMethodBody("give", GIVES_TOKEN, 0, code -> code.aconst_null().athrow()));
        return "" + loader.define("b.Bottom", ACC_PUBLIC, "a.Middle", made -> calling(concrete(made.withVersion(version, 0), "give"), "b.Bottom", "a.Top")).getMethod("call").invoke(null);
    }

    static Object claimNest(Definer loader, String name, String host) throws Exception {
        return loader.define(name, ACC_PUBLIC, made -> made.with(NestHostAttribute.of(ClassDesc.of(host)))
            .withMethodBody("read", MethodTypeDesc.of(CD_int), ACC_PUBLIC | ACC_STATIC, code -> code.getstatic(ClassDesc.of("Host"), "count", CD_int).ireturn()))
            .getMethod("read").invoke(null);
    }

    public static void main(String[] args) throws Exception {
        Definer parent = new Definer("parent", null), child = new Definer("child", parent);
        parent.define("Token", ACC_PUBLIC, made -> { });
        child.define("Token", ACC_PUBLIC, made -> { });
        parent.define("Hidden", 0, made -> { });
        parent.define("Base", ACC_PUBLIC, made -> concrete(made, "give"));
        parent.define("Defaulted", INTERFACE, made -> concrete(made, "give"));
        child.define("Declared", INTERFACE, LinkageErrors::declared);

        show(() -> child.define("Token", ACC_PUBLIC, made -> { }));
        show(() -> child.define("Outsider", ACC_PUBLIC, "Hidden", made -> { }));
        show(() -> child.define("Overrider", ACC_PUBLIC, "Base", made -> concrete(made, "give")).getConstructor());
        show(() -> child.define("Inheritor", ACC_PUBLIC, made -> made.withInterfaceSymbols(ClassDesc.of("Declared"), ClassDesc.of("Defaulted"))).getConstructor());

        parent.define("Between", ACC_PUBLIC, made -> made.withInterfaceSymbols(ClassDesc.of("Defaulted")));
        show(() -> child.define("Replacer", ACC_PUBLIC, "Between", made -> concrete(made, "give")).getConstructor());

        parent.define("Again", ACC_PUBLIC | ACC_ABSTRACT, "Base", LinkageErrors::declared);
        show(() -> parent.define("Lacking", ACC_PUBLIC, "Again", made -> calling(made, "Lacking", "Base")).getMethod("call").invoke(null));
        child.define("Mixed", INTERFACE, made -> concrete(declared(made), "other"));
        show(() -> child.define("Partial", ACC_PUBLIC, made -> calling(made.withInterfaceSymbols(ClassDesc.of("Mixed")), "Partial", "Partial")).getMethod("call").invoke(null));

        show(() -> overrideAcrossPackages(50));
        show(() -> overrideAcrossPackages(51));

        parent.define("Host", ACC_PUBLIC, made -> made.withField("count", CD_int, ACC_PRIVATE | ACC_STATIC));
        show(() -> claimNest(parent, "Unlisted", "Host"));
        show(() -> claimNest(parent, "Orphan", "Missing"));

        parent.define("a.Sealed", ACC_PUBLIC, made -> made.with(PermittedSubclassesAttribute.ofSymbols(ClassDesc.of("b.Far"))));
        show(() -> parent.define("a.Stranger", ACC_PUBLIC, "a.Sealed", made -> { }));
        show(() -> parent.define("b.Far", 0, "a.Sealed", made -> { }));
        show(() -> child.define("b.Far", ACC_PUBLIC, "a.Sealed", made -> { }));

        String deepest = "Base";
        for (int depth = 0; depth < 40; depth++) {
            String own = "own" + depth;
            parent.define("Deep" + depth, ACC_PUBLIC, deepest, made -> made.withMethodBody(own, MTD_void, ACC_PUBLIC, CodeBuilder::return_));
            deepest = "Deep" + depth;
        }
        parent.define("Closing", ACC_PUBLIC, deepest, made -> made.withMethodBody("give", GIVES_TOKEN, ACC_PUBLIC | ACC_FINAL, code -> code.aconst_null().areturn()));
        show(() -> parent.define("Reopening", ACC_PUBLIC, "Closing", made -> concrete(made, "give")));
    }
}
