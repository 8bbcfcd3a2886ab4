// gc-stress: 200
import java.lang.StackWalker.Option;
import java.lang.StackWalker.StackFrame;
import java.util.Set;
import java.util.function.Supplier;

/** StackWalker over several batches, through reflection and hidden frames. */
public class StackWalking {
    static class Callee {
        static Class<?> caller() { return StackWalker.getInstance(Option.RETAIN_CLASS_REFERENCE).getCallerClass(); }
    }

    static <T> T descend(int depth, Supplier<T> bottom) { return depth == 0 ? bottom.get() : descend(depth - 1, bottom); }

    public static long count(Set<Option> options) { return StackWalker.getInstance(options).walk(frames -> frames.count()); }

    public static void main(String[] args) throws Exception {
        System.out.println(Callee.caller());
        System.out.println(descend(1500, () -> count(Set.of())) + " " + descend(40, () -> count(Set.of(Option.DROP_METHOD_INFO))));
        System.out.println(descend(0, () -> count(Set.of(Option.SHOW_HIDDEN_FRAMES))));
        var count = StackWalking.class.getMethod("count", Set.class);
        System.out.println(count.invoke(null, Set.of()) + " " + count.invoke(null, Set.of(Option.SHOW_REFLECT_FRAMES)));
        StackWalker walker = StackWalker.getInstance(Option.RETAIN_CLASS_REFERENCE);
        for (StackFrame frame : descend(1, () -> walker.walk(frames -> frames.peek(outer -> count(Set.of())).toList()))) {
            System.out.println(frame + " " + frame.getDescriptor() + " " + frame.getByteCodeIndex());
        }
    }
}
