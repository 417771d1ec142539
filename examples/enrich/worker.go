package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// worker is one instance of the loop. A real one calls step until it fails.
type worker struct {
	*kgo.GroupTransactSession
	name string
}

func startWorker(ctx context.Context, addr, name string) (worker, error) {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(addr),
		kgo.TransactionalID("enricher"),
		kgo.ConsumerGroup("enrichers"),
		kgo.ConsumeTopics(input),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DefaultProduceTopic(output),
		// These two only make the rewind and the takeover quick.
		kgo.FetchMaxWait(100*time.Millisecond),
		kgo.HeartbeatInterval(100*time.Millisecond),
	)
	if err != nil {
		return worker{}, err
	}
	// Asking for a producer id fences whoever had the transactional id before.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		session.Close()
		return worker{}, err
	}
	return worker{session, name}, nil
}

// step handles one order in one transaction.
func (w worker) step(ctx context.Context, how kgo.TransactionEndTry) error {
	if err := w.enrich(ctx); err != nil {
		return err
	}
	// End adds the consumed offsets to the transaction, or rewinds to the last
	// committed ones.
	committed, err := w.End(ctx, how)
	switch {
	case err != nil:
		return err
	case committed:
		fmt.Printf("  %s commits\n", w.name)
	default:
		fmt.Printf("  %s aborts\n", w.name)
	}
	return nil
}

// enrich reads an order and writes its result in a transaction that it leaves open.
func (w worker) enrich(ctx context.Context) error {
	var orders []*kgo.Record
	for len(orders) == 0 {
		fetches := w.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			return err
		}
		orders = fetches.Records()
	}
	if err := w.Begin(); err != nil {
		return err
	}
	order := orders[0]
	result := &kgo.Record{Key: order.Key, Value: bytes.ToUpper(order.Value)}
	// The client would commit even after a failed write, so this check matters.
	if err := w.ProduceSync(ctx, result).FirstErr(); err != nil {
		return err
	}
	fmt.Printf("  %s reads %s at offset %d and writes %s\n", w.name, order.Value, order.Offset, result.Value)
	return nil
}
