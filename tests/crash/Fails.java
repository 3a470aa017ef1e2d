import java.lang.reflect.Field;
import sun.misc.Unsafe;

/** Takes the faults by which a JVM finds null pointers, and then perhaps one that it cannot mend. */
public class Fails {
    static int length(String text) {
        return text.length();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 200_000; i++) {
            try {
                length(i % 20_000 == 19_999 ? null : "text");
            } catch (NullPointerException expected) {
                System.gc();
            }
        }
        if (arguments[0].equals("fault")) {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            ((Unsafe) field.get(null)).putAddress(16, 1);
        }
    }
}
