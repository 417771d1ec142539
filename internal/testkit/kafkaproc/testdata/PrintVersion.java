import java.io.IOException;
import java.io.InputStream;
import java.util.Properties;

/** Prints the version of the Kafka clients on the class path. */
public final class PrintVersion {
    private PrintVersion() {}

    public static void main(String[] args) throws IOException {
        try (InputStream in = PrintVersion.class.getResourceAsStream("/kafka/kafka-version.properties")) {
            Properties properties = new Properties();
            properties.load(in);
            System.out.print(properties.getProperty("version"));
        }
    }
}
