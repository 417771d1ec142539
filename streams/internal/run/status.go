package run

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/semel-stream/semel/streams/internal/task"
)

// A State is what an instance is doing; see streams.State.
type State int

// The states.
const (
	Created State = iota
	Starting
	Restoring
	Running
	Recovering
	Stopping
	Stopped
)

func (s State) String() string {
	return name(s, "created", "starting", "restoring", "running", "recovering", "stopping", "stopped")
}

// A Role is why an instance has a task; see streams.Role.
type Role int

// The roles.
const (
	Active Role = iota
	Standby
	Warmup
)

func (r Role) String() string { return name(r, "active", "standby", "warmup") }

func name[T ~int](v T, names ...string) string {
	if v < 0 || int(v) >= len(names) {
		return fmt.Sprint(int(v))
	}
	return names[v]
}

// begin reports whether this is the first Run.
func (in *Instance) begin() bool {
	in.mu.Lock()
	first := in.state == Created
	if first {
		in.state = Starting
	}
	in.mu.Unlock()
	if first {
		in.config.OnState(Created, Starting)
	}
	return first
}

// setState is called only from Run's goroutine, so the hook sees changes in order.
func (in *Instance) setState(to State) {
	in.mu.Lock()
	from := in.state
	in.state = to
	in.mu.Unlock()
	if from != to {
		in.log.Info("state changed", "from", from, "to", to)
		in.config.OnState(from, to)
	}
}

type counts struct {
	processed, commits, commitNanos, aborts atomic.Int64
	restored, followed, rebuilds, resets    atomic.Int64
}

// Status is a snapshot of an instance.
type Status struct {
	InstanceID string
	State      State
	Tasks      []TaskStatus

	Processed, Skipped, DeadLettered, Dropped, Misplaced int64
	Commits, Aborts, Rebalances                          int64
	CommitTime                                           time.Duration
	Restored, Followed, Rebuilds, Resets                 int64
	StagedBytes                                          int64
}

// TaskStatus is a snapshot of a slot.
type TaskStatus struct {
	ID        task.ID
	Role      Role
	Restoring bool
	Lag       int64 // -1 if unknown
}

// Status may be called from any goroutine.
func (in *Instance) Status() Status {
	c, tasks := &in.counts, &in.env.Counts
	status := Status{
		Processed: c.processed.Load(), Skipped: tasks.Skipped.Load(), DeadLettered: tasks.DeadLettered.Load(), Dropped: tasks.Dropped.Load(),
		Misplaced: tasks.Misplaced.Load(),
		Commits:   c.commits.Load(), Aborts: c.aborts.Load(), CommitTime: time.Duration(c.commitNanos.Load()),
		Restored: c.restored.Load(), Followed: c.followed.Load(), Rebuilds: c.rebuilds.Load(), Resets: c.resets.Load(),
		StagedBytes: in.barrier.pendingBytes.Load(),
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	status.InstanceID, status.State = in.id, in.state
	if in.member != nil {
		status.Rebalances = in.member.Rebalances()
	}
	for _, s := range in.slots {
		lag, known := s.changelogLag()
		for _, cursor := range s.cursors {
			n, fresh := cursor.Lag()
			lag, known = lag+n, known && fresh
		}
		if !known {
			lag = -1
		}
		status.Tasks = append(status.Tasks, TaskStatus{s.id, s.role, s.active() && s.task == nil, lag})
	}
	slices.SortFunc(status.Tasks, func(a, b TaskStatus) int { return a.ID.Compare(b.ID) })
	return status
}

// stuckAfter is how long one record may take, as max.poll.interval.ms is in Java.
const stuckAfter = 5 * time.Minute

// Health returns why the instance is not doing its work, or nil.
func (in *Instance) Health() error {
	in.mu.Lock()
	state, err, m := in.state, in.err, in.member
	in.mu.Unlock()
	switch {
	case err != nil:
		return err
	case state != Running && state != Restoring:
		return fmt.Errorf("the application is %s", state)
	}
	if since := in.barrier.waitingSince.Load(); since != 0 && time.Since(time.Unix(0, since)) > stuckAfter {
		return fmt.Errorf("a step has held up all commits for over %v", stuckAfter)
	}
	// A rebalance may wait one session timeout for a member that has died.
	if confirmed, _ := m.Confirmed(); time.Since(confirmed) > 2*in.config.SessionTimeout {
		return errors.New("the group's coordinator has not answered for two session timeouts")
	}
	return nil
}
