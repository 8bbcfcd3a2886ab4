// gc-stress: 5000
// options: -Djava.rmi.server.hostname=127.0.0.1
import com.sun.management.GarbageCollectionNotificationInfo;
import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.IOException;
import java.lang.management.*;
import java.net.*;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.rmi.server.RMIServerSocketFactory;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;
import javax.management.*;
import javax.management.openmbean.CompositeData;
import javax.management.remote.*;
import javax.management.remote.rmi.RMIConnectorServer;

/** The beans of `com.sun.management`, and what they say over a connection on loopback. */
public class Diagnostics {
    static final com.sun.management.ThreadMXBean THREADS = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    static final HotSpotDiagnosticMXBean DIAGNOSTIC = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
    static final ReentrantLock LOCK = new ReentrantLock();
    static final Object GATE = new Object();
    static final Marker[] MARKERS = {new Marker(0x0123456789ABCDEFL), new Marker(2), new Marker(3)};
    static volatile Object sink;

    record Marker(long value) {}

    static synchronized void outer() {
        LOCK.lock();
        inner();
    }

    static void inner() {
        synchronized (MARKERS[0]) {
            synchronized (MARKERS[1]) { sink = null; }
            synchronized (GATE) { sink = null; }
            while (true) LockSupport.park();
        }
    }

    static void await(Thread thread, Thread.State state) throws Exception {
        while (thread.getState() != state) Thread.sleep(1);
    }

    static void threads(ThreadMXBean remote) throws Exception {
        remote.setThreadContentionMonitoringEnabled(true);
        Thread holder = Thread.ofPlatform().daemon().name("holder").unstarted(Diagnostics::outer);
        synchronized (GATE) {
            holder.start();
            await(holder, Thread.State.BLOCKED);
            Thread.sleep(20);
        }
        await(holder, Thread.State.WAITING);
        for (ThreadInfo info : remote.dumpAllThreads(true, true)) {
            if (info.getThreadId() != holder.threadId()) continue;
            for (MonitorInfo monitor : info.getLockedMonitors()) {
                System.out.println(monitor.getClassName() + " in " + monitor.getLockedStackFrame().getMethodName());
            }
            System.out.println(info.getLockedSynchronizers()[0].getClassName());
            System.out.println(info.getBlockedCount() + " " + (info.getBlockedTime() >= 19) + " " + (info.getWaitedCount() > 0));
        }
    }

    static void allocation() {
        long before = THREADS.getCurrentThreadAllocatedBytes();
        for (int i = 0; i < 1000; i++) sink = new byte[1000];
        sink = new byte[1_000_000];
        System.gc();
        long after = THREADS.getCurrentThreadAllocatedBytes();
        System.out.println((after - before) / 200_000 + " " + (THREADS.getTotalThreadAllocatedBytes() >= after));
    }

    static void notifications() throws Exception {
        BlockingQueue<GarbageCollectionNotificationInfo> collections = new LinkedBlockingQueue<>();
        for (GarbageCollectorMXBean bean : ManagementFactory.getGarbageCollectorMXBeans()) {
            ((NotificationEmitter) bean).addNotificationListener(
                    (news, _) -> collections.add(GarbageCollectionNotificationInfo.from((CompositeData) news.getUserData())), null, null);
        }
        Set<String> types = new ConcurrentSkipListSet<>();
        ((NotificationEmitter) ManagementFactory.getMemoryMXBean()).addNotificationListener((news, _) -> types.add(news.getType()), null, null);
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getType() != MemoryType.HEAP || !pool.isUsageThresholdSupported()) continue;
            pool.setUsageThreshold(1);
            pool.setCollectionUsageThreshold(1);
        }
        System.gc();
        GarbageCollectionNotificationInfo info = collections.take();
        while (!info.getGcCause().equals("System.gc()")) info = collections.take();
        long kept = info.getGcInfo().getMemoryUsageAfterGc().values().stream().mapToLong(MemoryUsage::getUsed).sum();
        System.out.println(info.getGcAction() + " " + (info.getGcInfo().getDuration() >= 0) + " " + (kept > 0));
        while (types.size() < 2) Thread.sleep(1);
        System.out.println(types);
    }

    static void commands(MBeanServerConnection server) throws Exception {
        ObjectName name = new ObjectName("com.sun.management:type=DiagnosticCommand");
        String[] signature = {String[].class.getName()};
        String dump = (String) server.invoke(name, "threadPrint", new Object[] {new String[] {"-l"}}, signature);
        System.out.println(dump.matches("(?s).*Diagnostics.inner[^\n]*\n\t- locked <\\w+> \\(a Diagnostics.Marker.*NonfairSync.*"));
        String histogram = (String) server.invoke(name, "gcClassHistogram", new Object[] {new String[0]}, signature);
        histogram.lines().filter(line -> line.endsWith(" Diagnostics$Marker")).forEach(line -> System.out.println(line.trim().split(" +")[1]));
        try {
            server.invoke(name, "threadPrint", new Object[] {new String[] {"-nonsense"}}, signature);
        } catch (RuntimeMBeanException e) {
            System.out.println(e.getCause().getClass());
        }
    }

    static void files() throws Exception {
        Path folder = Files.createTempDirectory("diagnostics"), heap = folder.resolve("heap.hprof"), threads = folder.resolve("threads");
        DIAGNOSTIC.dumpHeap(heap.toString(), true);
        try {
            DIAGNOSTIC.dumpHeap(heap.toString(), false);
        } catch (IOException e) {
            System.out.println("the first is kept");
        }
        ByteBuffer bytes = ByteBuffer.wrap(Files.readAllBytes(heap));
        int tag = 0, found = 0;
        for (int at = 31; at != bytes.limit(); at += 9 + bytes.getInt(at + 5)) tag = bytes.get(at);
        for (int at = 4; at < bytes.limit() - 8; at++) if (bytes.getLong(at) == MARKERS[0].value && bytes.getInt(at - 4) == 8) found++;
        System.out.println(new String(bytes.array(), 0, 18) + " " + tag + " " + found);

        DIAGNOSTIC.setVMOption("HeapDumpPath", "elsewhere");
        System.out.println(DIAGNOSTIC.getVMOption("HeapDumpPath"));

        Thread virtual = Thread.startVirtualThread(() -> { synchronized (MARKERS[2]) { while (true) LockSupport.park(); } });
        await(virtual, Thread.State.WAITING);
        DIAGNOSTIC.dumpThreads(threads.toString(), HotSpotDiagnosticMXBean.ThreadDumpFormat.TEXT_PLAIN);
        System.out.println(Files.readAllLines(threads).stream().filter(line -> line.contains("locked <Diagnostics$Marker")).count());
        for (Path path : List.of(heap, threads, folder)) Files.delete(path);
    }

    public static void main(String[] args) throws Exception {
        RMIServerSocketFactory loopback = port -> new ServerSocket(port, 0, InetAddress.getLoopbackAddress());
        JMXConnectorServer server = JMXConnectorServerFactory.newJMXConnectorServer(
                new JMXServiceURL("service:jmx:rmi://127.0.0.1"),
                Map.of(RMIConnectorServer.RMI_SERVER_SOCKET_FACTORY_ATTRIBUTE, loopback),
                ManagementFactory.getPlatformMBeanServer());
        server.start();
        try (JMXConnector connector = JMXConnectorFactory.connect(server.getAddress())) {
            MBeanServerConnection connection = connector.getMBeanServerConnection();
            threads(ManagementFactory.getPlatformMXBean(connection, ThreadMXBean.class));
            commands(connection);
            for (ObjectName name : connection.queryNames(new ObjectName("java.lang:*"), null)) {
                for (MBeanAttributeInfo attribute : connection.getMBeanInfo(name).getAttributes()) {
                    // Some pools have no thresholds, and no VM has a boot class path.
                    if (!attribute.getName().matches(".*Threshold.*|BootClassPath")) connection.getAttribute(name, attribute.getName());
                }
            }
        } finally {
            server.stop();
        }
        allocation();
        notifications();
        files();
    }
}
