package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/inspect"
)

const eagerPause = 50 * time.Millisecond

var (
	eagerClient = []kgo.Opt{
		kgo.RetryBackoffFn(func(int) time.Duration { return eagerPause }),
		kgo.RequestRetries(10_000),
		kgo.MetadataMinAge(eagerPause),
	}
	defaultClient = []kgo.Opt{kgo.MetadataMinAge(5 * time.Second)}
)

// disturbance troubles a cluster and leaves it whole. Each call of awaitCommit
// returns once a transaction begun after it has committed.
type disturbance func(ctx context.Context, t *trial, awaitCommit func()) error

// disturbed runs one-record transactions back to back through a disturbance.
func disturbed(disturb disturbance, client []kgo.Opt) workload {
	return func(ctx context.Context, t *trial) (sample, error) {
		t.quickRetries, t.extra = false, client
		writers, err := t.prepare(ctx, oneWriter)
		if err != nil {
			return sample{}, err
		}
		longest, failed, err := commitDuring(ctx, writers[0], func(awaitCommit func()) error {
			time.Sleep(t.duration / 4)
			return disturb(ctx, t, awaitCommit)
		})
		if err != nil {
			return sample{}, err
		}
		return sample{figures: []float64{milliseconds(longest), float64(failed)}}, t.check(ctx)
	}
}

// commitDuring has w commit while f runs. It returns the longest wait from one
// commit to the next, and how many transactions ended in an error.
func commitDuring(ctx context.Context, w *writer, f func(awaitCommit func()) error) (longest time.Duration, failed int, err error) {
	var commits atomic.Int64
	var stop, stopped atomic.Bool
	result := make(chan error, 1)
	go func() {
		defer stop.Store(true)
		result <- f(func() {
			for want := commits.Load() + 2; commits.Load() < want && !stopped.Load(); {
				time.Sleep(time.Millisecond)
			}
		})
	}()
	for last := time.Now(); err == nil && !stop.Load(); {
		if cause := w.touchAll(ctx, false); cause != nil {
			log.Printf("a transaction failed: %v", cause)
			failed++
			err = w.startOver(ctx)
			continue
		}
		longest, last = max(longest, time.Since(last)), time.Now()
		commits.Add(1)
	}
	stopped.Store(true)
	return longest, failed, errors.Join(err, <-result)
}

// startOver does what an application must after an error: it fences itself with
// a new producer, and looks whether the last commit went through after all.
func (w *writer) startOver(ctx context.Context) error {
	for {
		w.client.Close()
		w.failure.Store(nil)
		if err := w.connect(); err != nil {
			return err
		}
		_, _, err := w.client.ProducerID(ctx)
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return err
		}
		time.Sleep(eagerPause)
	}
	page, err := inspect.Scan(ctx, w.client, inspect.Query{Topic: w.trial.topic, From: -10})
	for _, r := range page.Records {
		if !r.Marker && r.Outcome == inspect.Committed && int64(binary.BigEndian.Uint64(r.Value[idBytes:])) == w.committed {
			w.committed++
		}
	}
	return err
}

// killLeader keeps the partition's leader down until commits have resumed.
func killLeader(ctx context.Context, t *trial, awaitCommit func()) error {
	leader, err := t.awaitWhole(ctx)
	if err != nil {
		return err
	}
	t.brokers[leader].Kill()
	awaitCommit()
	if err := t.brokers[leader].Restart(ctx); err != nil {
		return err
	}
	_, err = t.awaitWhole(ctx)
	return err
}

func restartEach(ctx context.Context, t *trial, awaitCommit func()) error {
	for _, b := range t.brokers {
		if err := b.Stop(ctx); err != nil {
			return err
		}
		awaitCommit()
		if err := b.Restart(ctx); err != nil {
			return err
		}
		if _, err := t.awaitWhole(ctx); err != nil {
			return err
		}
	}
	return nil
}

// awaitWhole waits until every node is in sync in every partition, and returns
// the index of the one that leads the trial's.
func (t *trial) awaitWhole(ctx context.Context) (int, error) {
	client, err := t.connect(eagerClient...)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	for ; ; time.Sleep(eagerPause) {
		resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
		if ctx.Err() != nil {
			return 0, fmt.Errorf("waiting for all nodes to be in sync: %w", errors.Join(err, ctx.Err()))
		} else if err != nil {
			continue
		}
		whole, leader := true, -1
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				whole = whole && len(p.ISR) == len(t.brokers)
				if *topic.Topic == t.topic {
					leader = int(p.Leader) - 1
				}
			}
		}
		if whole && leader >= 0 {
			return leader, nil
		}
	}
}
