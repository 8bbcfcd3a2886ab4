import java.lang.foreign.*;

/** Ends while a daemon thread is in a critical function that never returns. */
public class Stuck {
    static native boolean isStuck();

    public static void main(String[] args) {
        System.load(args[0]);
        System.out.println(isStuck());
        var address = SymbolLookup.loaderLookup().findOrThrow("stick");
        var stick = Linker.nativeLinker().downcallHandle(address, FunctionDescriptor.ofVoid(), Linker.Option.critical(false));
        Thread.ofPlatform().daemon().start(() -> {
            try {
                stick.invokeExact();
            } catch (Throwable e) {
                throw new AssertionError(e);
            }
        });
        while (!isStuck()) Thread.yield();
    }
}
