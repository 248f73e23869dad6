import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Writes panes to Kafka, packed by shard and exactly once. */
final class DeltaSink {
  static void write(DataStream<Pane> panes, Job job) {
    var sink = KafkaSink.<Packer.Delta>builder()
        .setBootstrapServers(job.brokers())
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .setTransactionalIdPrefix(job.output())
        .setRecordSerializer(new Writer(job.output()));
    Job.PRODUCER.forEach(sink::setProperty);
    panes.transform("pack", TypeInformation.of(Packer.Delta.class), new Packing(job.shards())).sinkTo(sink.build());
  }

  private record Writer(String topic) implements KafkaRecordSerializationSchema<Packer.Delta> {
    @Override
    public ProducerRecord<byte[], byte[]> serialize(Packer.Delta delta, KafkaSinkContext context, Long timestamp) {
      return new ProducerRecord<>(topic, delta.shard, null, delta.value);
    }
  }

  /** It empties itself ahead of each checkpoint barrier, so it has no state to save. */
  public static final class Packing extends AbstractStreamOperator<Packer.Delta>
      implements OneInputStreamOperator<Pane, Packer.Delta>, BoundedOneInput {
    private final int shards;
    private transient Packer packer;

    Packing(int shards) {
      this.shards = shards;
    }

    @Override
    public void open() {
      packer = new Packer(shards, delta -> output.collect(new StreamRecord<>(delta)));
    }

    @Override
    public void processElement(StreamRecord<Pane> record) {
      packer.add(record.getValue());
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
      packer.flush();
    }

    @Override
    public void endInput() {
      packer.flush();
    }
  }
}
