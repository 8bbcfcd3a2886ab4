// gc-stress: 5000
// options: -Dcom.sun.management.jmxremote.port=0 -Dcom.sun.management.jmxremote.host=127.0.0.1 -Djava.rmi.server.hostname=127.0.0.1 -Dcom.sun.management.jmxremote.ssl=false -Dcom.sun.management.jmxremote.authenticate=false --add-exports=java.base/jdk.internal.vm=ALL-UNNAMED
import java.lang.management.*;
import java.util.Properties;
import javax.management.remote.*;

/** The properties of `com.sun.management` start the JDK's JMX server before `main`. */
public class ManagementAgent {
    public static void main(String[] args) throws Exception {
        Properties agent = (Properties) Class.forName("jdk.internal.vm.VMSupport").getMethod("getAgentProperties").invoke(null);
        JMXServiceURL address = new JMXServiceURL(agent.getProperty("com.sun.management.jmxremote.localConnectorAddress"));
        try (JMXConnector connector = JMXConnectorFactory.connect(address)) {
            RuntimeMXBean runtime = ManagementFactory.getPlatformMXBean(connector.getMBeanServerConnection(), RuntimeMXBean.class);
            System.out.println(runtime.getPid() == ProcessHandle.current().pid());
        }
    }
}
