package state

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// compactions runs Pebble's compactions one at a time, as its own scheduler
// does, but none before start. pebble.Open waits for any that has begun, which
// after a crash can be one of all the data.
type compactions struct {
	db           pebble.DBForCompaction
	wanted, done chan struct{}
	stop         chan struct{}
	granting     sync.WaitGroup
}

func newCompactions() *compactions {
	return &compactions{wanted: make(chan struct{}, 1), done: make(chan struct{}, 1), stop: make(chan struct{})}
}

func (c *compactions) start() {
	c.granting.Go(func() {
		// Schedule refuses once nothing waits, and then TrySchedule is asked anew.
		for next := c.wanted; ; {
			select {
			case <-c.stop:
				return
			case <-next:
			}
			if next = c.wanted; c.db.Schedule(c) {
				next = c.done
			}
		}
	})
}

func (c *compactions) Register(_ int, db pebble.DBForCompaction) { c.db = db }

func (c *compactions) Unregister() {
	close(c.stop)
	c.granting.Wait()
}

func (c *compactions) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	select {
	case c.wanted <- struct{}{}:
	default:
	}
	return false, nil
}

func (c *compactions) Done() { c.done <- struct{}{} }

func (*compactions) UpdateGetAllowedWithoutPermission()                {}
func (*compactions) Started()                                          {}
func (*compactions) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*compactions) CumulativeStats(pebble.CompactionGrantHandleStats) {}
