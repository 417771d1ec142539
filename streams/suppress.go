package streams

import (
	"fmt"
	"time"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
)

// Suppress passes on at most one change of a key for each span of wait. It holds
// the first, in a store of that name, until it has seen a time that is wait
// later, and then emits the latest. Joins see the rows as they were last
// emitted.
func (t Table[K, V]) Suppress(name string, wait time.Duration) Table[K, V] {
	n := t.holdingNode("Suppress", name)
	if err := checkDuration("wait", wait, 0); err != nil {
		t.graph.Fail(n, "its %v", err)
	}
	t.needValueSerde(n)
	n.Owns = []*state.Spec{timeline.Timed.Spec(name)}
	keys, changes := t.keys, changeSerde(t.values)
	// find returns the change that is held for a key, if any.
	find := func(held *timeline.Line, key K) (slot timeline.Slot, c Opt[change[V]], err error) {
		if slot.Key, err = keys.Encode(key); err != nil {
			return slot, c, fmt.Errorf("encoding the key: %w", err)
		}
		for e, err := range held.Scan(timeline.Span(slot.Key, 0, timeline.Forever)) {
			var r Record[K, change[V]]
			if err == nil {
				r, err = unhold(keys, changes, e)
			}
			return e.Slot, Opt[change[V]]{Value: r.Value, Valid: true}, err
		}
		return slot, c, nil
	}

	p := step(n, t.port, func(tk *task.Task, emit Emit[K, change[V]]) Emit[K, change[V]] {
		held := timeline.Timed.Open(tk, name)
		clock, due, release := held.Clock(), held.Sweep(), releaser(held, keys, changes, emit)
		return func(r Record[K, change[V]]) error {
			at := r.Time.UnixMilli()
			now, err := clock.Observe(at)
			if err != nil {
				return err
			}
			slot, first, err := find(held, r.Key)
			if err != nil {
				return err
			}
			if first.Valid {
				r.Value.old = first.Value.old
			} else {
				slot.Time = at
			}
			value, err := changes.Encode(r.Value)
			if err != nil {
				return fmt.Errorf("encoding the value: %w", err)
			}
			e := hold(slot, value, r.Headers)
			e.Stamp = at
			held.Put(e)
			return due.Take(now-wait.Milliseconds(), now, release)
		}
	})
	return t.heldBack(p, func(tk *task.Task) func(K) (Opt[change[V]], error) {
		held := timeline.Timed.Open(tk, name)
		return func(key K) (Opt[change[V]], error) {
			_, c, err := find(held, key)
			return c, err
		}
	})
}

// holdingNode starts a node that holds back t's changes.
func (t Table[K, V]) holdingNode(op, name string) *graph.Node {
	n := newNode(op, name)
	if t.versioned {
		t.graph.Fail(n, "it would lose versions of a versioned table; call Materialize with a plain Store first")
	}
	t.retract(n)
	return n
}

// heldBack returns the table at p, which is t but for the changes that it holds.
func (t Table[K, V]) heldBack(p port, openHeld func(*task.Task) func(K) (Opt[change[V]], error)) Table[K, V] {
	openCurrent := t.open
	t.port, t.open = p, func(tk *task.Task) lookup[K, V] {
		current, held := openCurrent(tk), openHeld(tk)
		return func(key K, asOf int64) (row[V], error) {
			if c, err := held(key); err != nil || c.Valid {
				return row[V]{Opt: c.Value.old}, err
			}
			return current(key, asOf)
		}
	}
	return t
}
