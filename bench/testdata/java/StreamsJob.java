import java.time.Duration;
import java.util.Arrays;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/** The twin of streams_semel.go. Its arguments are a job, then settings as NAME=VALUE. */
public final class StreamsJob {
    private static final Duration WINDOW = Duration.ofSeconds(10);
    private static final Duration JOIN_REACH = Duration.ofSeconds(1);

    private StreamsJob() {}

    public static void main(String[] args) {
        Properties settings = new Properties();
        for (String arg : Arrays.copyOfRange(args, 1, args.length)) {
            String[] setting = arg.split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        StreamsBuilder builder = new StreamsBuilder();
        build(builder, args[0], settings.getProperty("application.id"));
        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.setStateListener((to, from) -> {
            if (to == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }

    private static void build(StreamsBuilder builder, String job, String id) {
        Consumed<String, byte[]> consumed = Consumed.with(Serdes.String(), Serdes.ByteArray());
        KStream<String, byte[]> left = builder.stream(id + "-left", consumed);
        String out = id + "-out";
        switch (job) {
            case "copy" -> left.to(out, Produced.with(Serdes.String(), Serdes.ByteArray()));
            case "count" -> left.groupByKey().count(Materialized.as("counts")).toStream()
                .to(out, Produced.with(Serdes.String(), Serdes.Long()));
            case "window" -> left.groupByKey().windowedBy(TimeWindows.ofSizeWithNoGrace(WINDOW))
                .count(Materialized.as("counts")).toStream()
                .to(out, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, WINDOW.toMillis()), Serdes.Long()));
            case "join" -> left.join(builder.stream(id + "-right", consumed), StreamsJob::concat,
                    JoinWindows.ofTimeDifferenceWithNoGrace(JOIN_REACH),
                    StreamJoined.with(Serdes.String(), Serdes.ByteArray(), Serdes.ByteArray()))
                .to(out, Produced.with(Serdes.String(), Serdes.ByteArray()));
            default -> throw new IllegalArgumentException("there is no job " + job);
        }
    }

    private static byte[] concat(byte[] left, byte[] right) {
        byte[] both = Arrays.copyOf(left, left.length + right.length);
        System.arraycopy(right, 0, both, left.length, right.length);
        return both;
    }
}
