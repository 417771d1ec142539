import java.io.FileReader;
import java.io.IOException;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.AuthenticationException;
import org.apache.kafka.common.errors.AuthorizationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs the login command of ../README.md. */
public final class Login {
    private Login() {}

    public static void main(String[] files) throws IOException {
        for (String file : files) {
            Properties settings = new Properties();
            try (Reader reader = new FileReader(file, StandardCharsets.UTF_8)) {
                settings.load(reader);
            }
            try {
                System.out.println(roundTrip(settings, settings.getProperty("client.id")));
            } catch (AuthenticationException e) {
                System.out.println("unauthenticated");
            } catch (AuthorizationException e) {
                System.out.println("unauthorized");
            }
        }
    }

    private static String roundTrip(Properties settings, String name) {
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.partitionsFor(name);
            producer.send(new ProducerRecord<>(name, "plain"));
            producer.flush();
        }
        settings.put("transactional.id", name);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>(name, "committed"));
            producer.commitTransaction();
        }
        settings.put("group.id", name);
        settings.put("auto.offset.reset", "earliest");
        settings.put("isolation.level", "read_committed");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(name));
            StringBuilder read = new StringBuilder();
            while (read.indexOf("committed") < 0) {
                ConsumerRecords<String, String> records = consumer.poll(Duration.ofSeconds(1));
                records.forEach(record -> read.append(record.value()).append(' '));
            }
            consumer.commitSync();
            return read.toString().strip();
        }
    }
}
