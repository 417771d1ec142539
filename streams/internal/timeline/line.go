package timeline

import (
	"iter"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// An Entry is a slot with what it holds.
type Entry struct {
	Slot
	Value []byte // nil if there is nothing
	// Stamp is the value's timestamp.
	Stamp int64
}

// A Line is one task's part of a store that has a Layout.
type Line struct {
	Layout
	Store            *state.Store
	task             *task.Task
	marks            map[MarkName]*Mark
	deleting, marked Sweep
}

// Open returns the task's store of that name. All its users get the same Line,
// so that the sweeps know of every slot.
func (l Layout) Open(t *task.Task, name string) *Line {
	store := t.Store(name)
	line := task.Local[Line](t, store)
	if line.Store == nil {
		*line = Line{l, store, t, make(map[MarkName]*Mark), Sweep{line: line}, Sweep{line: line}}
	}
	return line
}

// Get returns what a slot holds.
func (l *Line) Get(s Slot) (Entry, error) {
	w, err := l.Store.Get(l.Key(s))
	return Entry{s, w.Value, w.Time}, err
}

// Put fills a slot.
func (l *Line) Put(e Entry) {
	l.Store.Put(state.Write{Key: l.Key(e.Slot), Value: e.Value, Time: e.Stamp})
	l.Index(e.Slot, e.Stamp)
}

// Index lists a slot that the caller has just filled through Store.
func (l *Line) Index(s Slot, stamp int64) {
	l.Store.Put(state.Write{Key: l.indexKey(s), Value: []byte{}, Time: stamp})
	l.deleting.next, l.marked.next = min(l.deleting.next, s.Time), min(l.marked.next, s.Time)
}

// Delete empties a slot.
func (l *Line) Delete(s Slot, stamp int64) {
	l.Store.Put(state.Write{Key: l.Key(s), Time: stamp})
	l.Store.Put(state.Write{Key: l.indexKey(s), Time: stamp})
}

// Scan yields the entries of a Span.
func (l *Line) Scan(span state.Span) iter.Seq2[Entry, error] { return l.Decode(l.Store.Scan(span)) }

// Decode turns a scan of entries' store keys into entries.
func (l Layout) Decode(writes iter.Seq2[state.Write, error]) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for w, err := range writes {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if !yield(Entry{l.Slot(w.Key), w.Value, w.Time}, nil) {
				return
			}
		}
	}
}

// Release calls emit for an entry that was held back. If it fails, it is the
// entry that is skipped or dead-lettered.
func (l *Line) Release(e Entry, emit func(Entry) error) error {
	held := func() *kgo.Record {
		return &kgo.Record{Topic: l.Store.Shard.Spec.Changelog, Key: l.LogKey(e.Slot), Value: e.Value}
	}
	return l.task.Apart(held, func() error { return emit(e) })
}

// A Sweep passes over a line's slots as time goes on.
type Sweep struct {
	line *Line
	// Invariant: no slot that is still to be visited is before next.
	next int64
	// done, if not nil, is the time up to which slots have been visited.
	done *Mark
}

// Sweep returns the sweep whose visits delete the slots.
func (l *Line) Sweep() *Sweep { return &l.deleting }

// MarkedSweep returns the sweep that visits each slot once, restarts included.
func (l *Line) MarkedSweep() *Sweep {
	l.marked.done = l.Mark(sweptMark)
	return &l.marked
}

// Ahead yields, in order, the slots that are still to be visited.
func (s *Sweep) Ahead() iter.Seq2[Slot, error] { return s.scan(false) }

// Last returns the last slot of Ahead, if there is one.
func (s *Sweep) Last() (Slot, error) {
	for slot, err := range s.scan(true) {
		return slot, err
	}
	return Slot{}, nil
}

func (s *Sweep) scan(reverse bool) iter.Seq2[Slot, error] {
	index := state.Span{From: appendTime([]byte{tagIndex}, s.next), To: []byte{tagIndex + 1}, Reverse: reverse}
	return func(yield func(Slot, error) bool) {
		for w, err := range s.line.Store.Scan(index) {
			if err != nil {
				yield(Slot{}, err)
				return
			}
			if !yield(s.line.indexSlot(w.Key), nil) {
				return
			}
		}
	}
}

// Until visits the slots with times up to and including limit, in order.
func (s *Sweep) Until(limit int64, visit func(Slot) error) error {
	if s.done != nil {
		s.next = max(s.next, s.done.Get()+1)
	}
	if limit < s.next {
		return nil
	}
	from, next := s.next, int64(math.MaxInt64)
	s.line.task.OnUndo(func() { s.next = min(s.next, from) })
	for slot, err := range s.Ahead() {
		if err != nil {
			return err
		}
		if slot.Time > limit {
			next = slot.Time
			break
		}
		if err := visit(slot); err != nil {
			return err
		}
	}
	if s.next = next; s.done != nil {
		s.done.Advance(limit)
	}
	return nil
}

// Expire deletes the slots up to limit.
func (s *Sweep) Expire(limit, stamp int64) error {
	return s.Until(limit, func(slot Slot) error {
		s.line.Delete(slot, stamp)
		return nil
	})
}

// Take deletes the slots up to limit, and passes what they held to visit.
func (s *Sweep) Take(limit, stamp int64, visit func(Entry) error) error {
	return s.Until(limit, func(slot Slot) error {
		e, err := s.line.Get(slot)
		if err != nil {
			return err
		}
		s.line.Delete(slot, stamp)
		return visit(e)
	})
}
