import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Counts events by video and minute, exactly once. The DSL's groupBy would send every event through
 * a repartition topic, so each task aggregates its own partition, as Freshet does. The panes have to
 * be in a store, because Streams commits offsets without telling a processor.
 */
public final class StreamsPeer {
  private static final String STORE = "panes";

  @SuppressWarnings("removal") // of the one method that a StreamPartitioner must have
  public static void main(String[] args) {
    Job job = Job.of(args);
    Properties p = new Properties();
    p.put("application.id", job.output());
    p.put("bootstrap.servers", job.brokers());
    p.put("state.dir", job.state());
    p.put("processing.guarantee", "exactly_once_v2");
    p.put("commit.interval.ms", job.interval().toMillis());
    p.put("statestore.cache.max.bytes", Math.min(256 << 20, Runtime.getRuntime().maxMemory() / 4));
    p.put("default.key.serde", Serdes.ByteArraySerde.class);
    p.put("default.value.serde", Serdes.ByteArraySerde.class);
    job.consumer().forEach((key, value) -> p.put(StreamsConfig.mainConsumerPrefix(key), value));
    Job.PRODUCER.forEach((key, value) -> p.put(StreamsConfig.producerPrefix(key), value));

    var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(STORE), Serdes.Bytes(), Serdes.ByteArray());
    Topology topology = new Topology()
        .addSource("events", job.input())
        .addProcessor("count", () -> new Counter(job), "events")
        .addStateStore(store.withCachingEnabled(), "count")
        .addSink("out", job.output(), Serdes.Integer().serializer(), Serdes.ByteArray().serializer(),
            (topic, shard, value, partitions) -> Optional.of(Set.of(shard)), "count");
    var streams = new KafkaStreams(topology, p);
    streams.setUncaughtExceptionHandler(error -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
      return null;
    });
    streams.start();
  }

  /** A key is the minute and the video. A value is a long for each type, and one for the play time. */
  private static final class Counter implements Processor<byte[], byte[], Integer, byte[]> {
    private static final int PARTITIONS = 8;

    private final Job job;
    private final Event.Reader reader = new Event.Reader();
    private ProcessorContext<Integer, byte[]> context;
    private KeyValueStore<Bytes, byte[]> panes;
    private int size;

    Counter(Job job) {
      this.job = job;
    }

    @Override
    public void init(ProcessorContext<Integer, byte[]> context) {
      this.context = context;
      panes = context.getStateStore(STORE);
      context.schedule(job.interval(), PunctuationType.WALL_CLOCK_TIME, this::drain);
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      Event event;
      try {
        event = reader.parse(record.value());
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      if (event.type < 0) {
        return;
      }
      Bytes key = Bytes.wrap(ByteBuffer.allocate(4 + event.videoLength)
          .putInt((int) (event.ts / Event.MINUTE)).put(event.video, 0, event.videoLength).array());
      byte[] old = panes.get(key);
      ByteBuffer counts = ByteBuffer.wrap(old == null ? new byte[8 * Pane.COUNTERS] : old.clone());
      counts.putLong(8 * event.type, counts.getLong(8 * event.type) + 1);
      if (event.type == Event.PLAY) {
        counts.putLong(8 * Pane.PLAY_MS, counts.getLong(8 * Pane.PLAY_MS) + event.playMs);
      }
      panes.put(key, counts.array());
      if (old == null && ++size >= PaneTable.LIMIT / PARTITIONS) {
        drain(record.timestamp());
      }
    }

    private void drain(long now) {
      Pane pane = new Pane();
      Packer packer = new Packer(job.shards(), delta -> context.forward(new Record<>(delta.shard, delta.value, now)));
      try (var all = panes.all()) {
        all.forEachRemaining(entry -> {
          byte[] key = entry.key.get();
          pane.minute = ByteBuffer.wrap(key).getInt();
          pane.video = Arrays.copyOfRange(key, 4, key.length);
          ByteBuffer.wrap(entry.value).asLongBuffer().get(pane.counts);
          packer.add(pane);
          panes.put(entry.key, null);
        });
      }
      packer.flush();
      size = 0;
    }
  }
}
