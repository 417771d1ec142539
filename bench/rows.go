package main

import (
	"context"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// row is one comparison. To add one, write a workload and list it in rows.
type row struct {
	label
	kind rowKind
	// metrics name the figures of a sample, and unit the work that it counts.
	metrics []metric
	unit    string
	run     workload
}

type rowKind int

const (
	warmBroker rowKind = iota
	coldBroker         // restarts the broker, so it comes before the warm-up
	noBroker
)

type metric struct {
	name          string
	lowerIsBetter bool
}

// workload takes one sample, and fails if the broker's data is then wrong.
type workload func(ctx context.Context, t *trial) (sample, error)

type sample struct {
	figures []float64
	work    float64
	usage
}

var (
	latencyMetrics = []metric{{"p50 ms", true}, {"p99 ms", true}}
	bulkMetrics    = []metric{{name: "MB/s"}}
)

var rows = []row{
	{label{"disk", "No broker: a synced 1 KiB write; a synced log with an unsynced copy"},
		noBroker, []metric{{"sync ms", true}, {name: "MB/s"}}, "", bareDisk},
	{label{"start", "From starting the process to its first commit; memory when idle after it"},
		coldBroker, []metric{{"ms", true}, {"idle MiB", true}}, "start", restart},
	{label{"latency", "One-record transactions, back to back"},
		warmBroker, latencyMetrics, "transaction", oneRecord(0)},
	{label{"paced", "One-record transactions, one every 50 ms"},
		warmBroker, latencyMetrics, "transaction", oneRecord(50 * time.Millisecond)},
	{label{"wide", "16 producers, each transaction over 16 partitions with offsets"},
		warmBroker, []metric{{name: "transactions/s"}}, "transaction", wide(16, 16)},
	{label{"bulk", "1 KiB records in 100 ms transactions"},
		warmBroker, bulkMetrics, "MB", bulk(true)},
	{label{"bulk-idempotent", "1 KiB records with no transactions"},
		warmBroker, bulkMetrics, "MB", bulk(false)},
	{label{"read", "read_committed over 1 KiB records, 10% of them aborted"},
		warmBroker, bulkMetrics, "MB", readAborted},
}

// warmUp has many producers, as one would spend its time in Kafka's back-offs
// and leave the JIT compiler little to see.
var warmUp = wide(64, 2)

const (
	smallValueBytes = 100
	bulkValueBytes  = 1 << 10
	bulkPartitions  = 4
	megabyte        = 1e6
)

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
		writers, err := t.prepare(ctx, shape{producers: 1, partitions: 1, valueBytes: smallValueBytes, transactional: true})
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
	used, err := t.meter(func() error { return t.readBack(ctx, ends) })
	read := float64(t.records()) * bulkValueBytes / megabyte
	return sample{[]float64{read / used.elapsed.Seconds()}, read, used}, err
}

// restart starts the broker on a directory that is all but empty.
func restart(ctx context.Context, t *trial) (sample, error) {
	if err := t.Stop(ctx); err != nil {
		return sample{}, err
	}
	clientBefore, began := cpuSeconds(os.Getpid()), time.Now()
	if err := t.Restart(ctx); err != nil {
		return sample{}, err
	}
	// This commits once. Quick retries keep the client's waits out of the figure.
	t.quickRetries = true
	if _, err := t.prepare(ctx, shape{producers: 1, partitions: 1, valueBytes: smallValueBytes, transactional: true}); err != nil {
		return sample{}, err
	}
	used := usage{elapsed: time.Since(began), brokerCPU: cpuSeconds(t.PID()), clientCPU: cpuSeconds(os.Getpid()) - clientBefore}
	time.Sleep(t.duration)
	var idle float64
	idle, used.peakMiB = memoryMiB(t.PID())
	return sample{[]float64{milliseconds(used.elapsed), idle}, 1, used}, t.check(ctx)
}
