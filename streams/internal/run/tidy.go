package run

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/semel-stream/semel/streams/internal/state"
)

const tidyInterval = time.Minute

// purge deletes the repartition records that this instance has committed past.
func (in *Instance) purge(ctx context.Context) {
	if len(in.purgeable) == 0 {
		return
	}
	var offsets kadm.Offsets
	for p, offset := range in.purgeable {
		offsets.AddOffset(p.Topic, p.Number, offset, -1)
	}
	clear(in.purgeable)
	in.background.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, max(in.config.PurgeInterval, in.config.SessionTimeout))
		defer cancel()
		deleted, err := kadm.NewClient(in.client.Client).DeleteRecords(ctx, offsets)
		if err == nil {
			err = deleted.Error()
		}
		if err != nil && in.env.Context.Err() == nil {
			in.log.Warn("could not purge the repartition topics; a later purge will cover it", "error", err)
		}
	})
}

// tidy looks after the local state. No commit may be in flight.
func (in *Instance) tidy() error {
	for _, id := range in.catalog.Load().layout.TaskIDs(in.plan) {
		if in.slots[id] != nil {
			continue
		}
		since, ok := in.unusedSince[id]
		if !ok || in.lease.MemberID == "" { // with no assignment, any task may return
			in.unusedSince[id] = time.Now()
		} else if time.Since(since) >= in.config.CleanupDelay {
			for _, spec := range in.plan.Part(id.Part).Stores {
				shard := in.env.DB.Shard(spec, id.Partition)
				_, exists, err := shard.Checkpoint(id.Partition)
				if exists {
					in.log.Info("deleting the state of a task that runs elsewhere", "store", spec.Name, "partition", id.Partition)
					err = shard.Wipe()
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return in.markCaughtUp()
}

// markCaughtUp records that the running tasks' stores lack nothing, so that a
// quiet one is not taken for stale. No commit may be in flight.
func (in *Instance) markCaughtUp() error {
	confirmed, term := in.member.Confirmed()
	if term != in.lease.Term {
		return nil
	}
	var running []*replica
	in.mu.Lock()
	for _, s := range in.slots {
		if s.task != nil {
			running = append(running, s.replicas...)
		}
	}
	in.mu.Unlock()
	var batch state.Batch
	for _, r := range running {
		cp, _, err := r.shard.Checkpoint(r.partition.Number)
		if err != nil {
			return err
		}
		cp.CaughtUp = max(cp.CaughtUp, confirmed.UnixMilli())
		batch.Add(r.shard, state.Changes{}, r.partition.Number, &cp)
	}
	return batch.Commit()
}
