// gc-stress: 10
/** A subclass can be initialised while its superclass still is not, and other threads must then wait for that. */
public class UnfinishedSuperclass {
    static Thread reader = new Thread(new Reader());

    static class Reader implements Runnable {
        public void run() { System.out.println(Child.read()); }
    }

    static class Parent {
        static int value;

        static {
            for (int n = 0; n < 300_000; n++) Child.read();
            reader.start();
            try { reader.join(300); } catch (InterruptedException e) { throw new Error(e); }
            value = 42;
        }
    }

    static class Child extends Parent {
        static int read() { return Parent.value; }
    }

    public static void main(String[] args) throws Exception {
        int value = Parent.value;
        reader.join();
        System.out.println(value);
    }
}
