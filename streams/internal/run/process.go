package run

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/semel-stream/semel/streams/internal/fetch"
)

// stepsPerTurn bounds the records between two looks at the timers.
const stepsPerTurn = 256

// process runs a restored task until ctx ends.
func (in *Instance) process(ctx context.Context, s *slot) error {
	var interrupted atomic.Bool
	interrupt := func() {
		interrupted.Store(true)
		fetch.Signal(s.wake)
	}
	defer context.AfterFunc(ctx, interrupt)()
	alarm := time.AfterFunc(time.Hour, interrupt)
	defer alarm.Stop()
	var alarmAt time.Time
	for {
		if interrupted.Swap(false) {
			alarmAt = time.Time{}
		}
		if ctx.Err() != nil {
			return nil
		}
		more, wakeAt, err := in.turn(s, &interrupted)
		if errors.Is(err, fetch.ErrOutOfRange) {
			s.reopen.Store(true)
			fetch.Signal(in.attention)
			return nil
		} else if err != nil {
			return err
		}
		if !wakeAt.IsZero() && !wakeAt.Equal(alarmAt) {
			alarmAt = wakeAt
			alarm.Reset(time.Until(wakeAt))
		}
		if !more {
			<-s.wake
		}
	}
}

// turn processes some records. If there is no more to do now, the slot's wake
// channel or wakeAt says when there is.
func (in *Instance) turn(s *slot, interrupted *atomic.Bool) (more bool, wakeAt time.Time, err error) {
	b, t := &in.barrier, s.task
	b.RLock()
	defer b.RUnlock()
	var steps int64
	defer func() {
		in.counts.processed.Add(steps)
		b.account(s, 0)
	}()
	full := func() bool { return b.pendingBytes.Load() >= in.config.MaxStagedBytes }
	if b.search == nil && !full() {
		if err := t.FireWallTimers(); err != nil {
			return false, wakeAt, err
		}
	}
	for more = true; more && steps < stepsPerTurn && !b.wanted.Load() && !interrupted.Load(); {
		if full() || b.search != nil && !b.search.admit(s.id) {
			if full() || b.search.spent() {
				fetch.Signal(in.commitDue)
			}
			return false, wakeAt, nil
		}
		if more, err = t.Step(); more {
			steps++
		} else if b.search != nil {
			b.search.refund(s.id)
		}
		b.account(s, accountEveryBytes)
	}
	if t.WantsCommit() {
		fetch.Signal(in.commitDue)
	}
	if b.search == nil {
		wakeAt = t.NextWake()
	}
	return more, wakeAt, err
}
