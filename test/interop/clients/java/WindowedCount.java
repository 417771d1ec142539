import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.ThreadMetadata;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.WindowStore;

/**
 * Counts clicks by their value's last character in two-second windows, and writes every update to
 * counts. Arguments: broker, client id, state directory, transaction timeout in milliseconds. It
 * prints its tasks and restores.
 */
public final class WindowedCount {
    private WindowedCount() {}

    public static void main(String[] args) throws InterruptedException {
        Properties settings = new Properties();
        settings.putAll(Map.of(
                "application.id", "counter",
                "bootstrap.servers", args[0],
                "client.id", args[1],
                "state.dir", args[2],
                "processing.guarantee", "exactly_once_v2",
                "num.standby.replicas", 1,
                "statestore.cache.max.bytes", 0,
                "repartition.purge.interval.ms", 500,
                "session.timeout.ms", 6000,
                "heartbeat.interval.ms", 300));
        settings.put("transaction.timeout.ms", args[3]);
        try (KafkaStreams streams = new KafkaStreams(topology(), settings)) {
            streams.setGlobalStateRestoreListener(new RestorePrinter());
            streams.start();
            String last = "";
            while (streams.state().isRunningOrRebalancing()) {
                for (ThreadMetadata thread : streams.metadataForLocalThreads()) {
                    String tasks = "active=" + thread.activeTasks().size() + " standby=" + thread.standbyTasks().size();
                    if (!tasks.equals(last)) {
                        System.out.println(tasks);
                        last = tasks;
                    }
                }
                Thread.sleep(50);
            }
            throw new IllegalStateException("Kafka Streams is in state " + streams.state());
        }
    }

    private static Topology topology() {
        Map<String, String> compactEagerly = Map.of("segment.ms", "1000", "min.cleanable.dirty.ratio", "0.01");
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream("clicks", Consumed.with(Serdes.String(), Serdes.String()))
                .groupBy((key, value) -> value.substring(value.length() - 1),
                        Grouped.with("by-user", Serdes.String(), Serdes.String()))
                .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(2), Duration.ofHours(1)))
                .count(Materialized.<String, Long, WindowStore<Bytes, byte[]>>as("windows")
                        .withLoggingEnabled(compactEagerly))
                .toStream()
                .map((window, count) -> KeyValue.pair(window.key() + "@" + window.window().start(), count.toString()))
                .to("counts", Produced.with(Serdes.String(), Serdes.String()));
        return builder.build();
    }

    private static final class RestorePrinter implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long end, long records) {}

        @Override
        public void onRestoreEnd(TopicPartition partition, String store, long records) {
            System.out.println("restored=" + records);
        }
    }
}
