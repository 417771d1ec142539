package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/semel-stream/semel/streams/internal/assign"
	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/fetch"
	"github.com/semel-stream/semel/streams/internal/member"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// flushInterval is how often output is sent between at-least-once commits.
const flushInterval = 100 * time.Millisecond

// coordinator is what only the coordinator's goroutine touches.
type coordinator struct {
	// lease and assignment are the last that were taken. Every active slot
	// was opened in the lease's term.
	lease      member.Lease
	assignment assign.Assignment
	producer   *producer

	inFlight   *batch // the commit being written, if any
	written    chan error
	lastCommit time.Time
	failures   int // commits that failed in a row

	rejected    map[task.ID]map[task.Origin]error
	purgeable   map[cluster.Partition]int64
	unusedSince map[task.ID]time.Time
	followed    map[*state.Spec]int32 // how many partitions of each global store
}

func newCoordinator() coordinator {
	return coordinator{
		written:  make(chan error, 1),
		rejected: make(map[task.ID]map[task.Origin]error), purgeable: make(map[cluster.Partition]int64),
		unusedSince: make(map[task.ID]time.Time), followed: make(map[*state.Spec]int32),
	}
}

// coordinate runs the tasks until ctx ends, and then commits and closes them.
func (in *Instance) coordinate(ctx context.Context) {
	interval := in.config.CommitInterval
	if !in.config.ExactlyOnce {
		interval = min(interval, flushInterval)
	}
	tick := time.NewTicker(interval)
	defer tick.Stop()
	purge := time.NewTicker(in.config.PurgeInterval)
	defer purge.Stop()
	tidy := time.NewTicker(min(in.config.CleanupDelay, tidyInterval))
	defer tidy.Stop()
	in.lastCommit = time.Now()

	for ctx.Err() == nil {
		ticks, due, tidyTicks := tick.C, in.commitDue, tidy.C
		if in.inFlight != nil {
			ticks, due, tidyTicks = nil, nil, nil
		}
		select {
		case <-ctx.Done():
		case <-ticks:
			in.startCommit(in.config.ExactlyOnce || time.Since(in.lastCommit) >= in.config.CommitInterval)
		case <-due:
			in.startCommit(true)
		case err := <-in.written:
			if !in.finishCommit(err) {
				in.reconcile(ctx)
			}
		case <-in.member.Changed():
			in.reconcile(ctx)
		case <-in.attention:
			in.reconcile(ctx)
		case <-purge.C:
			in.purge(ctx)
		case <-tidyTicks:
			in.protect(in.tidy)
		}
	}

	in.setState(Stopping)
	for _, s := range in.slots {
		s.halt()
	}
	in.commitNow()
	in.protect(in.markCaughtUp)
	in.closeSlots(func(*slot) bool { return true })
}

// awaitCommit waits for the commit in flight, and reports whether all is well.
func (in *Instance) awaitCommit() bool { return in.inFlight == nil || in.finishCommit(<-in.written) }

// commitNow commits all that the tasks have done so far, unless that fails.
func (in *Instance) commitNow() {
	if in.awaitCommit() {
		in.startCommit(true)
		in.awaitCommit()
	}
}

// finishCommit reports whether the commit in flight succeeded. If not, it
// closes the active tasks and the producer, for reconcile to open anew.
func (in *Instance) finishCommit(err error) bool {
	b := in.inFlight
	in.inFlight = nil
	if err == nil {
		in.failures = 0
		in.noteCommitted(b)
		return true
	}
	// The transaction may have committed all the same. Nothing in memory can
	// be trusted, and the tasks start again from what the brokers hold.
	in.failures++
	in.counts.aborts.Add(1)
	in.closeSlots((*slot).active)
	if refused, ok := errors.AsType[*refusal](err); ok {
		in.failures = 0
		in.fail(in.narrowDown(b, refused))
	} else if _, broken := errors.AsType[*state.Error](err); broken || cluster.IsPermanent(err) {
		in.fail(err)
	} else {
		in.log.Warn("a commit failed; its input will be read again", "error", err)
		fetch.Signal(in.recheckTopics)
	}
	if in.env.Context.Err() != nil {
		in.producer.abort(in.grace) // no new producer will
	} else {
		in.setState(Recovering)
	}
	in.closeProducer()
	return false
}

// reconcile makes the slots match the latest assignment.
func (in *Instance) reconcile(ctx context.Context) {
	lease, assignment := in.member.Take()
	news := lease != in.lease
	if lease.Term != in.lease.Term {
		// Others may have run these tasks, so what is staged must not commit.
		// The commit in flight may have come in time, or will be refused.
		in.awaitCommit()
		in.closeSlots((*slot).active)
	}
	in.lease, in.assignment = lease, assignment
	roles := in.roles()
	gone := func(id task.ID) bool { return !slices.Contains(assignment.Active, id) }

	var revoked []*slot
	for _, s := range in.slots {
		if s.active() && (gone(s.id) || s.outdated(in.inputsOf(s.id))) {
			s.halt()
			revoked = append(revoked, s)
		}
	}
	if len(revoked) > 0 {
		// One transaction holds all tasks' work, so all commit.
		in.commitNow()
		in.protect(in.markCaughtUp)
	}
	in.closeSlots(func(s *slot) bool {
		if s.active() {
			return slices.Contains(revoked, s)
		}
		role, wanted := roles[s.id]
		return !wanted || role == Active
	})
	in.member.Release(assignment.Active)
	in.barrier.forget(gone)
	in.mu.Lock()
	in.owners = assignment.Owners
	in.mu.Unlock()
	if news && assignment.Rejoin {
		in.member.Rejoin()
	}
	if news && lease.MemberID != "" {
		in.log.Info("assigned", "generation", lease.Generation, "active", assignment.Active,
			"standbys", assignment.Standbys, "warmups", assignment.Warmups)
		if assignment.Outdated {
			in.log.Warn("an instance that started later runs another plan, and gets all the tasks")
		}
	}

	if in.producer == nil {
		// Before any offset is fetched, the last transaction must be settled.
		err := cluster.Sleep(ctx, cluster.Backoff(in.failures))
		if err == nil {
			err = in.newProducer(ctx)
		}
		in.fail(err)
	}
	if ctx.Err() != nil {
		return
	}
	in.followGlobals(ctx)
	for id, role := range roles {
		if s := in.slots[id]; s == nil {
			in.openSlot(ctx, id, role)
		} else {
			in.setRole(s, role)
		}
	}
	in.refreshState()
}

// roles returns what the assignment asks of this instance.
func (in *Instance) roles() map[task.ID]Role {
	roles := make(map[task.ID]Role)
	for role, ids := range [][]task.ID{Active: in.assignment.Active, Standby: in.assignment.Standbys, Warmup: in.assignment.Warmups} {
		for _, id := range ids {
			if len(in.inputsOf(id)) > 0 {
				roles[id] = Role(role)
			}
		}
	}
	return roles
}

func (in *Instance) refreshState() {
	next := Running
	in.mu.Lock()
	for _, s := range in.slots {
		if s.active() && s.task == nil {
			next = Restoring
		}
	}
	in.mu.Unlock()
	switch {
	case in.lease.MemberID != "":
		in.setState(next)
	case in.lease.Term > 0:
		in.setState(Recovering)
	}
}
