package run

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/fetch"
	"github.com/semel-stream/semel/streams/internal/state"
)

const (
	// One write to the shard takes about this much of a changelog.
	replayRecords, replayBytes = 2048, 256 << 10
	// followInterval is how often a copy looks up from a quiet changelog.
	followInterval = 500 * time.Millisecond
	noEnd          = math.MaxInt64
)

// Progress is the state of a restore; see streams.RestoreProgress.
type Progress struct {
	Store              string
	Partition          int32
	Start, Offset, End int64
	Records            int64
	Done               bool
}

// A replica brings a shard up to date with one changelog partition.
type replica struct {
	in        *Instance
	shard     *state.Shard
	partition cluster.Partition
	cp        state.Checkpoint
	// limit is the first offset not to apply. In a borrowed topic, that is
	// the first that the task has not committed.
	limit int64
	lag   atomic.Int64 // -1 while unknown
}

func (in *Instance) newReplica(spec *state.Spec, partition int32) *replica {
	r := &replica{
		in: in, shard: in.env.DB.Shard(spec, partition), limit: noEnd,
		partition: cluster.Partition{Topic: spec.Changelog, Number: partition},
	}
	r.lag.Store(-1)
	return r
}

// each runs f for all replicas at once, and returns the first error.
func each(ctx context.Context, replicas []*replica, f func(context.Context, *replica) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		all   sync.WaitGroup
		once  sync.Once
		first error
	)
	for _, r := range replicas {
		all.Go(func() {
			if err := state.Recover(func() error { return f(ctx, r) }); err != nil {
				once.Do(func() { first = err })
				cancel()
			}
		})
	}
	all.Wait()
	return first
}

// unusable says why the changelog cannot continue a checkpoint, or nothing.
func (in *Instance) unusable(cp state.Checkpoint, topic string, log cluster.Bounds) string {
	c := in.catalog.Load()
	switch retentionMs, known := c.number(topic, "delete.retention.ms"); {
	case cp.TopicID != c.topics[topic].ID:
		return "it came from an earlier topic of that name"
	case cp.Offset < log.Start || cp.Offset > log.End:
		return fmt.Sprintf("its offset, %d, is outside %d to %d", cp.Offset, log.Start, log.End)
	case known && cp.Offset < log.End && time.Now().UnixMilli()-cp.CaughtUp > retentionMs:
		return "it is older than delete.retention.ms, so it may have missed deletions"
	}
	return ""
}

// inspect loads the checkpoint. It returns the changelog's bounds, and why the
// shard must be rebuilt, if it must.
func (r *replica) inspect(ctx context.Context) (log cluster.Bounds, why string, err error) {
	err = r.in.client.Retry(ctx, "find the end of "+r.partition.String(), func() error {
		bounds, err := r.in.client.Bounds(ctx, r.partition)
		log = bounds[r.partition]
		return err
	})
	if err != nil {
		return log, "", err
	}
	var ok bool
	if r.cp, ok, err = r.shard.Checkpoint(r.partition.Number); err != nil {
		return log, "", err
	}
	if !ok {
		r.cp = state.Checkpoint{
			TopicID: r.in.catalog.Load().topics[r.partition.Topic].ID, Offset: log.Start, CaughtUp: time.Now().UnixMilli(),
		}
		return log, "", r.shard.Replay(nil, r.partition.Number, &r.cp)
	}
	log.End = min(log.End, max(r.limit, log.Start))
	return log, r.in.unusable(r.cp, r.partition.Topic, log), nil
}

func (r *replica) wipe(why string) error {
	r.in.counts.rebuilds.Add(1)
	r.in.log.Warn("rebuilding a store, as its changelog cannot continue the local state",
		"store", r.shard.Spec.Name, "partition", r.partition.Number, "reason", why)
	return r.shard.Wipe()
}

// replay runs f from a checkpoint that the changelog can continue, and again
// if the log's start overtakes it.
func (r *replica) replay(ctx context.Context, f func(log cluster.Bounds) error) error {
	for failures := 0; ; failures++ {
		log, why, err := r.inspect(ctx)
		if r.shard.Spec.Global && failures == 0 {
			why = "" // loadGlobals has seen to that
		}
		switch {
		case err != nil:
			return err
		case why != "" && r.shard.Spec.Global:
			return fmt.Errorf("global store %q has fallen behind the start of %s; start the application again to rebuild it", r.shard.Spec.Name, r.partition)
		case why != "":
			err = r.wipe(why)
		default:
			if err = f(log); !errors.Is(err, fetch.ErrOutOfRange) {
				return err
			}
			err = cluster.Sleep(ctx, cluster.Backoff(failures))
		}
		if err != nil {
			return err
		}
	}
}

// restore applies the changelog up to its high watermark. The last stable
// offset would not do: behind an open transaction there can be committed ones.
func (r *replica) restore(ctx context.Context) error {
	return r.replay(ctx, func(log cluster.Bounds) error {
		end := max(min(log.End, r.limit), r.cp.Offset)
		p := Progress{Store: r.shard.Spec.Name, Partition: r.partition.Number, Start: r.cp.Offset, Offset: r.cp.Offset, End: end}
		began, logged := time.Now(), time.Now()
		report := func(records int) {
			p.Offset, p.Records, p.Done = min(r.cp.Offset, end), p.Records+int64(records), r.cp.Offset >= end
			r.lag.Store(end - p.Offset)
			r.in.counts.restored.Add(int64(records))
			r.in.config.OnRestore(p)
			if p.Done && p.Records > 0 {
				r.in.log.Info("restored", "store", p.Store, "partition", p.Partition, "records", p.Records, "took", time.Since(began).Round(time.Millisecond))
			} else if !p.Done && time.Since(logged) > 10*time.Second {
				logged = time.Now()
				r.in.log.Info("restoring", "store", p.Store, "partition", p.Partition, "offset", p.Offset, "end", end)
			}
		}
		if report(0); p.Done {
			return nil
		}
		return r.consume(ctx, end, func(records int, _ *fetch.Cursor) error {
			report(records)
			return nil
		})
	})
}

// follow keeps applying the changelog, and calls moved after each step.
func (r *replica) follow(ctx context.Context, moved func()) error {
	var asked time.Time
	updateLimit := func() error {
		if !r.shard.Spec.Borrowed || r.shard.Spec.Global || time.Since(asked) < followInterval {
			return nil
		}
		asked = time.Now()
		return r.in.client.Retry(ctx, "read the committed offset of "+r.partition.String(), func() error {
			committed, err := r.in.client.Committed(ctx, r.in.plan.ApplicationID, false, r.partition)
			if err == nil {
				r.limit = committed[r.partition].Offset
			}
			return err
		})
	}
	if err := updateLimit(); err != nil {
		return err
	}
	return r.replay(ctx, func(cluster.Bounds) error {
		return r.consume(ctx, noEnd, func(records int, cursor *fetch.Cursor) error {
			r.in.counts.followed.Add(int64(records))
			if lag, known := cursor.Lag(); r.limit != noEnd {
				r.lag.Store(max(r.limit-r.cp.Offset, 0))
			} else if known {
				r.lag.Store(lag)
			}
			moved()
			return updateLimit()
		})
	})
}

// consume applies records until the checkpoint reaches end, and calls after
// following each attempt.
func (r *replica) consume(ctx context.Context, end int64, after func(records int, cursor *fetch.Cursor) error) error {
	wake := make(chan struct{}, 1)
	cursor := r.in.fetcher.Open(r.partition, r.cp.TopicID, r.cp.Offset, wake)
	defer cursor.Close()
	var pending []kgo.Record // taken, but not applied
	next := r.cp.Offset
	for r.cp.Offset < end {
		for bytes := 0; len(pending) < replayRecords && bytes < replayBytes && next < r.limit; {
			records, position, err := cursor.Take()
			if err != nil {
				return err
			}
			if next = position; len(records) == 0 {
				break
			}
			for _, record := range records {
				pending = append(pending, *record)
				bytes += len(record.Key) + len(record.Value)
			}
		}
		n := len(pending)
		for n > 0 && pending[n-1].Offset >= r.limit {
			n--
		}
		cp := r.cp
		cp.Offset = max(cp.Offset, min(next, r.limit))
		if now := time.Now(); (cp.Offset >= r.limit || cursor.CaughtUp()) && (cp != r.cp || now.Sub(time.UnixMilli(cp.CaughtUp)) > tidyInterval) {
			cp.CaughtUp = now.UnixMilli()
		}
		if cp != r.cp {
			if err := r.shard.Replay(pending[:n], r.partition.Number, &cp); err != nil {
				return err
			}
			r.cp, pending = cp, slices.Delete(pending, 0, n)
		}
		if err := errors.Join(after(n, cursor), ctx.Err()); err != nil {
			return err
		}
		if n == 0 && r.cp.Offset < end {
			select {
			case <-wake:
			case <-time.After(followInterval):
			case <-ctx.Done():
			}
		}
	}
	return nil
}

// followAll keeps a standby or warm-up up to date until ctx ends.
func (in *Instance) followAll(ctx context.Context, s *slot) error {
	return each(ctx, s.replicas, func(ctx context.Context, r *replica) error {
		return r.follow(ctx, func() { in.announceIfWarm(s) })
	})
}
