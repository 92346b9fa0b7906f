// SPDX-License-Identifier: MIT
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

/** A message gateway: a thread pool deflates messages between direct buffers, and retains some. */
public final class Gateway {
    private static final int MESSAGES_PER_CONNECTION = 4;
    private static final Map<Integer, ByteBuffer> retained = new ConcurrentHashMap<>();

    /** A client's compression stream and receive buffer. */
    private record Connection(int id, Deflater deflater, ByteBuffer input) {
        Connection(int id) {
            this(id, new Deflater(Deflater.BEST_SPEED), ByteBuffer.allocateDirect(64 * 1024));
        }

        long forwardMessages() {
            var random = new Random(id);
            var checksum = new CRC32();
            for (int index = 0; index < MESSAGES_PER_CONNECTION; index++) {
                input.clear();
                for (int count = 10 + random.nextInt(600); count > 0; count--) {
                    var line = "{\"id\":" + count + ",\"value\":" + random.nextInt(1000) + "}\n";
                    input.put(line.getBytes(StandardCharsets.UTF_8));
                }
                var output = ByteBuffer.allocateDirect(input.flip().remaining());
                deflater.setInput(input);
                deflater.deflate(output, Deflater.SYNC_FLUSH);
                checksum.update(output.flip());
                if (id % 20 == 0) {
                    retained.put(id, output);
                }
            }
            return checksum.getValue();
        }
    }

    public static void main(String[] arguments) throws Exception {
        var pool = Executors.newFixedThreadPool(16);
        long checksum = 0;
        int nextId = 0;
        for (int connectionCount : new int[] {300, 700, 300, 100, 100, 50, 50, 50}) {
            Thread.sleep(50);
            var connections = new ArrayList<Connection>();
            var tasks = new ArrayList<Callable<Long>>();
            for (int index = 0; index < connectionCount; index++) {
                var connection = new Connection(nextId++);
                connections.add(connection);
                tasks.add(connection::forwardMessages);
            }
            for (var result : pool.invokeAll(tasks)) {
                checksum += result.get();
            }
            connections.forEach(connection -> connection.deflater().end());
        }
        System.out.println(retained.size() + " " + checksum);
        System.in.transferTo(OutputStream.nullOutputStream());
        pool.shutdown();
    }
}
