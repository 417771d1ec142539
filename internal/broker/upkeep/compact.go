package upkeep

import (
	"context"
	"errors"
	"time"

	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
)

// compact runs the passes that are due, one after another.
func (k *Keeper) compact(ctx context.Context) {
	if k.SpaceIsLow() {
		return // a pass takes space before it frees any
	}
	type job struct {
		state.TopicPartition
		pass *partition.Compaction
	}
	var jobs []job
	s := k.Replica.View().State
	for _, t := range s.Topics() {
		for i, p := range t.Partitions {
			if pass := s.PlanCompaction(p, time.Now().UnixMilli()); pass != nil {
				jobs = append(jobs, job{state.TopicPartition{Topic: t.Name, Partition: int32(i)}, pass})
			}
		}
	}
	// A pass reads only what a checkpoint holds.
	ready := len(jobs) > 0 && k.Replica.Checkpoint(ctx) == nil
	for _, j := range jobs {
		if !ready {
			j.pass.Release()
			continue
		}
		err := j.pass.Run(ctx, k.Config.CleanerBufferBytes)
		if err != nil && !errors.Is(err, partition.ErrClosed) && ctx.Err() == nil {
			k.Logger.Error("a partition could not be compacted", "topic", j.Topic, "partition", j.Partition, "error", err)
		}
	}
}
