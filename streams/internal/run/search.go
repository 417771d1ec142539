package run

import (
	"fmt"
	"maps"
	"sync"

	"github.com/semel-stream/semel/streams/internal/task"
)

// A refusal says that the broker would not take some record of a transaction.
// It fails whole batches, so it does not say which.
type refusal struct {
	err   error
	tasks map[task.ID]bool // those whose records failed
}

func (r *refusal) Error() string { return r.err.Error() }

// A search finds the input record behind a refusal by halving: the suspect
// tasks read their input again in ever smaller transactions, while the other
// tasks and all wall-clock timers wait.
type search struct {
	size int // input records in a transaction

	mu       sync.Mutex
	taken    int             // of size, so far
	suspects map[task.ID]int // how many records each task has yet to clear
}

// admit reports whether a task may process one more record.
func (s *search) admit(id task.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken >= s.size || s.suspects[id] <= 0 {
		return false
	}
	s.taken++
	s.suspects[id]--
	return true
}

// refund takes back an admit that found no record.
func (s *search) refund(id task.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
	s.suspects[id]++
}

// spent reports whether the transaction has all the records that it may.
func (s *search) spent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken >= s.size
}

// after returns the search to go on with once a batch is sealed, or nil.
func (s *search) after() *search {
	if s == nil {
		return nil
	}
	s.taken = 0
	if maps.DeleteFunc(s.suspects, func(_ task.ID, left int) bool { return left <= 0 }); len(s.suspects) == 0 {
		return nil
	}
	return s
}

// forget stops waiting for the records of tasks that have left.
func (b *barrier) forget(gone func(task.ID) bool) {
	if b.search != nil { // only the caller's goroutine changes it
		b.hold(func() { maps.DeleteFunc(b.search.suspects, func(id task.ID, _ int) bool { return gone(id) }) })
	}
}

// narrowDown acts on a refused batch, whose tasks are closed. It returns an
// error if the application must stop.
func (in *Instance) narrowDown(b *batch, refused *refusal) error {
	next := &search{suspects: make(map[task.ID]int)}
	var last *task.Commit
	records, timers := 0, false
	for _, c := range b.commits {
		if refused.tasks[c.Task] {
			next.suspects[c.Task] = c.Records
			records, timers = records+c.Records, timers || c.Timers
			if last == nil || c.Records > 0 {
				last = c
			}
		}
	}
	next.size = max(records/2, 1)
	defer in.barrier.hold(func() { in.barrier.search = next })

	switch {
	case last == nil:
		return refused.err
	case records == 0:
		// The abort has undone the timer's work, which is all that Skip asks.
		origin := task.Origin{Partition: last.Task.Partition, Offset: -1}
		action, described := in.env.OnFailure(task.Failure{Origin: origin, Stage: task.Producing, Step: "output", Err: refused.err})
		if action == task.Fail {
			return described
		}
		in.env.Counts.Skipped.Add(1)
		in.log.Warn("skipped a timer's work", "error", described)
	case records > 1 || timers:
		in.log.Warn("the broker refused a record; looking for its cause", "among", records, "error", refused.err)
	case in.rejected[last.Task][last.Last] != nil:
		return fmt.Errorf("topic %s, partition %d, offset %d: with that record left out, its dead letter or a timer's output is still refused: %w",
			last.Last.Topic, last.Last.Partition, last.Last.Offset, refused.err)
	default:
		if in.rejected[last.Task] == nil {
			in.rejected[last.Task] = make(map[task.Origin]error)
		}
		in.rejected[last.Task][last.Last] = refused.err
	}
	return nil
}
