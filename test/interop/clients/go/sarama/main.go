// Sarama offers the commands of ../../README.md on sarama, and a tour of its
// other calls.
package main

import (
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/semel-stream/semel/test/interop/clients/go/internal/command"
)

func main() {
	command.Main(map[string]func([]string) error{
		"produce": func(a []string) error { return produce(a[0], a[1], a[2]) },
		"copy":    func(a []string) error { return copyTopic(a[0], a[1], a[2], a[3]) },
		"tour":    func(a []string) error { return tour(a[0], a[1]) },
	})
}

func idempotentConfig() *sarama.Config {
	const retries = 600 // the defaults give up before a broker has restarted
	cfg := sarama.NewConfig()
	cfg.Net.MaxOpenRequests = 1
	cfg.Metadata.Retry.Max = retries
	cfg.Metadata.Retry.Backoff = 100 * time.Millisecond
	cfg.Producer.Idempotent = true
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	cfg.Producer.Return.Successes = true
	cfg.Producer.Partitioner = sarama.NewManualPartitioner
	cfg.Producer.Retry.Max = retries
	cfg.Producer.Transaction.Retry.Max = retries
	return cfg
}

func produce(broker, topic, codec string) error {
	lines, err := command.Lines()
	if err != nil {
		return err
	}
	cfg := idempotentConfig()
	cfg.Producer.Flush.MaxMessages = 30
	if err := cfg.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer([]string{broker}, cfg)
	if err != nil {
		return err
	}
	defer producer.Close()
	messages := make([]*sarama.ProducerMessage, len(lines))
	for i, line := range lines {
		messages[i] = &sarama.ProducerMessage{Topic: topic, Partition: int32(i % command.Partitions), Value: sarama.StringEncoder(line)}
	}
	if err := producer.SendMessages(messages); err != nil {
		return err
	}
	for i, m := range messages {
		if m.Offset != int64(i/command.Partitions) {
			return fmt.Errorf("line %d was acknowledged at offset %d", i, m.Offset)
		}
	}
	return nil
}
