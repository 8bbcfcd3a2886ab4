import jakarta.servlet.http.*;
import java.io.IOException;
import java.util.*;
import java.util.concurrent.*;
import java.util.logging.*;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/**
 * Tomcat on loopback, with as many MiB of accounts as its argument says. Each request reads four, changes one and
 * replaces one. It prints its port when it is ready, and ends when its input does.
 */
public class Server extends HttpServlet {
    /** What an account takes on HotSpot, on average. */
    static final int ACCOUNT_BYTES = 1480;

    static final int CHANGES = Integer.getInteger("changes", 1);

    record Order(long number, String item, int price) {}

    static final class Account {
        final String name;
        final byte[] picture;
        final List<Order> orders = new ArrayList<>();
        long total;

        Account(int id, Random random) {
            name = "account-" + id;
            picture = new byte[200 + random.nextInt(1400)];
            picture[picture.length - 1] = (byte) id;
            for (int count = 1 + random.nextInt(9); count > 0; count--) add(random);
        }

        private void add(Random random) {
            Order order = new Order(random.nextLong(), "item-" + random.nextInt(1_000_000), random.nextInt(10_000));
            orders.add(order);
            total += order.price;
        }

        synchronized void reorder(Random random) {
            total -= orders.removeFirst().price;
            add(random);
        }

        synchronized void describe(int id, StringBuilder text) {
            long sum = 0;
            text.append(name).append(':');
            for (Order order : orders) {
                text.append(' ').append(order.item).append('=').append(order.price);
                sum += order.price;
            }
            if (sum != total || picture[picture.length - 1] != (byte) id) throw new IllegalStateException(name + " is damaged");
            text.append('\n');
        }
    }

    final Map<Integer, Account> accounts = new ConcurrentHashMap<>();
    final int count;

    Server(int count) {
        this.count = count;
        for (int id = 0; id < count; id++) accounts.put(id, new Account(id, ThreadLocalRandom.current()));
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        Random random = ThreadLocalRandom.current();
        StringBuilder text = new StringBuilder();
        for (int step = 0; step < 4; step++) {
            int id = random.nextInt(count);
            Optional.ofNullable(accounts.get(id)).ifPresent(account -> account.describe(id, text));
        }
        for (int step = 0; step < CHANGES; step++) {
            Optional.ofNullable(accounts.get(random.nextInt(count))).ifPresent(account -> account.reorder(random));
            int id = random.nextInt(count);
            if (random.nextBoolean()) accounts.remove(id);
            accounts.put(id, new Account(id, random));
        }
        byte[] body = text.toString().getBytes();
        response.setContentLength(body.length);
        response.getOutputStream().write(body);
    }

    public static void main(String[] args) throws Exception {
        Logger.getLogger("").setLevel(Level.SEVERE);
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(args[1]);
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxKeepAliveRequests", "-1");
        Context context = tomcat.addContext("", null);
        Server server = new Server((int) ((Long.parseLong(args[0]) << 20) / ACCOUNT_BYTES));
        Tomcat.addServlet(context, "accounts", server).addMapping("/*");
        tomcat.start();
        System.out.println("port " + tomcat.getConnector().getLocalPort());
        System.in.readAllBytes();
        System.exit(0);
    }
}
