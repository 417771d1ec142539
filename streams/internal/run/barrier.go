package run

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel-stream/semel/streams/internal/fetch"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// accountEveryBytes keeps the tasks from contending for the shared count.
const accountEveryBytes = 16 << 10

// A barrier stops all tasks between two records. A task runs under the read
// lock.
type barrier struct {
	sync.RWMutex
	// wanted asks the tasks to let go of the lock.
	wanted atomic.Bool
	// waitingSince is when the lock was asked for, in Unix nanoseconds, or 0.
	waitingSince atomic.Int64
	// pendingBytes is what the tasks have gathered since the last barrier.
	pendingBytes atomic.Int64
	// search is set while a refused record is being looked for.
	search *search
}

// hold calls f with all tasks stopped.
func (b *barrier) hold(f func()) {
	b.waitingSince.Store(time.Now().UnixNano())
	b.wanted.Store(true)
	b.Lock()
	defer b.Unlock()
	b.wanted.Store(false)
	b.waitingSince.Store(0)
	f()
}

// account adds a task's growth to pendingBytes, unless it is less than atLeast.
func (b *barrier) account(s *slot, atLeast int64) {
	if grown := s.task.PendingBytes() - s.countedBytes; grown > atLeast {
		s.countedBytes += grown
		b.pendingBytes.Add(grown)
	}
}

// A batch is what one transaction commits.
type batch struct {
	term    int64
	commits []*task.Commit
	// final says that the commits have offsets, not just output.
	final bool
}

// startCommit takes what the tasks have done, and starts writing it. Unless
// final is set, it takes only their output.
func (in *Instance) startCommit(final bool) {
	b := &batch{term: in.lease.Term}
	in.barrier.hold(func() {
		select {
		case <-in.commitDue:
			final = true
		default:
		}
		b.final = final || in.barrier.search != nil
		b.commits = in.collect(b.final)
		in.barrier.search = in.barrier.search.after()
	})
	for _, s := range in.slots {
		fetch.Signal(s.wake)
	}
	if b.final {
		in.lastCommit = time.Now()
	}
	if len(b.commits) > 0 {
		in.inFlight = b
		p := in.producer
		go func() { in.written <- in.write(in.grace, p, b) }()
	}
}

// collect seals the tasks and trims their caches, in parallel.
func (in *Instance) collect(final bool) (commits []*task.Commit) {
	var running []*slot
	var cached []int64
	for _, s := range in.slots {
		if s.task != nil {
			running = append(running, s)
			for _, store := range s.task.Stores() {
				cached = append(cached, store.CachedBytes())
			}
		}
	}
	limit := state.Share(in.config.cacheBytes(), cached)
	var mu sync.Mutex
	seal := func(s *slot) {
		var c *task.Commit
		if final {
			var err error
			c, err = s.task.Seal()
			in.fail(err)
		} else {
			c = s.task.TakeOutput()
		}
		for _, store := range s.task.Stores() {
			store.Fit(limit(store.CachedBytes()))
		}
		s.countedBytes = 0
		in.barrier.account(s, 0)
		if c != nil {
			mu.Lock()
			defer mu.Unlock()
			commits = append(commits, c)
		}
	}
	in.barrier.pendingBytes.Store(0)
	var sealing sync.WaitGroup
	for _, s := range running {
		if s.countedBytes > accountEveryBytes {
			sealing.Go(func() { seal(s) })
		} else {
			seal(s)
		}
	}
	sealing.Wait()
	return commits
}
