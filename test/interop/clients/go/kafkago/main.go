// Kafkago offers the commands of ../../README.md on segmentio/kafka-go.
package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/semel-stream/semel/test/interop/clients/go/internal/command"
)

func main() {
	command.Main(map[string]func([]string) error{
		"produce": func(a []string) error { return produce(a[0], a[1], a[2]) },
		"consume": func(a []string) error { return consume(a[0], a[1], a[2], a[3]) },
	})
}

func produce(broker, topic, codec string) error {
	lines, err := command.Lines()
	if err != nil {
		return err
	}
	writer := &kafka.Writer{
		Addr:         kafka.TCP(broker),
		Topic:        topic,
		RequiredAcks: kafka.RequireAll,
		BatchSize:    10,
		BatchTimeout: 10 * time.Millisecond,
		Balancer:     kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition }),
	}
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	messages := make([]kafka.Message, len(lines))
	for i, line := range lines {
		messages[i] = kafka.Message{Partition: i % command.Partitions, Value: []byte(line)}
	}
	return errors.Join(writer.WriteMessages(context.Background(), messages...), writer.Close())
}

func consume(broker, topic, group, count string) error {
	n, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{broker}, Topic: topic, GroupID: group,
		MaxWait: 200 * time.Millisecond, JoinGroupBackoff: 200 * time.Millisecond,
	})
	defer reader.Close()
	messages := make([]kafka.Message, n)
	for i := range messages {
		if messages[i], err = reader.FetchMessage(context.Background()); err != nil {
			return err
		}
		fmt.Printf("%d %s\n", messages[i].Partition, messages[i].Value)
	}
	return reader.CommitMessages(context.Background(), messages...)
}
