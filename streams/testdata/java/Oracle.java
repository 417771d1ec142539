import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.Properties;
import java.util.Random;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.TopologyTestDriver;

/**
 * Runs each of {@link Cases} in Kafka Streams' TopologyTestDriver on seeded input, and writes a file
 * with a line for each input record: "topic key value time | key=value@time ...".
 *
 * <p>Arguments: output directory, state directory, seed, and a factor for the number of records.
 */
public final class Oracle {
    private static final List<String> OUTPUTS = List.of("out", "other");

    private Oracle() {}

    public static void main(String[] args) throws IOException {
        for (Cases.Case c : Cases.all()) {
            Random random = new Random(Long.parseLong(args[2]) * 31 + c.name().hashCode());
            String text = run(c, args[1], random, c.records() * Integer.parseInt(args[3]));
            Files.writeString(Path.of(args[0], c.name() + ".txt"), text);
        }
    }

    private static String run(Cases.Case c, String stateDir, Random random, int records) {
        Properties config = new Properties();
        config.put("application.id", c.name());
        config.put("state.dir", stateDir);
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        config.put("statestore.cache.max.bytes", 0);
        config.put("__emit.interval.ms.kstreams.windowed.aggregation__", 0L);
        config.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
        StreamsBuilder builder = new StreamsBuilder();
        c.build().accept(builder);

        StringBuilder text = new StringBuilder();
        try (TopologyTestDriver driver = new TopologyTestDriver(builder.build(), config)) {
            long clock = 0;
            for (int i = 0; i < records; i++) {
                String topic = pick(random, c.topics());
                String key = random.nextInt(14) == 0 ? null : pick(random, "AABBC");
                String value = random.nextInt(7) == 0 ? null : pick(random, "abcdefghijklmnopqrstuvwxyz");
                clock += random.nextInt(15) == 0 ? 20 : random.nextInt(4);
                long time = Math.max(0, clock - (random.nextInt(3) == 0 ? random.nextInt(28) : 0));
                driver.createInputTopic(topic, Serdes.String().serializer(), Serdes.String().serializer())
                        .pipeInput(key, value, time);

                text.append(topic + " " + key + " " + value + " " + time + " |");
                for (String output : OUTPUTS) {
                    var bytes = Serdes.ByteArray().deserializer();
                    for (var r : driver.createOutputTopic(output, bytes, bytes).readRecordsToList()) {
                        text.append(output.equals("out") ? " " : " " + output + ":");
                        text.append(show(r.key()) + "=" + show(r.value()) + "@" + r.timestamp());
                    }
                }
                text.append('\n');
            }
        }
        return text.toString();
    }

    private static String pick(Random random, String letters) {
        return String.valueOf(letters.charAt(random.nextInt(letters.length())));
    }

    private static String show(byte[] data) {
        if (data == null) {
            return "null";
        }
        String text = new String(data, StandardCharsets.ISO_8859_1);
        return text.matches("[!-~]*") ? text : "0x" + HexFormat.of().formatHex(data);
    }
}
