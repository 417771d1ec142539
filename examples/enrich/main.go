// Enrich is a consume-transform-produce loop on an embedded broker. It reads
// "orders" and writes upper case to "orders-enriched", each order exactly once,
// although one transaction aborts and one worker turns into a zombie.
//
//	go run ./examples/enrich
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker"
)

const input, output = "orders", "orders-enriched"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "semel-enrich-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b, err := broker.Start(ctx, broker.Config{
		DataDir:  dir,
		Listen:   "127.0.0.1:0",
		Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"},
		Logger:   slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()

	if err := placeOrders(ctx, b.Addr(), "tea", "rice", "plums"); err != nil {
		return err
	}
	if err := enrichOrders(ctx, b.Addr()); err != nil {
		return err
	}
	fmt.Println("\nWhat readers see:")
	if err := show(ctx, b.Addr(), "read_uncommitted", kgo.ReadUncommitted()); err != nil {
		return err
	}
	return show(ctx, b.Addr(), "read_committed", kgo.ReadCommitted())
}

func enrichOrders(ctx context.Context, addr string) error {
	a, err := startWorker(ctx, addr, "A")
	if err != nil {
		return err
	}
	defer a.Close()

	fmt.Println("A commit stores the output and the input's offset together.")
	if err := a.step(ctx, kgo.TryCommit); err != nil {
		return err
	}

	fmt.Println("\nAn abort hides the output and rewinds the input.")
	if err := a.step(ctx, kgo.TryAbort); err != nil {
		return err
	}
	if err := a.step(ctx, kgo.TryCommit); err != nil {
		return err
	}

	fmt.Println("\nA worker stalls before its commit, and another takes over its transactional id.")
	if err := a.enrich(ctx); err != nil {
		return err
	}
	b, err := startWorker(ctx, addr, "B")
	if err != nil {
		return err
	}
	defer b.Close()
	fmt.Println("  B starts, which aborts A's transaction")
	if _, err := a.End(ctx, kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		return errors.Join(errors.New("the zombie was not fenced"), err)
	}
	fmt.Println("  A wakes up and tries to commit: PRODUCER_FENCED")
	a.Close()
	return b.step(ctx, kgo.TryCommit)
}

func placeOrders(ctx context.Context, addr string, orders ...string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.DefaultProduceTopic(input))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, topic := range []string{input, output} {
		if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, 1, nil, topic); err != nil {
			return err
		}
	}
	for _, order := range orders {
		if err := client.ProduceSync(ctx, kgo.StringRecord(order)).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// show prints the whole output topic, whose last offset is a commit marker.
func show(ctx context.Context, addr, name string, level kgo.IsolationLevel) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(output),
		kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, output)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	var values []string
	for next := int64(0); next < ends[output][0].Offset; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if next = r.Offset + 1; !r.Attrs.IsControl() {
				values = append(values, string(r.Value))
			}
		}
	}
	fmt.Printf("  %-16s %v\n", name, values)
	return nil
}
