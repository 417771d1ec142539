package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/inspect"
)

// One unit of growth.
const (
	unitPartitions  = 1000
	unitIDs         = 10_000
	unitConnections = 100
)

// growthRow is for Semel alone: it is compared with itself at another size. A
// row builds on the smaller ones before it.
func growthRow(name string, units, gb int) row {
	return row{
		label: label{name, fmt.Sprintf("With %d partitions, %d transactional ids, %d connections and %d GB: one-record transactions; "+
			"the slowest beside checkpoints and compaction; from SIGKILL to a commit", units*unitPartitions, units*unitIDs, units*unitConnections, gb)},
		kind:    ownBroker,
		metrics: append(slices.Clone(latencyMetrics), metric{"slowest ms", true}, metric{"restart ms", true}),
		unit:    "transaction",
		only:    func(t target) bool { return t.name == "semel" },
		setUp: func(ctx context.Context, s server) error {
			for unit := range units {
				if err := grow(ctx, s, unit); err != nil {
					return err
				}
			}
			return fill(ctx, s, gb)
		},
		run: func(ctx context.Context, t *trial) (sample, error) { return measureGrown(ctx, t, units) },
	}
}

func unitName(unit int) string { return fmt.Sprint("growth-", unit) }

var unitShape = shape{producers: 1, partitions: unitPartitions, valueBytes: bulkValueBytes, transactional: true}

// fill writes to the first unit until it holds so many gigabytes.
func fill(ctx context.Context, s server, gb int) error {
	t := newTrial(s, 0, "")
	defer t.disconnect()
	t.topic, t.shape = unitName(0), unitShape
	w := &writer{trial: t}
	if err := w.connect(); err != nil {
		return err
	}
	t.writers = append(t.writers, w)
	log.Printf("filling %s to %d GB", t.topic, gb)
	ends, err := kadm.NewClient(w.client).ListEndOffsets(ctx, t.topic)
	err = cmp.Or(err, ends.Error())
	var offsets int64 // one in 65 is a marker
	ends.Each(func(end kadm.ListedOffset) { offsets += end.Offset })
	for err == nil && (offsets*64/65+t.records())*bulkValueBytes < int64(gb)*1e9 {
		err = w.transact(ctx, kgo.TryCommit, false, func() { w.writeEach(ctx, 64) })
	}
	return err
}

// grow adds a unit of partitions and ids, unless a smaller row has added it.
func grow(ctx context.Context, s server, unit int) error {
	t := newTrial(s, 0, "")
	defer t.disconnect()
	t.topic = unitName(unit)
	writers, err := t.prepare(ctx, unitShape)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	if err == nil { // enough for each partition to have an index
		err = writers[0].transact(ctx, kgo.TryCommit, false, func() { writers[0].writeEach(ctx, 16) })
	}
	if err != nil {
		return err
	}
	return t.eachConnection(unitConnections, func(n int, client *kgo.Client) error {
		defer client.Close()
		for i := n; i < unitIDs; i += unitConnections {
			req := kmsg.NewPtrInitProducerIDRequest()
			req.TransactionalID, req.TransactionTimeoutMillis = new(fmt.Sprint(t.topic, "-id-", i)), 60_000
			resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
			if err == nil {
				err = kerr.ErrorForCode(resp.ErrorCode)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// eachConnection gives f, in parallel, clients that it must close.
func (t *trial) eachConnection(count int, f func(n int, client *kgo.Client) error) error {
	errs := make(chan error, count)
	for n := range count {
		go func() {
			client, err := t.connect(kgo.ConnIdleTimeout(sampleSlack))
			if err == nil {
				err = f(n, client)
			}
			errs <- err
		}()
	}
	var err error
	for range count {
		err = cmp.Or(err, <-errs)
	}
	return err
}

func measureGrown(ctx context.Context, t *trial, units int) (sample, error) {
	connected, hangUp := context.WithCancel(ctx)
	defer hangUp()
	err := t.eachConnection(units*unitConnections, func(_ int, client *kgo.Client) error {
		context.AfterFunc(connected, client.Close)
		_, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client.SeedBrokers()[0])
		return err
	})
	if err != nil {
		return sample{}, err
	}
	got, err := oneRecord(0)(ctx, t)
	if err != nil {
		return sample{}, err
	}
	slowest, failed, err := commitDuring(ctx, t.writers[0], func(func()) error { return churn(ctx, t) })
	if err != nil {
		return sample{}, err
	} else if failed > 0 {
		return sample{}, fmt.Errorf("%d transactions failed", failed)
	}
	hangUp()

	t.brokers[0].Kill()
	after := newTrial(t.server, 0, "")
	restarted, err := after.startAndCommit(ctx)
	if err := errors.Join(err, after.finish(ctx)); err != nil {
		return sample{}, err
	}
	got.figures = append(got.figures, milliseconds(slowest), milliseconds(restarted))
	return got, t.check(ctx)
}

// churn overwrites the keys of a compacted topic at 20 MB/s. It goes on for
// several checkpoints' worth of data, and until it has seen compaction's work.
func churn(ctx context.Context, t *trial) error {
	const keys, burst, leastBytes = 20_000, 200, 200e6
	topic := t.topic + "-compacted"
	client, err := t.connect(kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	settings := map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new("16777216")}
	if _, err := admin.CreateTopic(ctx, 1, -1, settings, topic); err != nil {
		return err
	}
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for written, compacted := 0, false; !compacted; <-tick.C {
		records := make([]*kgo.Record, burst)
		for i := range records {
			records[i] = kgo.KeySliceRecord(strconv.AppendInt(nil, int64(written%keys), 10), filler(int64(written), bulkValueBytes))
			written++
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		if written*bulkValueBytes >= leastBytes && written%keys == 0 {
			page, err := inspect.Scan(ctx, client, inspect.Query{Topic: topic, MaxRecords: 1})
			if err != nil {
				return err
			}
			compacted = page.Records[0].Offset > 0
		}
	}
	_, err = admin.DeleteTopic(ctx, topic)
	return err
}
