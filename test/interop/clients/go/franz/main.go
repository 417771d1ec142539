// Franz offers the commands of ../../README.md on franz-go.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/test/interop/clients/go/internal/command"
)

func main() {
	command.Main(map[string]func([]string) error{
		"produce": func(a []string) error { return produce(a[0], a[1], a[2]) },
		"copy":    func(a []string) error { return copyTopic(a[0], a[1], a[2], a[3]) },
	})
}

func options(broker string, more ...kgo.Opt) []kgo.Opt {
	return append(more,
		kgo.SeedBrokers(broker),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.AlwaysRetryEOF(), // a kill can fall between connect and first answer
	)
}

func produce(broker, topic, codec string) error {
	lines, err := command.Lines()
	if err != nil {
		return err
	}
	codecs := map[string]kgo.CompressionCodec{"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()}
	client, err := kgo.NewClient(options(broker, kgo.ProducerBatchMaxBytes(1024), kgo.ProducerBatchCompression(codecs[codec]))...)
	if err != nil {
		return err
	}
	defer client.Close()
	records := make([]*kgo.Record, len(lines))
	for i, line := range lines {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(i % command.Partitions), Value: []byte(line)}
	}
	if err := client.ProduceSync(context.Background(), records...).FirstErr(); err != nil {
		return err
	}
	for i, r := range records {
		if r.Offset != int64(i/command.Partitions) {
			return fmt.Errorf("line %d was acknowledged at offset %d", i, r.Offset)
		}
	}
	return nil
}

// copyTopic starts a new client after each error, as franz-go asks: it gives up
// on a commit as soon as the broker refuses a connection.
func copyTopic(broker, input, output, member string) error {
	for {
		log.Print("starting a new client: ", copyUntilError(broker, input, output, member))
		time.Sleep(100 * time.Millisecond)
	}
}

func copyUntilError(broker, input, output, member string) error {
	session, err := kgo.NewGroupTransactSession(options(broker,
		kgo.ClientID(member),
		kgo.TransactionalID(member),
		kgo.ConsumerGroup(command.Group),
		kgo.ConsumeTopics(input),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(6*time.Second),
		kgo.HeartbeatInterval(300*time.Millisecond),
	)...)
	if err != nil {
		return err
	}
	defer session.Close()
	ctx := context.Background()
	// Ends a predecessor's transaction, whose offsets would hold up the first poll.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	for {
		fetches := session.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			log.Print("poll: ", err)
		}
		if fetches.NumRecords() == 0 {
			continue
		}
		if err := session.Begin(); err != nil {
			return err
		}
		var records []*kgo.Record
		for r := range fetches.RecordsAll() {
			records = append(records, &kgo.Record{Topic: output, Partition: r.Partition, Value: bytes.ToUpper(r.Value)})
		}
		if err := session.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		// After a rebalance this aborts and rewinds.
		if _, err := session.End(ctx, kgo.TryCommit); err != nil {
			return err
		}
	}
}
