package timeline

import (
	"slices"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A MarkName is a mark's key in the changelog. It is shorter than a time, so no
// entry has it.
type MarkName string

// The marks; see docs/streams-formats.md.
const (
	clockMark MarkName = "clock"
	sweptMark MarkName = "swept"
	nextMark  MarkName = "next"
	// LatestMark and GateMark are those of the join of two streams.
	LatestMark MarkName = "latest"
	GateMark   MarkName = "gate"
)

func isMark(logKey, value []byte) bool {
	return len(logKey) < timeBytes && len(value) == timeBytes &&
		slices.Contains([]MarkName{clockMark, sweptMark, nextMark, LatestMark, GateMark}, MarkName(logKey))
}

func markKey(name MarkName) []byte { return append([]byte{tagMark}, name...) }

// A Mark is a number that gives a line's entries their meaning, such as the time
// that says which windows are closed. It is kept in the line's own store. With
// the input's offsets it would be lost when a tool moves them, or when a changed
// plan reads another topic, and closed windows would open again.
type Mark struct {
	line  *Line
	key   []byte
	value int64
	save  func(old int64)
}

// Mark returns the mark of that name, which is task.NoTime until it is set.
func (l *Line) Mark(name MarkName) *Mark {
	if m := l.marks[name]; m != nil {
		return m
	}
	m := &Mark{line: l, key: markKey(name), value: task.NoTime}
	m.save = task.Journal(l.task, func(old int64) { m.value = old })
	if w, err := l.Store.Get(m.key); err != nil {
		_ = l.task.Blame(task.Processing, err) // a failing disk stops the task
	} else if w.Value != nil {
		m.value = readTime(w.Value)
	}
	l.marks[name] = m
	return m
}

// Get returns the mark's value.
func (m *Mark) Get() int64 { return m.value }

// Set changes the mark, in a write with the given timestamp.
func (m *Mark) Set(value, stamp int64) {
	if value == m.value {
		return
	}
	m.save(m.value)
	m.value = value
	m.line.Store.Put(state.Write{Key: m.key, Value: appendTime(nil, value), Time: stamp})
}

// Advance raises a mark that is a time to at least at, and returns the mark.
func (m *Mark) Advance(at int64) int64 {
	m.Set(max(m.value, at), at)
	return m.value
}

// NextSlot returns a slot of the Sequenced layout that no entry has.
func (l *Line) NextSlot(key []byte, at int64) Slot {
	next := l.Mark(nextMark)
	next.Set((next.Get()+1)%(1<<32), at)
	return Slot{key, at, next.Get()}
}
