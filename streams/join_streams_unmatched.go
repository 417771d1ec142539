package streams

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
)

// A lone is a record that has found no partner, with the number of its side.
type lone struct {
	timeline.Entry
	side int
}

// compare orders them as Java emits them.
func (l lone) compare(other lone) int {
	return cmp.Or(cmp.Compare(l.Time, other.Time), cmp.Compare(other.side, l.side), bytes.Compare(l.Key, other.Key), cmp.Compare(l.Extra, other.Extra))
}

// wait holds a record that has found no partner.
func (j *streamJoin) wait(side *joinSide, e timeline.Entry) {
	side.unmatched.Put(e)
	if gate := j.gate.Get(); gate == task.NoTime || e.Time < gate {
		j.gate.Set(e.Time, e.Time)
	}
}

// stopWaiting notes that a record has found a partner.
func (s *joinSide) stopWaiting(slot timeline.Slot) error {
	e, err := s.unmatched.Get(slot)
	if e.Value != nil {
		s.unmatched.Delete(slot, slot.Time)
	}
	return err
}

// maybeRelease is release when a record of the given side moves the clock. Java
// releases in batches, each when the wait of the gate's record is over. A partner
// past its grace can still cancel one that is due, so equal results take equal
// batches.
func (j *streamJoin) maybeRelease(side *joinSide) error {
	if gate := j.gate.Get(); gate == task.NoTime || gate+side.aheadMs+j.graceMs >= j.clock.Now() {
		return nil
	}
	return j.release()
}

// release emits the unmatched records whose wait is over.
func (j *streamJoin) release() error {
	var due []lone
	now := j.clock.Now()
	for i, side := range j.sides {
		if side.unmatched == nil {
			continue
		}
		err := side.waiting.Take(now-side.aheadMs-j.graceMs-1, now, func(e timeline.Entry) error {
			due = append(due, lone{e, i})
			return nil
		})
		if err != nil {
			return err
		}
	}
	slices.SortFunc(due, lone.compare)
	gate, err := j.nextGate(due)
	if err != nil {
		return err
	}
	j.gate.Set(gate, now)
	for _, l := range due {
		if err := j.sides[l.side].emitAlone(l.Entry); err != nil {
			return err
		}
	}
	return nil
}

// nextGate returns the time of the record at which Java's pass stops: the one
// after it has met a waiting record of each side, or else the last of all.
func (j *streamJoin) nextGate(due []lone) (int64, error) {
	var ahead [2]func() (timeline.Slot, error, bool)
	var heads []lone // each side's next record
	pull := func(side int) error {
		slot, err, ok := ahead[side]()
		if ok && err == nil {
			heads = append(heads, lone{timeline.Entry{Slot: slot}, side})
			slices.SortFunc(heads, lone.compare)
		}
		return err
	}
	for i, side := range j.sides {
		if side.unmatched == nil {
			continue
		}
		next, stop := iter.Pull2(side.waiting.Ahead())
		defer stop()
		ahead[i] = next
		if err := pull(i); err != nil {
			return 0, err
		}
	}

	if len(heads) < len(j.sides) {
		gate := task.NoTime
		if len(due) > 0 {
			gate = due[len(due)-1].Time
		}
		if len(heads) == 0 {
			return gate, nil
		}
		last, err := j.sides[heads[0].side].waiting.Last()
		return max(gate, last.Time), err
	}
	var met [2]bool
	for {
		head := heads[0]
		if met[0] && met[1] {
			return head.Time, nil
		}
		heads, met[head.side] = heads[1:], true
		if err := pull(head.side); err != nil || len(heads) == 0 {
			return head.Time, err
		}
	}
}
