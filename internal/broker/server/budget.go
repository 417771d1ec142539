package server

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// freeBytes is what a request or an answer may take outside the budget, so
	// that heartbeats, commits and logins never wait for it.
	freeBytes = 16 << 10
	// largeBytes is far above the usual request. Those beyond it get only half
	// of the budget, so that no number of them keeps the usual ones waiting.
	largeBytes = 4 << 20
	// patience is how long a request waits for memory before it is taken from
	// others, and how long those must have held it to no purpose.
	patience = time.Second
)

var (
	errEvicted = errors.New("the client was stalled, and others needed the memory that it held under queued.max.request.bytes")
	errNoRoom  = errors.New("answers that clients have not read take twice queued.max.request.bytes")
)

// budget bounds the memory of the requests and answers under way.
type budget struct {
	limit int64

	mu       sync.Mutex // guards what follows, and the bytes of accounts and claims
	used     int64
	accounts map[*account]struct{} // that hold any
	waiters  []*waiter             // oldest first
	// overdrawn is the one claim that may pass the limit. Without it, requests
	// that are each half read could wait for one another for good.
	overdrawn *claim
	evictedAt time.Time
}

func newBudget(limit int64) *budget {
	if limit <= 0 {
		limit = math.MaxInt64
	}
	return &budget{limit: min(limit, math.MaxInt64/4), accounts: map[*account]struct{}{}}
}

// account is one connection's share.
type account struct {
	*budget
	evict   func()
	bytes   int64
	evicted bool
	// These run while it waits for the client, or serves a wait that the client asked for.
	reading, writing stopwatch
}

type stopwatch struct{ began atomic.Int64 } // since origin, or 0 while stopped

var origin = time.Now()

func (s *stopwatch) start() { s.began.Store(int64(time.Since(origin)) | 1) }
func (s *stopwatch) stop()  { s.began.Store(0) }

func (s *stopwatch) isOverdue() bool {
	began := s.began.Load()
	return began != 0 && time.Since(origin)-time.Duration(began) >= patience
}

// claim is the memory of one request, or of one answer. Its goroutine may read
// its bytes with no lock.
type claim struct {
	account *account
	bytes   int64
	large   bool
}

type waiter struct {
	*claim
	more    int64
	granted chan struct{}
}

func (b *budget) add(c *claim, n int64) {
	b.used, c.bytes = b.used+n, c.bytes+n
	if c.account.bytes += n; c.account.bytes == 0 {
		delete(b.accounts, c.account)
	} else {
		b.accounts[c.account] = struct{}{}
	}
}

// within returns what is in use apart from the overdraft.
func (b *budget) within() int64 {
	if b.overdrawn != nil {
		return b.used - b.overdrawn.bytes
	}
	return b.used
}

func (b *budget) limitFor(c *claim) int64 {
	if c.large {
		return b.limit / 2
	}
	return b.limit
}

func (b *budget) grant(c *claim, n int64) bool {
	c.large = c.large || c.bytes+n > largeBytes
	if b.within()+n > b.limitFor(c) {
		if b.overdrawn != nil && b.overdrawn != c {
			return false
		}
		b.overdrawn = c
	}
	b.add(c, n)
	return true
}

// takeSpare takes n more bytes if the budget stays at least half unused.
func (c *claim) takeSpare(n int64) bool {
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.within()+n <= b.limit/2 && b.grant(c, n)
}

// take waits for n more bytes.
func (c *claim) take(ctx context.Context, n int64) error {
	b := c.account.budget
	b.mu.Lock()
	if b.grant(c, n) {
		b.mu.Unlock()
		return nil
	}
	w := &waiter{c, n, make(chan struct{})}
	b.waiters = append(b.waiters, w)
	b.mu.Unlock()

	ticker := time.NewTicker(patience)
	defer ticker.Stop()
	for {
		select {
		case <-w.granted:
			return nil
		case <-ticker.C:
			b.mu.Lock()
			b.evictStalled()
			b.mu.Unlock()
		case <-ctx.Done():
			b.mu.Lock()
			defer b.mu.Unlock()
			b.waiters = slices.DeleteFunc(b.waiters, func(other *waiter) bool { return other == w })
			return context.Cause(ctx)
		}
	}
}

// keep accounts for n bytes that are allocated already, so that waiting for
// them would save nothing. It refuses them if the budget is far overspent.
func (c *claim) keep(n int64) error {
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.within() > b.limit {
		b.evictStalled()
	}
	if b.within() > 2*b.limit {
		return errNoRoom
	}
	b.add(c, n)
	return nil
}

func (c *claim) release() {
	if c.bytes == 0 {
		return
	}
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.add(c, -c.bytes); b.overdrawn == c {
		b.overdrawn = nil
	}
	b.waiters = slices.DeleteFunc(b.waiters, func(w *waiter) bool {
		granted := b.grant(w.claim, w.more)
		if granted {
			close(w.granted)
		}
		return granted
	})
}

// evictStalled closes stalled connections, largest first, until what is left
// would fit with what is waited for.
func (b *budget) evictStalled() {
	if time.Since(b.evictedAt) < patience/10 {
		return
	}
	b.evictedAt = time.Now()
	excess, limit := b.within(), b.limit
	for _, w := range b.waiters {
		excess, limit = excess+w.more, min(limit, b.limitFor(w.claim))
	}
	excess -= limit
	var stalled []*account
	for a := range b.accounts {
		if a.evicted {
			excess -= a.bytes
		} else if a.reading.isOverdue() || a.writing.isOverdue() {
			stalled = append(stalled, a)
		}
	}
	slices.SortFunc(stalled, func(x, y *account) int { return cmp.Compare(y.bytes, x.bytes) })
	for _, a := range stalled {
		// The overdraft may be all that a large request can hope for.
		if excess > 0 || b.overdrawn != nil && b.overdrawn.account == a && len(b.waiters) > 0 {
			a.evicted, excess = true, excess-a.bytes
			a.evict()
		}
	}
}
