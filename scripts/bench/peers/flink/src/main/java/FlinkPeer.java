import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Counts events by video and minute, exactly once, in a cluster inside this JVM. The style is sql,
 * keyed, local or redis. It resumes from the latest checkpoint in the state folder, if there is one.
 */
public final class FlinkPeer {
  public static void main(String[] args) throws Exception {
    Job job = Job.of(args);
    Configuration c = new Configuration();
    // One subtask spends the least CPU on an event: its local table sees every partition.
    c.setString("parallelism.default", "1");
    c.setString("pipeline.object-reuse", "true");
    c.setString("pipeline.generic-types", "false");
    c.setString("state.backend.type", "hashmap");
    c.setString("restart-strategy.type", "none");
    c.setString("execution.checkpointing.interval", job.interval().toMillis() + "ms");
    c.setString("execution.checkpointing.dir", Path.of(job.state()).toUri().toString());
    c.setString("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
    c.setString("taskmanager.memory.network.min", "8m");
    c.setString("taskmanager.memory.network.max", "8m");
    c.setString("rest.bind-address", "127.0.0.1");
    c.setString("jobmanager.bind-host", "127.0.0.1");
    c.setString("taskmanager.bind-host", "127.0.0.1");
    c.setString("table.local-time-zone", "UTC");
    c.setString("table.optimizer.agg-phase-strategy", "TWO_PHASE");
    resume(Path.of(job.state()), c);

    var env = StreamExecutionEnvironment.createLocalEnvironment(c);
    switch (job.style()) {
      case "sql" -> SqlWindows.run(env, job);
      case "keyed" -> StreamWindows.run(env, job, true);
      case "local", "redis" -> StreamWindows.run(env, job, false);
      default -> throw new IllegalArgumentException("unknown style " + job.style());
    }
    System.exit(0);
  }

  private static void resume(Path state, Configuration c) throws IOException {
    try (var files = Files.walk(Files.createDirectories(state))) {
      files.filter(file -> file.endsWith("_metadata"))
          .max(Comparator.comparingLong(file -> file.toFile().lastModified()))
          .ifPresent(file -> c.setString("execution.state-recovery.path", file.getParent().toUri().toString()));
    }
  }
}
