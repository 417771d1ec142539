import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Copies orders to orders-enriched in upper case, exactly once, with only the settings that the
 * pattern itself demands. A rebalance is the one failure it handles: the client must ride out a
 * broker's restart alone, and any other error ends the program.
 */
public final class Enrich {
    private Enrich() {}

    public static void main(String[] args) {
        run(args[0], "orders", "orders-enriched", "enricher", Map.of());
    }

    static void run(String broker, String input, String output, String member, Map<String, Object> tuning) {
        Map<String, Object> consumerSettings = new HashMap<>(tuning);
        consumerSettings.putAll(Map.of(
                "bootstrap.servers", broker,
                "client.id", member,
                "group.id", "copiers",
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "isolation.level", "read_committed"));
        Map<String, Object> producerSettings =
                Map.of("bootstrap.servers", broker, "client.id", member, "transactional.id", member);
        try (var consumer = new KafkaConsumer<>(consumerSettings, new StringDeserializer(), new StringDeserializer());
                var producer = new KafkaProducer<>(producerSettings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            consumer.subscribe(List.of(input));
            while (true) {
                ConsumerRecords<String, String> records = consumer.poll(Duration.ofSeconds(1));
                if (!records.isEmpty()) {
                    copy(records, consumer, producer, output);
                }
            }
        }
    }

    private static void copy(ConsumerRecords<String, String> records, Consumer<String, String> consumer,
            Producer<String, String> producer, String output) {
        producer.beginTransaction();
        try {
            for (ConsumerRecord<String, String> record : records) {
                String upper = record.value().toUpperCase(Locale.ROOT);
                producer.send(new ProducerRecord<>(output, record.partition(), record.key(), upper));
            }
            // Otherwise the offsets go first, and a refused zombie has written nothing.
            producer.flush();
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            producer.commitTransaction();
        } catch (CommitFailedException e) {
            System.err.println("aborting: " + e);
            producer.abortTransaction();
            for (TopicPartition partition : records.partitions()) {
                consumer.seek(partition, records.records(partition).get(0).offset());
            }
        }
    }
}
