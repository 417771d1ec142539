package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/fetch"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A start is where a task begins to read an input.
type start struct {
	cluster.Committed
	reset bool // chosen by Config.Reset, and yet to be committed
}

// activate restores a task and builds it.
//
// The order matters. Once the offsets are stable, an earlier owner's every
// transaction has either committed or never will, and what it wrote to the
// changelogs lies below the high watermarks that are read next.
func (in *Instance) activate(ctx context.Context, s *slot, rejected map[task.Origin]error) error {
	var starts map[cluster.Partition]start
	err := in.client.Retry(ctx, "fetch the offsets of task "+s.id.String(), func() (err error) {
		starts, err = in.startOffsets(ctx, s.inputs)
		return err
	})
	if err != nil {
		return err
	}
	err = each(ctx, s.replicas, func(ctx context.Context, r *replica) error {
		if r.shard.Spec.Borrowed {
			r.limit = starts[r.partition].Offset
		}
		return r.restore(ctx)
	})
	if err != nil {
		return err
	}

	t := task.New(s.id, in.env, s.part.Stores)
	if err := t.Preload(s.storeBytes); err != nil {
		return err
	}
	in.barrier.RLock()
	defer in.barrier.RUnlock()
	var cursors []*fetch.Cursor
	for _, p := range s.inputs {
		from := starts[p]
		cursor := in.fetcher.Open(p, in.catalog.Load().topics[p.Topic].ID, from.Offset, s.wake)
		cursors = append(cursors, cursor)
		err = errors.Join(err, t.AddInput(p.Topic, cursor, from.Offset, from.Metadata))
		if from.reset {
			t.Touch()
		}
	}
	for origin, why := range rejected {
		t.Reject(origin, why)
	}
	if err == nil {
		err = s.part.Wire(t)
	}
	in.mu.Lock()
	s.cursors = cursors
	if err == nil {
		s.task = t
	}
	in.mu.Unlock()
	if err != nil {
		t.Close()
		return err
	}
	return nil
}

func (in *Instance) startOffsets(ctx context.Context, inputs []cluster.Partition) (map[cluster.Partition]start, error) {
	committed, err := in.client.Committed(ctx, in.plan.ApplicationID, true, inputs...)
	if err != nil {
		return nil, err
	}
	bounds, err := in.client.Bounds(ctx, inputs...)
	if err != nil {
		return nil, err
	}
	starts := make(map[cluster.Partition]start)
	for _, p := range inputs {
		from, log := start{Committed: committed[p]}, bounds[p]
		was := from.Offset
		if was >= log.Start && was <= log.End {
			starts[p] = from
			continue
		}
		reset := in.config.Reset
		if was < 0 && slices.Contains(in.plan.Repartitions(), p.Topic) {
			reset = Earliest // anything else would lose records
		}
		switch {
		case reset == Earliest:
			from.Offset, from.reset = log.Start, was >= 0
		case reset == Latest:
			ends, err := in.client.Offsets(ctx, cluster.LastStable, p)
			if err != nil {
				return nil, err
			}
			from.Offset, from.reset = ends[p], true
		case was < 0:
			return nil, cluster.Permanent(fmt.Errorf("%s has no committed offset, and Config.OffsetReset is ResetNone", p))
		default:
			return nil, cluster.Permanent(fmt.Errorf("%s: the committed offset, %d, is outside the log, %d to %d, and Config.OffsetReset is ResetNone; "+
				"records were deleted unread, or the topic was created again", p, was, log.Start, log.End))
		}
		if was >= 0 {
			in.counts.resets.Add(1)
			in.log.Warn("the committed offset is outside the log: records were deleted unread, or the topic was created again",
				"topic", p.Topic, "partition", p.Number, "committed", was, "reset_to", from.Offset)
		}
		starts[p] = from
	}
	return starts, nil
}
