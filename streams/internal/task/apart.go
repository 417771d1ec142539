package task

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A savepoint is how far a unit had got. The zero savepoint is its start, but
// for outputs.
type savepoint struct {
	stores               []int
	marks, undo, outputs int
}

func (p savepoint) store(i int) int {
	if p.stores == nil {
		return 0
	}
	return p.stores[i]
}

// A verdict is a failure that the user's policy has already ruled on.
type verdict struct{ error }

// Apart runs f, which emits something that a step held back, so that a failure
// is that item's alone. Were it the failure of the record that happened to make
// the item due, skipping would leave the item to fail every later record too.
//
// Held gives the item's topic, key and value for the error and the dead letter.
// An error from Apart stops the task.
func (t *Task) Apart(held func() *kgo.Record, f func() error) error {
	u := &t.unit
	if u.failure != nil {
		return u.failure.Err
	}
	step := u.step
	at := savepoint{make([]int, len(t.stores)), len(u.marks), len(u.undo), len(t.output)}
	for i, s := range t.stores {
		at.stores[i] = s.Savepoint()
	}
	if t.try(at, f) {
		return nil
	}
	failure, item := u.failure, held()
	item.Partition, item.Offset = t.ID.Partition, -1
	failure.Origin = Origin{item.Topic, item.Partition, item.Offset}
	u.failure, u.step = nil, step
	if err := t.resolve(item, failure); err != nil {
		return t.Blame(failure.Stage, verdict{err})
	}
	return nil
}

// try runs f and reports whether it succeeded. If not, it returns the unit to
// the savepoint.
func (t *Task) try(at savepoint, f func() error) bool {
	u := &t.unit
	if err := protect(f); err != nil {
		_ = t.Blame(Processing, err)
	}
	if u.failure == nil {
		t.checkWrites(at)
	}
	if u.failure == nil {
		return true
	}
	for i, s := range t.stores {
		s.UndoTo(at.store(i))
	}
	for _, m := range slices.Backward(u.marks[at.marks:]) {
		m.mark.value = m.value
	}
	for _, f := range slices.Backward(u.undo[at.undo:]) {
		f()
	}
	clear(u.undo[at.undo:])
	clear(t.output[at.outputs:])
	u.marks, u.undo, t.output = u.marks[:at.marks], u.undo[:at.undo], t.output[:at.outputs]
	return false
}
