// options: -Djava.security.manager=allow
// gc-stress: 200
import java.io.FilePermission;
import java.security.*;
import java.util.PropertyPermission;

/** A security manager judges by the domains on the stack, and by the context of a privileged call. */
@SuppressWarnings("removal")
public class Privileges {
    static final Permission READ = new PropertyPermission("secret", "read");

    static final class Manager extends SecurityManager {
        String callers() {
            Class<?>[] classes = getClassContext();
            return classes[0].getName() + " " + classes[1].getName();
        }

        @Override
        public void checkExit(int status) {
            if (status == 7) throw new SecurityException("no exit");
        }
    }

    static boolean isAllowed(Permission permission) {
        try {
            AccessController.checkPermission(permission);
            return true;
        } catch (AccessControlException refused) {
            return false;
        }
    }

    public static void main(String[] args) throws Exception {
        ProtectionDomain own = Privileges.class.getProtectionDomain();
        Policy.setPolicy(new Policy() {
            @Override
            public boolean implies(ProtectionDomain domain, Permission permission) {
                return domain == own && !(permission instanceof FilePermission);
            }
        });
        AccessControlContext powerless = new AccessControlContext(new ProtectionDomain[] {new ProtectionDomain(null, null)});
        Manager manager = new Manager();
        System.setSecurityManager(manager);
        System.out.println(manager.callers() + " " + isAllowed(READ) + " " + isAllowed(new FilePermission("/x", "write")));

        PrivilegedAction<Boolean> ask = () -> isAllowed(READ);
        int[] allowed = new int[3];
        for (int round = 0; round < 6000; round++) {
            if (AccessController.doPrivileged(ask)) allowed[0]++;
            if (AccessController.doPrivileged(ask, powerless)) allowed[1]++;
            if (AccessController.doPrivileged((PrivilegedAction<Boolean>) () -> AccessController.doPrivileged(ask), powerless)) allowed[2]++;
        }
        System.out.println(java.util.Arrays.toString(allowed));

        Runnable report = () -> System.out.println("inherited " + isAllowed(READ));
        Thread child = AccessController.doPrivileged((PrivilegedAction<Thread>) () -> new Thread(report), powerless);
        child.start();
        child.join();
        try {
            System.exit(7);
        } catch (SecurityException refused) {
            System.out.println(refused.getMessage());
        }
    }
}
