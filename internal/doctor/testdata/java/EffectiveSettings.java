import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.config.ConfigException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.StreamsConfig;

/** Prints a line for each argument, a list of key=value, with what the client makes of it. */
public final class EffectiveSettings {
    private EffectiveSettings() {}

    public static void main(String[] args) {
        for (String arg : args) {
            Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", "127.0.0.1:9092"));
            for (String pair : arg.trim().split(" ")) {
                settings.put(pair.split("=")[0], pair.split("=")[1]);
            }
            try {
                System.out.println(describe(settings));
            } catch (ConfigException | IllegalArgumentException e) {
                System.out.println("refused");
            }
        }
    }

    private static String describe(Map<String, Object> settings) {
        if (settings.containsKey("application.id")) {
            StreamsConfig streams = new StreamsConfig(settings);
            return producer(streams.getProducerConfigs("p")) + " " + consumer(streams.getMainConsumerConfigs("g", "c", 1));
        }
        boolean consumes = settings.containsKey("group.id") || settings.containsKey("isolation.level");
        return consumes ? consumer(settings) : producer(settings);
    }

    private static String producer(Map<String, Object> settings) {
        settings.put("key.serializer", StringSerializer.class);
        settings.put("value.serializer", StringSerializer.class);
        return new ProducerConfig(settings).getBoolean("enable.idempotence") ? "idempotent" : "plain";
    }

    private static String consumer(Map<String, Object> settings) {
        settings.put("key.deserializer", StringDeserializer.class);
        settings.put("value.deserializer", StringDeserializer.class);
        ConsumerConfig config = new ConsumerConfig(settings);
        return config.getString("isolation.level") + (config.getBoolean("enable.auto.commit") ? " auto" : " manual");
    }
}
