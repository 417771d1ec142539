package run

import (
	"context"
	"math"

	"github.com/semel-stream/semel/streams/internal/assign"
	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/task"
)

// unknownLag is above any real lag, yet leaves room for a sum over stores.
const unknownLag = math.MaxInt64 >> 16

// report tells the group's leader how far this instance is from each task.
func (in *Instance) report(ctx context.Context) assign.Report {
	layout := in.catalog.Load().layout
	r := assign.Report{
		Instance: in.id, Address: in.config.Address,
		Plan: fingerprint(in.plan), Started: in.started.UnixNano(), Parts: make(map[string]assign.Part),
	}
	// No heartbeat is sent meanwhile.
	ctx, cancel := context.WithTimeout(ctx, in.config.SessionTimeout/3)
	defer cancel()
	logs, err := in.changelogBounds(ctx)
	if err != nil {
		in.log.Debug("joining without the changelogs' lengths", "error", err)
	}
	for _, part := range in.plan.Parts {
		lags := make([]int64, layout.Tasks(part))
		for partition := range lags {
			id := task.ID{Part: part.Name, Partition: int32(partition)}
			var live bool
			if lags[partition], live = in.liveLag(id); !live {
				lags[partition] = in.storedLag(id, logs)
			}
		}
		r.Parts[part.Name] = assign.Part{Stateful: len(part.Stores) > 0, Lags: lags}
	}
	return r
}

// changelogBounds returns the part of each changelog that a restore would read.
func (in *Instance) changelogBounds(ctx context.Context) (map[cluster.Partition]cluster.Bounds, error) {
	var all, borrowed []cluster.Partition
	for _, spec := range in.stores() {
		for number := range in.catalog.Load().layout[spec.Changelog] {
			p := cluster.Partition{Topic: spec.Changelog, Number: number}
			if all = append(all, p); spec.Borrowed {
				borrowed = append(borrowed, p)
			}
		}
	}
	logs, err := in.client.Bounds(ctx, all...)
	if err != nil {
		return nil, err
	}
	committed, err := in.client.Committed(ctx, in.plan.ApplicationID, false, borrowed...)
	if err != nil {
		return nil, err
	}
	for p, c := range committed {
		logs[p] = cluster.Bounds{Start: logs[p].Start, End: max(c.Offset, logs[p].Start)}
	}
	return logs, nil
}

// liveLag returns the lag of a task that has a slot, if the slot knows it.
func (in *Instance) liveLag(id task.ID) (lag int64, known bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	s := in.slots[id]
	if s == nil {
		return 0, false
	}
	if lag, known = s.changelogLag(); s.announced.Load() {
		// A busy changelog has grown since, and would call for rebalance
		// after rebalance.
		lag = min(lag, in.config.Assign.AcceptableLag)
	}
	return lag, known
}

// storedLag returns how much a restore of the task would read. Logs is nil if
// the brokers did not say.
func (in *Instance) storedLag(id task.ID, logs map[cluster.Partition]cluster.Bounds) (lag int64) {
	for _, spec := range in.plan.Part(id.Part).Stores {
		cp, ok, err := in.env.DB.Shard(spec, id.Partition).Checkpoint(id.Partition)
		ok = ok && err == nil // a restore would report the error
		log := logs[cluster.Partition{Topic: spec.Changelog, Number: id.Partition}]
		switch {
		case logs == nil && ok:
			lag += unknownLag / 2
		case logs == nil:
			lag += unknownLag
		case ok && in.unusable(cp, spec.Changelog, log) == "":
			lag += log.End - cp.Offset
		default:
			lag += log.End - log.Start
		}
	}
	return lag
}
