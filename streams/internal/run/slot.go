package run

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/fetch"
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A slot is a task on this instance, with the goroutine that serves it. An
// active slot restores and then processes; a copy follows the changelogs.
type slot struct {
	id       task.ID
	part     *graph.Part
	isActive bool
	inputs   []cluster.Partition
	replicas []*replica
	wake     chan struct{}
	// storeBytes is what each store may cache until the first barrier.
	storeBytes int64

	cancel context.CancelFunc
	done   chan struct{}
	// reopen says that an input's offset has gone out of range.
	reopen atomic.Bool
	// announce says that a warm-up has yet to report that it has caught up.
	announce, announced atomic.Bool

	// Set under the instance's lock. The task is set once it is restored, and
	// is used under the barrier.
	role    Role
	task    *task.Task
	cursors []*fetch.Cursor

	countedBytes int64 // the task's pending bytes that the barrier knows of
}

func (s *slot) active() bool { return s.isActive }

// outdated reports whether an active slot must be committed and opened again.
func (s *slot) outdated(inputs []cluster.Partition) bool {
	return s.reopen.Load() || !slices.Equal(s.inputs, inputs)
}

// halt ends the slot's goroutine, after the record that it is processing.
func (s *slot) halt() {
	s.cancel()
	<-s.done
}

// changelogLag returns the offsets that the slot's stores lack, if known.
func (s *slot) changelogLag() (lag int64, known bool) {
	for _, r := range s.replicas {
		n := r.lag.Load()
		if n < 0 {
			return 0, false
		}
		lag += n
	}
	return lag, true
}

func (in *Instance) openSlot(ctx context.Context, id task.ID, role Role) {
	s := &slot{
		id: id, part: in.plan.Part(id.Part), isActive: role == Active, inputs: in.inputsOf(id),
		wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	s.storeBytes = in.config.cacheBytes() / int64(max(len(in.assignment.Active)*len(s.part.Stores), 1))
	for _, spec := range s.part.Stores {
		if id.Partition < in.catalog.Load().layout[spec.Changelog] {
			s.replicas = append(s.replicas, in.newReplica(spec, id.Partition))
		}
	}
	ctx, s.cancel = context.WithCancel(ctx)
	in.setRole(s, role)
	in.mu.Lock()
	in.slots[id] = s
	in.mu.Unlock()
	delete(in.unusedSince, id)
	rejected := maps.Clone(in.rejected[id])
	go func() {
		defer close(s.done)
		in.protect(func() (err error) {
			if !s.active() {
				err = in.followAll(ctx, s)
			} else if err = in.activate(ctx, s, rejected); err == nil {
				fetch.Signal(in.attention)
				return in.process(ctx, s)
			}
			if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
				return nil
			}
			return err
		})
	}()
}

func (in *Instance) setRole(s *slot, role Role) {
	if role == s.role {
		// A warm-up asks once. A leader that wants less lag will probe.
		return
	}
	in.mu.Lock()
	s.role = role
	in.mu.Unlock()
	s.announced.Store(false)
	s.announce.Store(role == Warmup)
	in.announceIfWarm(s)
}

// announceIfWarm asks for the rebalance that a warm-up is waiting for.
func (in *Instance) announceIfWarm(s *slot) {
	if lag, known := s.changelogLag(); known && lag <= in.config.Assign.AcceptableLag && s.announce.Swap(false) {
		in.log.Info("a warm-up has caught up", "task", s.id)
		s.announced.Store(true)
		in.member.Rejoin()
	}
}

// closeSlots closes the slots that match, discarding what is not committed.
func (in *Instance) closeSlots(match func(*slot) bool) {
	var closing []*slot
	for _, s := range in.slots {
		if match(s) {
			if s.active() && in.inFlight != nil {
				panic("streams: closing task " + s.id.String() + " with a commit in flight")
			}
			s.cancel()
			closing = append(closing, s)
		}
	}
	for _, s := range closing {
		s.halt()
		in.mu.Lock()
		delete(in.slots, s.id)
		in.mu.Unlock()
		for _, c := range s.cursors {
			c.Close()
		}
		if s.task != nil {
			s.task.Close()
		}
	}
}
