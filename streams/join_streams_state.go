package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/timeline"
)

// A streamJoin is the state of the join of two streams in one task.
type streamJoin struct {
	sides   [2]joinSide // left, right
	clock   *timeline.Clock
	gate    *timeline.Mark // see maybeRelease
	graceMs int64
	// keepMs is how far behind a side's latest record the others are kept.
	keepMs int64
}

type joinSide struct {
	// A partner may be behindMs earlier, or aheadMs later.
	behindMs, aheadMs int64

	records *timeline.Line
	pool    *timeline.Pool // nil if records is the other side's, which fills it
	latest  *timeline.Mark

	// unmatched holds the records that still wait for a first partner. It is
	// nil if they have no result.
	unmatched *timeline.Line
	waiting   *timeline.Sweep
	emitAlone func(timeline.Entry) error
}

func newStreamJoin(w *graph.Wiring, window JoinWindow) *streamJoin {
	t, before, after := w.Task, window.Before.Milliseconds(), window.After.Milliseconds()
	left := timeline.Sequenced.Open(t, window.Name+"-left")
	j := &streamJoin{
		sides:   [2]joinSide{{behindMs: before, aheadMs: after}, {behindMs: after, aheadMs: before}},
		clock:   left.Clock(),
		gate:    left.Mark(timeline.GateMark),
		graceMs: window.Grace.Milliseconds(),
	}
	// The first is Java's limit. If Before or After is 0, it falls 1 ms short
	// of a partner that is on time.
	j.keepMs = max(before+after-1, before, after) + j.graceMs
	for i, name := range []string{window.Name + "-left", window.Name + "-right"} {
		side := &j.sides[i]
		if t.Store(name) != nil {
			side.records = timeline.Sequenced.Open(t, name)
			side.pool = side.records.Pool(j.keepMs)
		} else { // single.store.self.join has taken it
			side.records = left
		}
		side.latest = side.records.Mark(timeline.LatestMark)
		if t.Store(name+"-unmatched") != nil {
			side.unmatched = timeline.Sequenced.Open(t, name+"-unmatched")
			side.waiting = side.unmatched.Sweep()
		}
	}
	if window.CloseWhenIdle > 0 {
		j.clock.RunWhenIdle(window.CloseWhenIdle, max(before, after)+j.graceMs+1, j.release)
	}
	return j
}

// match visits the partners of a record, and reports whether it has any.
func (j *streamJoin) match(own, other *joinSide, key []byte, at int64, visit func(timeline.Entry) error) (matched bool, _ error) {
	from := max(at-own.behindMs, other.latest.Get()-j.keepMs)
	for e, err := range other.records.Scan(timeline.Span(key, from, at+own.aheadMs)) {
		if err == nil && other.unmatched != nil {
			err = other.stopWaiting(e.Slot)
		}
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return false, err
		}
		matched = true
	}
	return matched, nil
}

// keep stores a record for later partners, unless it is too old.
func (j *streamJoin) keep(side *joinSide, e timeline.Entry) (kept bool, _ error) {
	latest := side.latest.Advance(e.Time)
	if e.Time < latest-j.keepMs {
		return false, nil
	}
	if side.pool == nil {
		return true, nil
	}
	return true, side.pool.Put(e, latest)
}
