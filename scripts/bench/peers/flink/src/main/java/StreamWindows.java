import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * The DataStream job. Keyed, it merges locally aggregated panes in event-time windows. Otherwise it
 * writes them as they are, for the reader to add up, which is what Freshet does, or for Redis to.
 */
final class StreamWindows {
  static void run(StreamExecutionEnvironment env, Job job, boolean keyed) throws Exception {
    var source = KafkaSource.<Event>builder()
        .setBootstrapServers(job.brokers())
        .setTopics(job.input())
        .setGroupId(job.output())
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setValueOnlyDeserializer(new Reader());
    job.consumer().forEach(source::setProperty);
    if (job.bounded()) {
      source.setBounded(OffsetsInitializer.latest());
    }

    WatermarkStrategy<Event> watermarks = keyed
        ? WatermarkStrategy.<Event>forBoundedOutOfOrderness(Job.DISORDER).withTimestampAssigner((event, arrival) -> event.ts)
        : WatermarkStrategy.noWatermarks();
    DataStream<Pane> panes = env.fromSource(source.build(), watermarks, "events")
        .transform("combine", TypeInformation.of(Pane.class), new Combiner());
    if (keyed) {
      panes = panes.keyBy(pane -> new String(pane.video, StandardCharsets.ISO_8859_1), TypeInformation.of(String.class))
          .window(TumblingEventTimeWindows.of(Duration.ofMinutes(1)))
          .reduce(Pane::add);
    }
    if (job.redis().isEmpty()) {
      DeltaSink.write(panes, job);
    } else {
      panes.sinkTo(new RedisBuckets(job.redis()));
    }
    env.execute();
  }

  public static final class Reader extends AbstractDeserializationSchema<Event> {
    private transient Event.Reader reader;

    @Override
    public void open(InitializationContext context) {
      reader = new Event.Reader();
    }

    @Override
    public Event deserialize(byte[] json) throws IOException {
      return reader.parse(json);
    }
  }

  /**
   * Local pre-aggregation. It empties itself ahead of each checkpoint barrier, so it has no state to save.
   * It holds watermarks back until it has been emptied, so that no pane is late.
   */
  public static final class Combiner extends AbstractStreamOperator<Pane>
      implements OneInputStreamOperator<Event, Pane>, BoundedOneInput {
    private transient PaneTable table;
    private transient StreamRecord<Pane> out;
    private transient Watermark held;

    @Override
    public void open() {
      table = new PaneTable();
      out = new StreamRecord<>(null);
    }

    @Override
    public void processElement(StreamRecord<Event> record) {
      table.count(record.getValue());
      if (table.size() >= PaneTable.LIMIT) {
        drain();
      }
    }

    @Override
    public void processWatermark(Watermark mark) {
      held = mark;
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
      drain();
    }

    @Override
    public void endInput() {
      held = Watermark.MAX_WATERMARK;
      drain();
    }

    private void drain() {
      table.drain(pane -> output.collect(out.replace(pane, pane.minute * Event.MINUTE)));
      if (held != null) {
        output.emitWatermark(held);
        held = null;
      }
    }
  }
}
