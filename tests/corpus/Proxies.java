import java.io.IOException;
import java.lang.reflect.*;

// gc-stress: 50
/** Dynamic proxies: boxing, default methods, and checked exceptions. */
public class Proxies {
    public interface Calculator {
        long combine(int a, long b, double c);
        default long twice(int a) { return combine(a, a, 0); }
        void declared() throws IOException;
        void undeclared();
    }

    public static void main(String[] args) {
        InvocationHandler handler = new InvocationHandler() {
            public Object invoke(Object proxy, Method method, Object[] values) throws Throwable {
                if (method.isDefault()) return InvocationHandler.invokeDefault(proxy, method, values);
                return switch (method.getName()) {
                    case "combine" -> (Integer) values[0] + (Long) values[1] + ((Double) values[2]).longValue();
                    case "toString" -> "a proxy";
                    default -> throw new IOException(method.getName());
                };
            }
        };
        Class<?>[] interfaces = {Calculator.class, Runnable.class};
        Calculator calculator = (Calculator) Proxy.newProxyInstance(Proxies.class.getClassLoader(), interfaces, handler);
        long sum = 0;
        for (int n = 0; n < 20000; n++) sum += calculator.combine(n, 1L << 33, 2.5);
        System.out.println(sum + " " + calculator.twice(21) + " " + calculator);
        System.out.println(Proxy.isProxyClass(calculator.getClass()) + " " + (calculator instanceof Runnable));
        try { calculator.declared(); } catch (IOException e) { System.out.println(e); }
        try { calculator.undeclared(); } catch (UndeclaredThrowableException e) { System.out.println("wrapped " + e.getCause()); }
    }
}
