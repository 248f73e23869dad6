import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses small segments, as hosted Kafka services do, for topics whose names begin with "policed". */
public class SegmentFloor implements CreateTopicPolicy {
    private static final long LEAST = 50 << 20;

    @Override
    public void validate(RequestMetadata request) {
        String bytes = request.configs().get("segment.bytes");
        if (request.topic().startsWith("policed") && bytes != null && Long.parseLong(bytes) < LEAST) {
            throw new PolicyViolationException("segment.bytes must be at least " + LEAST + ", not " + bytes);
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
