import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringSerializer;

/** The commands of ../README.md on kafka-clients. */
public final class Client {
    private Client() {}

    public static void main(String[] args) throws ExecutionException, InterruptedException {
        switch (args[0]) {
            case "produce" -> produce(args[1], args[2], args[3]);
            case "copy" -> Enrich.run(args[1], args[2], args[3], args[4],
                    Map.of("session.timeout.ms", 6000, "heartbeat.interval.ms", 300));
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
    }

    private static void produce(String broker, String topic, String codec)
            throws ExecutionException, InterruptedException {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", broker, "compression.type", codec, "batch.size", 512);
        List<String> lines =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().toList();
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            List<Future<RecordMetadata>> acks = new ArrayList<>();
            for (int i = 0; i < lines.size(); i++) {
                acks.add(producer.send(new ProducerRecord<>(topic, i % 3, null, lines.get(i))));
            }
            for (int i = 0; i < acks.size(); i++) {
                // A retried batch must be told where its first copy went.
                long offset = acks.get(i).get().offset();
                if (offset != i / 3) {
                    throw new IllegalStateException("line " + i + " was acknowledged at offset " + offset);
                }
            }
        }
    }
}
