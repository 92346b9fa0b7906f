// SPDX-License-Identifier: MIT
// Threads, native memory, a child, and null checks and a stack overflow, which the JVM detects by SIGSEGV.
import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import java.util.zip.Deflater;

public class Workload {
    static int recurse(int depth) {
        return recurse(depth + 1) + 1;
    }

    static int compress(int seed) {
        Deflater deflater = new Deflater();
        deflater.setInput(("text" + seed).repeat(2000).getBytes());
        deflater.finish();
        int bytes = deflater.deflate(ByteBuffer.allocateDirect(4096));
        deflater.end();
        return bytes;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(0, 500).parallel().map(Workload::compress).sum());
        int nullCount = 0;
        for (int i = 0; i < 2_000_000; i++) {
            String text = i % 100_000 == 99_999 ? null : "text";
            try {
                text.length();
            } catch (NullPointerException error) {
                nullCount++;
            }
        }
        System.out.println(nullCount);
        try {
            recurse(0);
        } catch (StackOverflowError error) {
            System.out.println("stack overflow");
        }
        System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
        System.gc();
        System.out.println("done");
    }
}
