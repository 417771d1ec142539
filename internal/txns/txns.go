// Package txns finds a cluster's open transactions, by joining what the
// coordinators know with what the partitions hold, and aborts them. It speaks
// only the Kafka protocol.
package txns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Hanging is the state of a transaction that is open in a partition although no
// coordinator will ever end it there. The other states are Kafka's.
const Hanging = "Hanging"

var openStates = []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"}

// Transaction is the latest transaction of a transactional id, or a hanging one.
type Transaction struct {
	// ID is empty if no coordinator remembers a hanging transaction's producer.
	ID         string `json:"transactional_id"`
	State      string `json:"state"`
	ProducerID int64  `json:"producer_id"`
	Epoch      int16  `json:"epoch"`
	// Started is, for a hanging transaction, the timestamp of its last record.
	Started       time.Time `json:"started,omitzero"`
	TimeoutMillis int32     `json:"timeout_ms,omitzero"`
	Holds         []Hold    `json:"partitions"`
}

// A Hold is a transaction's part in one partition.
type Hold struct {
	Place
	// FirstOffset is where read_committed readers stop for it, or -1 if it has
	// written nothing there.
	FirstOffset int64 `json:"first_offset"`
	// Waiting counts the offsets from there to the partition's end.
	Waiting int64 `json:"waiting"`

	epoch            int16
	coordinatorEpoch int32
}

// IsOpen reports whether the transaction has yet to get all its markers.
func (t Transaction) IsOpen() bool { return t.State == Hanging || slices.Contains(openStates, t.State) }

// Age is zero where the start is unknown, or lies ahead by this machine's clock.
func (t Transaction) Age() time.Duration {
	if t.Started.IsZero() {
		return 0
	}
	return max(0, time.Since(t.Started))
}

// Describe returns the coordinators' view of the ids that they know. Each hold
// has its place only.
func Describe(ctx context.Context, client *kgo.Client, ids ...string) ([]Transaction, error) {
	var all []Transaction
	for chunk := range slices.Chunk(ids, 500) {
		described, err := kadm.NewClient(client).DescribeTransactions(ctx, chunk...)
		if err != nil {
			return nil, fmt.Errorf("describing transactions: %w", err)
		}
		for _, d := range described.Sorted() {
			if errors.Is(d.Err, kerr.TransactionalIDNotFound) {
				continue
			} else if d.Err != nil {
				return nil, fmt.Errorf("describing transactional id %q: %w", d.TxnID, d.Err)
			}
			t := Transaction{ID: d.TxnID, State: d.State, ProducerID: d.ProducerID, Epoch: d.ProducerEpoch, TimeoutMillis: d.TimeoutMillis, Holds: []Hold{}}
			if d.StartTimestamp > 0 {
				t.Started = time.UnixMilli(d.StartTimestamp).UTC()
			}
			d.Topics.Each(func(topic string, partition int32) {
				t.Holds = append(t.Holds, Hold{Place: Place{topic, partition}, FirstOffset: -1})
			})
			slices.SortFunc(t.Holds, func(a, b Hold) int { return a.Compare(b.Place) })
			all = append(all, t)
		}
	}
	return all, nil
}

// Open returns the open transactions, oldest first, with their offsets in the
// surveyed partitions.
func Open(ctx context.Context, client *kgo.Client, survey Survey) ([]Transaction, error) {
	admin := kadm.NewClient(client)
	var blocked []Place
	for _, p := range survey.Partitions {
		if p.Stable < p.End {
			blocked = append(blocked, p.Place)
		}
	}
	writers, err := openWriters(ctx, admin, blocked)
	if err != nil {
		return nil, err
	}
	listed, err := admin.ListTransactions(ctx, nil, openStates)
	if err != nil {
		return nil, fmt.Errorf("listing transactions: %w", err)
	}
	open, err := Describe(ctx, client, listed.TransactionalIDs()...)
	if err != nil {
		return nil, err
	}
	open = slices.DeleteFunc(open, func(t Transaction) bool { return !t.IsOpen() })
	for _, t := range open {
		for i, hold := range t.Holds {
			key := writer{hold.Place, t.ProducerID}
			if producer, ok := writers[key]; ok {
				t.Holds[i] = newHold(producer, survey)
				delete(writers, key)
			}
		}
	}
	hanging, err := findHanging(ctx, admin, survey, writers)
	open = append(open, hanging...)
	slices.SortFunc(open, func(a, b Transaction) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ProducerID, b.ProducerID))
	})
	return open, err
}

// A writer is a producer in one partition.
type writer struct {
	Place
	producerID int64
}

func openWriters(ctx context.Context, admin *kadm.Client, places []Place) (map[writer]kadm.DescribedProducer, error) {
	writers := make(map[writer]kadm.DescribedProducer)
	if len(places) == 0 {
		return writers, nil // kadm would take that to mean all
	}
	var set kadm.TopicsSet
	for _, p := range places {
		set.Add(p.Topic, p.Partition)
	}
	described, err := admin.DescribeProducers(ctx, set)
	if err != nil {
		return nil, fmt.Errorf("describing producers: %w", err)
	}
	for _, partition := range described.SortedPartitions() {
		place := Place{partition.Topic, partition.Partition}
		if err := partition.Err; err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("describing the producers of %v: %w", place, err)
		}
		for id, producer := range partition.ActiveProducers {
			if producer.CurrentTxnStartOffset >= 0 {
				writers[writer{place, id}] = producer
			}
		}
	}
	return writers, nil
}

func newHold(producer kadm.DescribedProducer, survey Survey) Hold {
	place := Place{producer.Topic, producer.Partition}
	partition, _ := survey.Lookup(place)
	return Hold{
		Place: place, FirstOffset: producer.CurrentTxnStartOffset,
		Waiting: max(0, partition.End-max(producer.CurrentTxnStartOffset, partition.Start)),
		epoch:   producer.ProducerEpoch, coordinatorEpoch: producer.CoordinatorEpoch,
	}
}

// findHanging takes the writers that no coordinator claimed. Most have simply
// finished since. One that is open at the same offset both before and after the
// coordinators disowned it is hanging, whatever its age.
func findHanging(ctx context.Context, admin *kadm.Client, survey Survey, unclaimed map[writer]kadm.DescribedProducer) ([]Transaction, error) {
	var places []Place
	for w := range unclaimed {
		places = append(places, w.Place)
	}
	again, err := openWriters(ctx, admin, places)
	if err != nil {
		return nil, err
	}
	byProducer := make(map[int64]Transaction)
	for w, before := range unclaimed {
		now, ok := again[w]
		if !ok || now.CurrentTxnStartOffset != before.CurrentTxnStartOffset {
			continue
		}
		t := byProducer[w.producerID]
		t.State, t.ProducerID, t.Epoch = Hanging, w.producerID, max(t.Epoch, now.ProducerEpoch)
		if written := time.UnixMilli(now.LastTimestamp).UTC(); now.LastTimestamp > 0 && written.After(t.Started) {
			t.Started = written
		}
		t.Holds = append(t.Holds, newHold(now, survey))
		byProducer[w.producerID] = t
	}
	var hanging []Transaction
	for id, t := range byProducer {
		owners, err := admin.ListTransactions(ctx, []int64{id}, nil)
		if err != nil {
			return nil, fmt.Errorf("listing transactions: %w", err)
		}
		for _, owner := range owners {
			t.ID = owner.TxnID
		}
		slices.SortFunc(t.Holds, func(a, b Hold) int { return a.Compare(b.Place) })
		hanging = append(hanging, t)
	}
	return hanging, nil
}
