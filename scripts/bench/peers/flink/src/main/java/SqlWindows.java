import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.data.RowData;

/** A window table function, which the planner splits into a local and a global aggregation. */
final class SqlWindows {
  static void run(StreamExecutionEnvironment env, Job job) throws Exception {
    var tables = StreamTableEnvironment.create(env);
    tables.executeSql("""
        CREATE TABLE events (
          ts BIGINT, video_id STRING, `type` STRING, play_ms BIGINT,
          happened AS TO_TIMESTAMP_LTZ(ts, 3),
          WATERMARK FOR happened AS happened - INTERVAL '%d' SECOND
        ) WITH (
          %s 'topic' = '%s', 'format' = 'json', 'properties.group.id' = '%s',
          'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = '%s'
        )""".formatted(Job.DISORDER.toSeconds(), kafka(job, job.consumer()), job.input(), job.output(),
        job.bounded() ? "latest-offset" : "unbounded"));
    var sums = tables.sqlQuery("""
        SELECT video_id, window_start,
          COUNT(*) FILTER (WHERE `type` = 'exposure'),
          COUNT(*) FILTER (WHERE `type` = 'click'),
          COUNT(*) FILTER (WHERE `type` = 'play'),
          COUNT(*) FILTER (WHERE `type` = 'like'),
          COUNT(*) FILTER (WHERE `type` = 'comment'),
          COALESCE(SUM(play_ms) FILTER (WHERE `type` = 'play'), 0)
        FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(happened), INTERVAL '1' MINUTE))
        WHERE `type` <> 'progress'
        GROUP BY video_id, window_start, window_end""");
    DataStream<RowData> rows = tables.toDataStream(sums, sums.getResolvedSchema().toPhysicalRowDataType().bridgedTo(RowData.class));
    DeltaSink.write(rows.map(SqlWindows::toPane, TypeInformation.of(Pane.class)), job);
    env.execute();
  }

  private static Pane toPane(RowData row) {
    Pane pane = new Pane();
    pane.video = row.getString(0).toBytes();
    pane.minute = row.getTimestamp(1, 3).getMillisecond() / Event.MINUTE;
    for (int i = 0; i < Pane.COUNTERS; i++) {
      pane.counts[i] = row.getLong(2 + i);
    }
    return pane;
  }

  private static String kafka(Job job, Map<String, String> properties) {
    return "'connector' = 'kafka', 'properties.bootstrap.servers' = '" + job.brokers() + "', "
        + properties.entrySet().stream()
            .map(e -> "'properties." + e.getKey() + "' = '" + e.getValue() + "',")
            .collect(Collectors.joining(" "));
  }
}
