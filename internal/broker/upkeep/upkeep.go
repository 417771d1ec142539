// Package upkeep does what no client asks for: timeouts, expiry and retention
// on the leader, and compaction and the watch on disk space on every node.
package upkeep

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/replica"
	"github.com/semel-stream/semel/internal/broker/state"
)

// pollInterval is how often timeouts and free space are looked at.
const pollInterval = 100 * time.Millisecond

// Keeper looks after one node.
type Keeper struct {
	Replica *replica.Replica
	Config  *config.Broker
	FS      disk.FS
	Logger  *slog.Logger

	spaceIsLow atomic.Bool
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var chores sync.WaitGroup
	every := func(interval time.Duration, chore func()) {
		chores.Go(func() {
			ticker := time.NewTicker(max(interval, 10*time.Millisecond))
			defer ticker.Stop()
			for {
				select {
				case <-ticker.C:
					chore()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	c := k.Config
	every(pollInterval, k.CheckSpace)
	every(pollInterval, func() { k.tick(state.Tick{}) })
	every(c.TxnIDCheckInterval, func() { k.tick(state.Tick{TxnIDLifeMs: c.TxnIDExpiration.Milliseconds()}) })
	every(c.ProducerIDCheckInterval, func() { k.tick(state.Tick{ProducerLifeMs: c.ProducerIDExpiration.Milliseconds()}) })
	every(c.OffsetsCheckInterval, func() { k.tick(state.Tick{OffsetLifeMs: c.OffsetsRetention.Milliseconds()}) })
	every(time.Second, k.flush)
	every(c.RetentionCheckInterval, k.retain)
	if c.CleanerEnabled {
		every(c.CleanerBackoff, func() { k.compact(ctx) })
	}
	chores.Wait()
}

func (k *Keeper) flush() {
	for _, t := range k.Replica.View().State.Topics() {
		for _, p := range t.Partitions {
			p.FlushIfIdle()
		}
	}
}

// A chore whose command fails needs no report: it fails only when leadership
// moves, and the next leader finds the same work due.

func (k *Keeper) tick(t state.Tick) {
	if lead := k.Replica.View().Lead; lead != nil && lead.State.IsDue(t, lead.Time().ElapsedMs) {
		_, _ = lead.Do(&t)
	}
}

func (k *Keeper) retain() {
	lead := k.Replica.View().Lead
	if lead == nil {
		return
	}
	var cmd state.DeleteRecords
	nowMs := lead.Time().WallMs
	for _, t := range lead.State.Topics() {
		for i, p := range t.Partitions {
			if start := p.RetainFrom(nowMs); start > p.Offsets().Start {
				cmd.Cuts = append(cmd.Cuts, state.Cut{Topic: t.ID, Partition: int32(i), Offset: start})
			}
		}
	}
	if len(cmd.Cuts) > 0 {
		_, _ = lead.Do(&cmd)
	}
}

// SpaceIsLow reports whether new records should be refused, so that there is
// still room to commit, abort and delete.
func (k *Keeper) SpaceIsLow() bool { return k.spaceIsLow.Load() }

// CheckSpace brings SpaceIsLow up to date.
func (k *Keeper) CheckSpace() {
	space, err := k.FS.Space()
	if err != nil {
		return // a write would say more
	}
	least := k.Config.MinFreeBytes
	if _, given := k.Config.Given["log.dir.min.free.bytes"]; !given {
		least = min(least, space.TotalBytes/10)
	}
	switch low := space.FreeBytes < least; {
	case k.spaceIsLow.Swap(low) == low:
	case low:
		k.Logger.Error("disk space is low, so new records are refused; free some, or delete records", "free_bytes", space.FreeBytes, "log.dir.min.free.bytes", least)
	default:
		k.Logger.Info("disk space is back, and records are accepted", "free_bytes", space.FreeBytes)
	}
}
