import static java.lang.classfile.ClassFile.*;
import static java.lang.constant.ConstantDescs.*;

import java.lang.classfile.*;
import java.lang.constant.*;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.function.*;

/** What ten times the classes, the method size or the depth of a hierarchy costs to load, verify and initialise. */
public class Scaling {
    static final int RUNS = 7;
    /** Linear is 10. The rest allows for processor caches and noise. */
    static final double WORST_RATIO = 20;
    static final MethodTypeDesc INT_TO_INT = MethodTypeDesc.of(CD_int, CD_int);

    /** Class files by name, and the names to initialise. */
    record Program(Map<String, byte[]> classes, List<String> roots) {
        Program() { this(new HashMap<>(), new ArrayList<>()); }

        Program with(String name, Consumer<ClassBuilder> contents) {
            var options = ClassHierarchyResolverOption.of(type -> ClassHierarchyResolver.ClassHierarchyInfo.ofClass(CD_Object));
            classes.put(name, ClassFile.of(options).build(ClassDesc.of(name), made -> contents.accept(made.withFlags(ACC_PUBLIC))));
            return this;
        }

        Program from(String name) {
            roots.add(name);
            return this;
        }

        long nanoseconds() throws ClassNotFoundException {
            ClassLoader loader = new ClassLoader(null) {
                protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
                    byte[] bytes = classes.get(name);
                    return bytes == null ? super.loadClass(name, resolve) : defineClass(name, bytes, 0, bytes.length);
                }
            };
            long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
            for (String root : roots) Class.forName(root, true, loader);
            return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start;
        }
    }

    static void branches(CodeBuilder code, int count) {
        for (int n = 0; n < count; n++) code.iload(1).ifThen(then -> then.iinc(1, 1));
        code.iload(1).ireturn();
    }

    static void handlers(CodeBuilder code, int count) {
        for (int n = 0; n < count; n++) code.trying(body -> body.iinc(1, 1), catches -> catches.catchingAll(CodeBuilder::pop));
        code.iload(1).ireturn();
    }

    static Program manyClasses(int count) {
        Program program = new Program();
        for (int n = 0; n < count; n++) {
            program.with("C" + n, made -> made.withMethodBody("run", INT_TO_INT, ACC_PUBLIC, code -> branches(code, 5))).from("C" + n);
        }
        return program;
    }

    static Program longMethods(int version, Consumer<CodeBuilder> body) {
        return new Program().from("C").with("C", made -> {
            for (int n = 0; n < 10; n++) made.withVersion(version, 0).withMethodBody("run" + n, INT_TO_INT, ACC_PUBLIC, body);
        });
    }

    /** Each class overrides a method, adds a method and a field, and uses itself as the first class. */
    static Program deepClasses(int depth) {
        Program program = new Program().from("C" + depth);
        for (int level = 0; level <= depth; level++) {
            int n = level;
            program.with("C" + n, made -> made.withSuperclass(n == 0 ? CD_Object : ClassDesc.of("C" + (n - 1)))
                .withField("field" + n, CD_Object, 0)
                .withMethodBody("own" + n, INT_TO_INT, ACC_PUBLIC, code -> branches(code, 5))
                .withMethodBody("first", MethodTypeDesc.of(ClassDesc.of("C0")), ACC_PUBLIC, code -> code.aload(0).areturn()));
        }
        return program;
    }

    static Program deepInterfaces(int depth) {
        Program program = new Program().from("C").with("C", made -> made.withInterfaceSymbols(ClassDesc.of("I" + depth)));
        for (int level = 0; level <= depth; level++) {
            int n = level;
            program.with("I" + n, made -> made.withFlags(ACC_PUBLIC | ACC_INTERFACE | ACC_ABSTRACT)
                .withInterfaceSymbols(n == 0 ? List.of() : List.of(ClassDesc.of("I" + (n - 1))))
                .withMethodBody("own" + n, INT_TO_INT, ACC_PUBLIC, code -> branches(code, 5)));
        }
        return program;
    }

    static boolean isLinear(String name, int size, IntFunction<Program> maker) throws ClassNotFoundException {
        Program small = maker.apply(size), large = maker.apply(10 * size);
        double first = Double.MAX_VALUE, second = Double.MAX_VALUE;
        for (int run = 0; run < RUNS; run++) {
            System.gc();
            first = Math.min(first, small.nanoseconds() / 1e6);
            second = Math.min(second, large.nanoseconds() / 1e6);
        }
        System.out.printf("%-28s%6d%9.2f ms%8d%9.2f ms%7.1f times%n", name, size, first, 10 * size, second, second / first);
        return second / first < WORST_RATIO;
    }

    public static void main(String[] args) throws ClassNotFoundException {
        boolean isLinear = isLinear("classes", 2000, Scaling::manyClasses)
            & isLinear("branches, stack maps", 400, size -> longMethods(JAVA_25_VERSION, code -> branches(code, size)))
            & isLinear("branches, inference", 400, size -> longMethods(JAVA_5_VERSION, code -> branches(code, size)))
            & isLinear("handlers, stack maps", 300, size -> longMethods(JAVA_25_VERSION, code -> handlers(code, size)))
            & isLinear("handlers, inference", 300, size -> longMethods(JAVA_5_VERSION, code -> handlers(code, size)))
            & isLinear("depth of classes", 100, Scaling::deepClasses)
            & isLinear("depth of interfaces", 100, Scaling::deepInterfaces);
        System.exit(isLinear ? 0 : 1);
    }
}
