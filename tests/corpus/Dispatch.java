/** Virtual, interface, default, private, super and bridge calls, at sites that see one, two and many classes. */
public class Dispatch {
    interface Shape {
        int sides();
        default int weight() { return scale() * sides(); }
        private int scale() { return unit() + 1; }
        static int unit() { return 2; }
    }
    interface Heavy extends Shape { default int weight() { return 100 + Shape.super.weight(); } }
    interface Labelled { default int weight() { return -1; } }

    static abstract class Polygon implements Shape {
        private int secret() { return 1; }
        int reveal() { return secret() + sides(); }
    }
    static class Triangle extends Polygon { public int sides() { return 3; } int secret() { return 50; } }
    static class Square extends Polygon implements Heavy { public int sides() { return 4; } }
    static class Cube extends Square { public int sides() { return 3 * super.sides(); } }
    static final class Both extends Polygon implements Heavy, Labelled {
        public int sides() { return 5; }
        public int weight() { return Heavy.super.weight() * Labelled.super.weight(); }
    }
    static class Unrelated { public int sides() { return 6; } public int hashCode() { return 66; } }
    static class Adopted extends Unrelated implements Shape, Comparable<Adopted> { public int compareTo(Adopted other) { return 8; } }

    static int one(Shape shape) { return shape.weight(); }
    static int two(Shape shape) { return shape.weight(); }
    static int many(Shape shape) { return shape.weight() + (shape instanceof Polygon polygon ? polygon.reveal() : shape.hashCode()); }

    public static void main(String[] args) {
        Shape[] shapes = {new Triangle(), new Square(), new Cube(), new Both(), new Adopted()};
        Comparable<Adopted> bridged = new Adopted();
        long hash = 0;
        for (int n = 0; n < 50000; n++) {
            hash = 31 * hash + one(shapes[0]) + two(shapes[n & 1]) + many(shapes[n % 5]) + bridged.compareTo(null);
        }
        System.out.println(hash);
        for (Shape shape : shapes) System.out.println(shape.getClass().getSimpleName() + " " + one(shape) + " " + two(shape) + " " + many(shape));
        try { one(null); } catch (NullPointerException e) { System.out.println("null receiver"); }
    }
}
