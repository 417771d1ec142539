package timeline

import (
	"iter"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A version's value starts with one of these. A deletion must be an entry, as
// it ends the version before it.
const (
	deleted = 0
	present = 1
)

// History reads the versions of keys, which have the Timed layout.
type History struct {
	Scan func(state.Span) iter.Seq2[state.Write, error]
	// Oldest is the earliest time for which the history is complete.
	Oldest int64
}

// At returns the version of key that was valid at a time. Before Oldest, only
// the latest version is known.
func (h History) At(key []byte, at int64) (Entry, error) {
	to := at
	if at < h.Oldest {
		to = Forever
	}
	e, err := h.last(key, to)
	if err != nil || len(e.Value) == 0 || e.Value[0] == deleted || e.Time > at {
		return Entry{}, err
	}
	e.Value = e.Value[1:]
	return e, nil
}

func (h History) last(key []byte, to int64) (Entry, error) {
	span := Span(key, 0, to)
	span.Reverse = true
	for e, err := range Timed.Decode(h.Scan(span)) {
		return e, err
	}
	return Entry{}, nil
}

// Versions is one task's part of a versioned store.
type Versions struct {
	line      *Line
	clock     *Clock
	prune     *Sweep
	historyMs int64
}

// OpenVersions returns the task's versioned store of that name.
func OpenVersions(t *task.Task, name string, historyMs int64) *Versions {
	line := Timed.Open(t, name)
	return &Versions{line, line.Clock(), line.MarkedSweep(), historyMs}
}

// History returns the store for reading.
func (v *Versions) History() History { return History{v.line.Store.Scan, v.clock.Now() - v.historyMs} }

// Put adds a version, which is a deletion if value is nil. It reports whether
// the time is recent enough to be kept, and whether it is the key's latest.
func (v *Versions) Put(key, value []byte, at int64) (kept, latest bool, err error) {
	now, err := v.clock.Observe(at)
	if err != nil || at < now-v.historyMs {
		return false, false, err
	}
	last, err := v.History().last(key, Forever)
	if err != nil {
		return false, false, err
	}
	stored := []byte{deleted}
	if value != nil {
		stored = append([]byte{present}, value...)
	}
	v.line.Put(Entry{Slot{Key: key, Time: at}, stored, at})
	return true, at >= last.Time, v.prune.Until(now-v.historyMs-1, func(s Slot) error { return v.supersede(s, now) })
}

// supersede deletes what nobody can ask for once s is older than the history.
func (v *Versions) supersede(s Slot, now int64) error {
	e, err := v.line.Get(s)
	if err != nil {
		return err
	}
	deletion := len(e.Value) > 0 && e.Value[0] == deleted
	earlier := Span(s.Key, 0, s.Time-1)
	earlier.Reverse = true
	for before, err := range v.line.Scan(earlier) {
		if err != nil {
			return err
		}
		// There is just one, unless the history was raised and a write fell behind
		// the sweep. Looking for more is slow, but a deletion must not uncover them.
		if v.line.Delete(before.Slot, now); !deletion {
			break
		}
	}
	if deletion {
		v.line.Delete(s, now)
	}
	return nil
}
