import com.sun.tools.attach.VirtualMachine;
import java.util.Optional;

/** Attaches to itself, and changes a class of the JDK. */
public class Attaching {
    public static void main(String[] args) throws Exception {
        System.setProperty("greeting", "hello");
        VirtualMachine self = VirtualMachine.attach(Long.toString(ProcessHandle.current().pid()));
        System.out.println(self.getSystemProperties().get("greeting"));
        self.loadAgent(args[0], "late");
        self.detach();
        Changes.retransform(new Agent("Optional.empty", "nothing", "java/util/Optional"), () -> Optional.empty().toString(), Optional.class);
    }
}
