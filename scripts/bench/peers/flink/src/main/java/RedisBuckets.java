import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import redis.clients.jedis.Connection;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.Protocol;
import redis.clients.jedis.Protocol.Command;

/**
 * A sink that keeps Freshet's buckets in Redis: a hash for each video, with a field for each bucket and each counter that
 * is not zero in it. hashes.go has the same layout. It writes before each checkpoint, so a restart would count some events twice.
 */
record RedisBuckets(String address) implements Sink<Pane> {
  private static final int PIPELINE = 4000;
  /** A bucket is kept for this many minutes after it has left its horizon, as Freshet's are. */
  private static final int SKEW = 10;

  @Override
  public SinkWriter<Pane> createWriter(WriterInitContext context) {
    return new Writer(new Connection(HostAndPort.from(address)));
  }

  private static final class Writer implements SinkWriter<Pane> {
    private final Connection redis;
    private final Level minutes = new Level('m', 1, 60), hours = new Level('h', 60, 7 * 24);
    /** A video's minutes are summed here, so that each flush increments its hour once. */
    private final PaneTable sums = new PaneTable();
    private int unanswered;

    Writer(Connection redis) {
      this.redis = redis;
      redis.setSoTimeout(60_000);
      redis.connect();
    }

    @Override
    public void write(Pane pane, Context context) {
      minutes.increment(pane);
      sums.add(pane.video, pane.minute / 60, pane.counts);
    }

    @Override
    public void flush(boolean last) {
      sums.drain(hours::increment);
      minutes.flush();
      hours.flush();
      await();
    }

    @Override
    public void close() {
      redis.close();
    }

    private void send(Command command, byte[]... arguments) {
      redis.sendCommand(command, arguments);
      if (++unanswered == PIPELINE) {
        await();
      }
    }

    /** Reads the replies, and returns the last. */
    private Object await() {
      Object last = null;
      for (Object reply : redis.getMany(unanswered)) {
        if (reply instanceof RuntimeException failure) {
          throw failure;
        }
        last = reply;
      }
      unanswered = 0;
      return last;
    }

    /** The buckets of one length, which are numbered from the epoch. */
    private final class Level {
      private final char prefix;
      private final int length, span;
      private final Map<Long, Bucket> written = new HashMap<>();
      /** All buckets before this one have been removed. */
      private long removed;

      Level(char prefix, int length, int span) {
        this.prefix = prefix;
        this.length = length;
        this.span = span;
        removed = oldest() - span;
      }

      private long oldest() {
        return (System.currentTimeMillis() / Event.MINUTE - SKEW) / length + 1 - span;
      }

      /** Adds a pane whose minute is the number of a bucket. */
      void increment(Pane pane) {
        if (pane.minute < removed) {
          return;
        }
        Bucket bucket = written.computeIfAbsent(pane.minute, number -> new Bucket(prefix, number));
        for (int i = 0; i < Pane.COUNTERS; i++) {
          if (pane.counts[i] != 0) {
            send(Command.HINCRBY, pane.video, bucket.fields[i], Protocol.toByteArray(pane.counts[i]));
          }
        }
        bucket.videos.write(pane.video.length);
        bucket.videos.writeBytes(pane.video);
        bucket.videos.write(pane.mask());
      }

      void flush() {
        written.values().forEach(bucket -> send(Command.APPEND, bucket.name, bucket.videos.toByteArray()));
        written.clear();
        for (long oldest = oldest(); removed < oldest; removed++) {
          remove(new Bucket(prefix, removed));
        }
      }

      /** Removes a bucket's fields, with one command for each video on its list. */
      private void remove(Bucket bucket) {
        await();
        send(Command.GET, bucket.name);
        if (!(await() instanceof byte[] list)) {
          return;
        }
        long[] present = new long[Pane.COUNTERS];
        for (int at = 0; at < list.length; ) {
          int end = at + 1 + (list[at] & 0xff);
          Arrays.setAll(present, i -> list[end] >> i & 1);
          sums.add(Arrays.copyOfRange(list, at + 1, end), 0, present);
          at = end + 1;
        }
        sums.drain(pane -> {
          byte[][] arguments = new byte[1 + Integer.bitCount(pane.mask())][];
          arguments[0] = pane.video;
          for (int i = 0, n = 1; i < Pane.COUNTERS; i++) {
            if (pane.counts[i] != 0) {
              arguments[n++] = bucket.fields[i];
            }
          }
          send(Command.HDEL, arguments);
        });
        send(Command.DEL, bucket.name);
      }
    }
  }

  /** A bucket's name is the key of its list of videos. Each entry is the length of an id, the id, and a mask of counters. */
  private static final class Bucket {
    final byte[] name;
    final byte[][] fields = new byte[Pane.COUNTERS][];
    final ByteArrayOutputStream videos = new ByteArrayOutputStream();

    Bucket(char prefix, long number) {
      name = ("" + prefix + number).getBytes(StandardCharsets.US_ASCII);
      Arrays.setAll(fields, i -> ("" + prefix + number + i).getBytes(StandardCharsets.US_ASCII));
    }
  }
}
