import java.lang.classfile.*;
import java.lang.constant.ConstantDescs;
import java.lang.instrument.*;
import java.lang.invoke.*;
import java.lang.ref.WeakReference;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.Supplier;

/** Transforms, redefines and retransforms classes whose code is hot. */
public class Changes {
    static final Instrumentation instrumentation = Agent.instrumentation;

    static class Loaded {
        static String text() { return "as written" + suffix(); }

        static String suffix() { return "."; }
    }

    interface Greeter {
        default String greet() { return word(); }

        private String word() { return "one"; }
    }

    static class Base {
        protected String inherited() { return "base"; }
    }

    public static class Subject extends Base implements Greeter {
        static int calls;
        private final String field;

        public Subject() { field = "one"; }

        static synchronized String ofStatic() { return calls++ < 0 || !Thread.holdsLock(Subject.class) ? "" : "one"; }

        public String ofVirtual() { return hidden(); }

        private String hidden() { return "one"; }

        @Override
        protected String inherited() { return super.inherited().isEmpty() ? "" : "one"; }

        static String ofLambda() {
            Supplier<String> supplier = () -> "one";
            return supplier.get();
        }

        static String ofCatch() {
            try {
                throw new Failure();
            } catch (Failure e) {
                return "one";
            }
        }

        static String where() {
            var walker = StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE);
            var frame = walker.walk(frames -> frames.findFirst()).get();
            boolean isOwn = frame.getDeclaringClass() == Subject.class && MethodHandles.lookup().lookupClass() == Subject.class;
            return isOwn + " " + frame.getMethodName() + " " + new Throwable().getStackTrace()[0];
        }

        static String during(Runnable change) {
            change.run();
            String own = null, called = null;
            for (int trip = 0; trip < 100_000; trip++) {
                own = "one";
                called = ofStatic();
            }
            return own + " " + called;
        }
    }

    static class Failure extends Exception {
        Failure() { super(null, null, false, false); }
    }

    static final MethodHandle HANDLE;

    static {
        try {
            HANDLE = MethodHandles.lookup().findVirtual(Subject.class, "ofVirtual", MethodType.methodType(String.class));
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static List<Object> once() throws Throwable {
        Subject subject = new Subject();
        return List.of(subject.field, Subject.ofStatic(), subject.ofVirtual(), ((Base) subject).inherited(), subject.greet(),
                Subject.ofLambda(), Subject.ofCatch(), (String) HANDLE.invokeExact(subject));
    }

    static void show() throws Throwable {
        Set<Object> seen = new TreeSet<>();
        for (int round = 0; round < 12_000; round++) seen.addAll(once());
        System.out.println(seen + " " + Subject.class.getMethod("ofVirtual").invoke(new Subject()) + " " + Subject.where());
    }

    static void redefine(String word) {
        try {
            var definitions = List.of(Subject.class, Greeter.class).stream().map(it -> new ClassDefinition(it, Agent.rewrite(Agent.bytesOf(it), "one", word)));
            instrumentation.redefineClasses(definitions.toArray(ClassDefinition[]::new));
        } catch (ClassNotFoundException | UnmodifiableClassException e) {
            throw new AssertionError(e);
        }
    }

    static void refuse(Class<?> type, byte[] bytes) {
        try {
            instrumentation.redefineClasses(new ClassDefinition(type, bytes));
            System.out.println("accepted");
        } catch (Throwable e) {
            System.out.println(e instanceof LinkageError ? e.getClass() : e);
        }
    }

    static void refuse(ClassTransform change) {
        refuse(Subject.class, ClassFile.of().transformClass(ClassFile.of().parse(Agent.bytesOf(Subject.class)), change));
    }

    static void retransform(Agent agent, Callable<Object> observe, Class<?>... classes) throws Exception {
        instrumentation.addTransformer(agent, true);
        instrumentation.retransformClasses(classes);
        System.out.println(observe.call());
        instrumentation.removeTransformer(agent);
        instrumentation.retransformClasses(classes);
        System.out.println(observe.call());
    }

    static WeakReference<Object> redefineInOwnLoader() throws Exception {
        byte[] bytes = Agent.bytesOf(Apart.class);
        var loader = new ClassLoader(null) {
            final Class<?> type = defineClass(null, bytes, 0, bytes.length);
        };
        instrumentation.redefineClasses(new ClassDefinition(loader.type, Agent.rewrite(bytes, "one", "apart")));
        Object apart = loader.type.getConstructor().newInstance(), text = null;
        for (int round = 0; round < 20_000; round++) text = apart.toString();
        System.out.println(text + " " + List.of(instrumentation.getInitiatedClasses(loader)).contains(loader.type));
        return new WeakReference<>(loader);
    }

    public static class Apart {
        public String toString() { return "one"; }
    }

    public static void main(String[] args) throws Throwable {
        System.out.println(Loaded.text());
        retransform(new Agent(".", "!", "Changes$Loaded"), Loaded::text, Loaded.class);
        show();
        redefine("two");
        show();
        System.out.println(Subject.during(() -> redefine("three")) + " " + Subject.calls);
        show();
        retransform(new Agent("three", "four", "Changes$Subject"), Subject::ofStatic, Subject.class);

        refuse(ClassTransform.endHandler(builder -> builder.withField("added", ConstantDescs.CD_int, 0)));
        refuse(ClassTransform.endHandler(builder -> builder.withMethodBody("added", ConstantDescs.MTD_void, 0, CodeBuilder::return_)));
        refuse(ClassTransform.dropping(element -> element instanceof MethodModel method && method.methodName().equalsString("where")));
        refuse(ClassTransform.dropping(element -> element instanceof Interfaces));
        refuse(ClassTransform.transformingMethodBodies((code, element) -> {
            if (element instanceof Instruction it && it.opcode() == Opcode.ARETURN) code.pop().iconst_0();
            code.with(element);
        }));
        refuse(Subject.class, Agent.bytesOf(Base.class));
        refuse(Subject.class, new byte[] {1, 2, 3});
        refuse(int[].class, new byte[] {1, 2, 3});
        show();

        Callable<Object> empty = () -> {
            String text = null;
            for (int round = 0; round < 20_000; round++) text = Optional.empty().toString();
            return text;
        };
        empty.call();
        retransform(new Agent("Optional.empty", "nothing", "java/util/Optional"), empty, Optional.class, Object.class, String.class);
        WeakReference<Object> loader = redefineInOwnLoader();
        for (int attempt = 0; attempt < 5; attempt++) System.gc();
        List<Class<?>> loaded = List.<Class<?>>of(instrumentation.getAllLoadedClasses());
        System.out.println((loader.get() == null) + " " + Collections.frequency(loaded, Subject.class) + " " + (instrumentation.getObjectSize(new byte[999]) > 999));
    }
}
