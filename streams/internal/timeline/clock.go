package timeline

import (
	"fmt"
	"time"

	"github.com/semel-stream/semel/streams/internal/task"
)

// maxTime leaves room to add any durations to a time.
const maxTime = 1 << 62

// CheckTime returns an error for a time that a line cannot hold.
func CheckTime(at int64) error {
	if at < 0 || at > maxTime {
		return fmt.Errorf("the time %d ms is before 1970 or impossibly far in the future", at)
	}
	return nil
}

// A Clock is the largest time that a step has seen. It survives restarts.
type Clock struct {
	task *task.Task
	mark *Mark
	// quietSince is when the last record came, and base what the clock then
	// showed. They are kept only if runsIdle is set.
	runsIdle   bool
	quietSince time.Time
	base       int64
}

// Clock returns the clock that is kept with the line.
func (l *Line) Clock() *Clock { return &Clock{task: l.task, mark: l.Mark(clockMark)} }

// Now returns the clock's time, or task.NoTime.
func (c *Clock) Now() int64 { return c.mark.Get() }

// Observe moves the clock up to a record's time, and returns the clock's.
func (c *Clock) Observe(at int64) (int64, error) {
	if err := CheckTime(at); err != nil {
		return 0, err
	}
	now := c.mark.Advance(at)
	if c.runsIdle {
		c.quietSince, c.base = c.task.Env.Now(), now
	}
	return now, nil
}

// RunWhenIdle has the clock follow the wall clock once no record has come for
// the time idle and the task has caught up. It calls moved after each move. The
// clock stops horizonMs past the last record, when nothing can be open any
// more, so that an idle application does not commit for ever.
func (c *Clock) RunWhenIdle(idle time.Duration, horizonMs int64, moved func() error) {
	c.runsIdle, c.quietSince, c.base = true, c.task.Env.Now(), c.Now()
	c.task.Every(min(max(idle/4, 10*time.Millisecond), time.Second), true, func(int64) error {
		quiet := c.task.Env.Now().Sub(c.quietSince)
		// The record that set base may have been undone since.
		c.base = min(c.base, c.Now())
		to := c.base + min(quiet.Milliseconds(), horizonMs)
		if c.base == task.NoTime || quiet < idle || to <= c.Now() || !c.task.Drained() {
			return nil
		}
		c.mark.Advance(to)
		return moved()
	})
}
