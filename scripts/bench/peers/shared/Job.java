import java.io.Serializable;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** The arguments of a window peer: STYLE BROKERS INPUT OUTPUT SHARDS STATE_DIR INTERVAL_MS bounded|endless REDIS_ADDRESS. */
public record Job(String style, String brokers, String input, String output, int shards, String state, Duration interval,
    boolean bounded, String redis) implements Serializable {
  /** No event of the input is later than this. */
  public static final Duration DISORDER = Duration.ofSeconds(30);

  /** The compression is Freshet's. A batch has room for one or two full records, since each of the shards needs its own. */
  public static final Map<String, String> PRODUCER = Map.of(
      "compression.type", "snappy", "batch.size", "65536", "linger.ms", "50", "transaction.timeout.ms", "120000");

  public static Job of(String[] args) {
    return new Job(args[0], args[1], args[2], args[3], Integer.parseInt(args[4]), args[5],
        Duration.ofMillis(Long.parseLong(args[6])), args[7].equals("bounded"), args[8]);
  }

  /** Returns the consumer's settings. Live events gather in the broker for a tenth of the interval, so that fetches are few and large. */
  public Map<String, String> consumer() {
    var settings = new HashMap<>(Map.of("interceptor.classes", "Progress", "max.poll.records", "5000", "receive.buffer.bytes", "-1"));
    if (!redis.isEmpty()) {
      settings.put("fetch.min.bytes", "4000000");
      settings.put("fetch.max.wait.ms", Long.toString(interval.toMillis() / 10));
    }
    return settings;
  }
}
