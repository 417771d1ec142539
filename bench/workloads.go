package main

import (
	"context"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// warmUps have many producers, as one would spend its time in Kafka's back-offs
// and leave the JIT compiler little to see.
var warmUps = []workload{wide(64, 2), wide(16, 16)}

const (
	smallValueBytes = 100
	bulkValueBytes  = 1 << 10
	bulkPartitions  = 4
	megabyte        = 1e6
)

var oneWriter = shape{producers: 1, partitions: 1, valueBytes: smallValueBytes, transactional: true}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// lasting runs a loop at least once, and until d has passed.
func lasting(d time.Duration) func(func() bool) {
	return func(yield func() bool) {
		for began := time.Now(); yield() && time.Since(began) < d; {
		}
	}
}

// oneRecord times each transaction from its beginning to its commit's answer.
func oneRecord(period time.Duration) workload {
	return func(ctx context.Context, t *trial) (sample, error) {
		writers, err := t.prepare(ctx, oneWriter)
		if err != nil {
			return sample{}, err
		}
		var took []float64
		used, err := t.meter(func() error {
			for range lasting(t.duration) {
				began := time.Now()
				if err := writers[0].touchAll(ctx, false); err != nil {
					return err
				}
				took = append(took, milliseconds(time.Since(began)))
				time.Sleep(period - time.Since(began))
			}
			return nil
		})
		if err != nil {
			return sample{}, err
		}
		return sample{[]float64{quantile(took, 0.5), quantile(took, 0.99)}, float64(len(took)), used}, t.check(ctx)
	}
}

func wide(producers, partitions int) workload {
	return func(ctx context.Context, t *trial) (sample, error) {
		writers, err := t.prepare(ctx, shape{producers: producers, partitions: partitions, valueBytes: smallValueBytes, transactional: true, offsets: true})
		if err != nil {
			return sample{}, err
		}
		before := t.records()
		used, err := t.meter(func() error {
			return inParallel(writers, func(w *writer) error {
				for range lasting(t.duration) {
					if err := w.touchAll(ctx, true); err != nil {
						return err
					}
				}
				return nil
			})
		})
		if err != nil {
			return sample{}, err
		}
		commits := float64(t.records()-before) / float64(partitions)
		return sample{[]float64{commits / used.elapsed.Seconds()}, commits, used}, t.check(ctx)
	}
}

func bulk(transactional bool) workload {
	return func(ctx context.Context, t *trial) (sample, error) {
		writers, err := t.prepare(ctx, shape{producers: 1, partitions: bulkPartitions, valueBytes: bulkValueBytes, transactional: transactional})
		if err != nil {
			return sample{}, err
		}
		w, before, stretch := writers[0], t.records(), t.duration
		if transactional {
			stretch = 100 * time.Millisecond
		}
		used, err := t.meter(func() error {
			for range lasting(t.duration) {
				err := w.transact(ctx, kgo.TryCommit, false, func() {
					for range lasting(stretch) {
						w.writeEach(ctx, 16)
					}
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return sample{}, err
		}
		written := float64(t.records()-before) * bulkValueBytes / megabyte
		return sample{[]float64{written / used.elapsed.Seconds()}, written, used}, t.check(ctx)
	}
}

// readAborted times the check itself, on data that is in the page cache.
func readAborted(ctx context.Context, t *trial) (sample, error) {
	writers, err := t.prepare(ctx, shape{producers: 1, partitions: bulkPartitions, valueBytes: bulkValueBytes, transactional: true})
	if err != nil {
		return sample{}, err
	}
	// About 100 MB for each second of a sample.
	for i := range 10 * max(1, int(t.duration/(200*time.Millisecond))) {
		if err := writers[0].transact(ctx, i%10 != 4, false, func() { writers[0].writeEach(ctx, 500) }); err != nil {
			return sample{}, err
		}
	}
	ends, err := t.settledEnds(ctx)
	if err != nil {
		return sample{}, err
	}
	var read float64
	used, err := t.meter(func() error {
		for range lasting(t.duration) {
			if err := t.readBack(ctx, ends); err != nil {
				return err
			}
			read += float64(t.records()) * bulkValueBytes / megabyte
		}
		return nil
	})
	return sample{[]float64{read / used.elapsed.Seconds()}, read, used}, err
}

// restart starts the broker on a directory that is all but empty.
func restart(ctx context.Context, t *trial) (sample, error) {
	b := t.brokers[0]
	if err := b.Stop(ctx); err != nil {
		return sample{}, err
	}
	clientBefore := cpuSeconds(os.Getpid())
	took, err := t.startAndCommit(ctx)
	if err != nil {
		return sample{}, err
	}
	used := usage{elapsed: took, brokerCPU: cpuSeconds(b.PID()), clientCPU: cpuSeconds(os.Getpid()) - clientBefore}
	time.Sleep(t.duration)
	var idle float64
	idle, used.peakMiB = memoryMiB(b.PID())
	return sample{[]float64{milliseconds(took), idle}, 1, used}, t.check(ctx)
}

// startAndCommit times a stopped node's way to its first commit.
func (t *trial) startAndCommit(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	if err := t.brokers[0].Restart(ctx); err != nil {
		return 0, err
	}
	t.quickRetries = true // the client's waits are not the broker's time
	_, err := t.prepare(ctx, oneWriter)
	return time.Since(began), err
}
