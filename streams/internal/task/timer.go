package task

import (
	"fmt"
	"slices"
	"time"
)

type timer struct {
	step       string
	wall       bool
	intervalMs int64
	due        int64
	fire       func(now int64) error
	stopped    bool
}

// Every calls fire at each multiple of interval in stream time or, if wall is
// set, each time that much wall-clock time has passed. Missed ticks collapse
// into one call. It returns a function that stops the timer.
func (t *Task) Every(interval time.Duration, wall bool, fire func(now int64) error) (stop func()) {
	tm := &timer{step: t.unit.step, wall: wall, intervalMs: interval.Milliseconds(), fire: fire}
	if tm.intervalMs < 1 {
		_ = t.Blame(Processing, fmt.Errorf("a timer's interval must be at least 1ms, not %v", interval))
		return func() {}
	}
	switch {
	case wall:
		tm.due = t.Env.Now().UnixMilli() + tm.intervalMs
	case t.streamTime != NoTime:
		// The ticks so far were served before a restart.
		tm.advance(t.streamTime)
	}
	t.timers = append(t.timers, tm)
	t.OnUndo(func() { tm.stopped = true })
	return func() {
		if !tm.stopped {
			tm.stopped = true
			t.OnUndo(func() { tm.stopped = false })
		}
	}
}

// advance moves the timer to its first tick after now.
func (tm *timer) advance(now int64) {
	tm.due += ((now-tm.due)/tm.intervalMs + 1) * tm.intervalMs
}

// FireWallTimers runs the wall-clock timers that are due.
func (t *Task) FireWallTimers() error { return t.fire(true, t.Env.Now().UnixMilli()) }

func (t *Task) fire(wall bool, now int64) error {
	if len(t.timers) == 0 {
		return nil
	}
	t.timers = slices.DeleteFunc(t.timers, func(tm *timer) bool { return tm.stopped })
	for {
		var first *timer
		for _, tm := range t.timers {
			if tm.wall == wall && !tm.stopped && tm.due <= now && (first == nil || tm.due < first.due) {
				first = tm
			}
		}
		if first == nil {
			return nil
		}
		first.advance(now)
		outputs := len(t.output)
		if err := t.run(nil, now, first.step, func() error { return first.fire(now) }); err != nil {
			return err
		}
		t.timersFired = t.timersFired || wall && len(t.output) > outputs
	}
}

// NextWake returns when the task has work even if no input arrives, or the
// zero time.
func (t *Task) NextWake() (wake time.Time) {
	if t.waiting && !t.idleSince.IsZero() {
		wake = t.idleSince.Add(t.Env.MaxIdle)
	}
	for _, tm := range t.timers {
		if due := time.UnixMilli(tm.due); tm.wall && !tm.stopped && (wake.IsZero() || due.Before(wake)) {
			wake = due
		}
	}
	return wake
}
