package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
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
		took, err := commitDuring(ctx, writers[0], func(awaitCommit func()) error {
			time.Sleep(t.duration / 4)
			return disturb(ctx, t, awaitCommit)
		})
		if err != nil {
			return sample{}, err
		}
		return sample{figures: []float64{slices.Max(took)}}, t.check(ctx)
	}
}

// commitDuring returns the milliseconds of each transaction that w committed
// while f ran.
func commitDuring(ctx context.Context, w *writer, f func(awaitCommit func()) error) (took []float64, err error) {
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
	for err == nil && (len(took) == 0 || !stop.Load()) {
		began := time.Now()
		err = w.touchAll(ctx, false)
		took = append(took, milliseconds(time.Since(began)))
		commits.Add(1)
	}
	stopped.Store(true)
	return took, errors.Join(err, <-result)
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
