package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
	"github.com/semel-stream/semel/streams/serde"
)

// A Table is the latest value of each key, seen as a flow of changes. Setting a
// key to null deletes it. A change is passed on even if the value is the same.
type Table[K, V any] struct {
	port   // of change[V]
	keys   serde.Serde[K]
	values serde.Serde[V] // zero once a step has changed the type
	// open reads the table in one task.
	open func(*task.Task) lookup[K, V]
	// versioned says that lookups can go back in time.
	versioned bool
	// unsureOld is a join, if any, that makes the old values unreliable.
	unsureOld *graph.Node
}

// A change is what flows out of a table. A null new value is a deletion.
type change[V any] struct {
	// old is set only if the table's node SendsOld. It shares nothing with new.
	new, old Opt[V]
	// stale marks a version that is older than the key's latest.
	stale bool
}

// A row is a table's value, or null, with its time.
type row[V any] struct {
	Opt[V]
	time int64
}

// A lookup returns a key's row: in a versioned table, as of a time.
type lookup[K, V any] func(key K, asOf int64) (row[V], error)

func (l lookup[K, V]) latest(key K) (row[V], error) { return l(key, timeline.Forever) }

// sendOld has the table at n put old values in its changes. They cost a decode
// and a call of each function on the way, so they are sent only on demand.
func sendOld(n *graph.Node) {
	if n == nil || n.SendsOld {
		return
	}
	if n.SendsOld = true; n.Derived {
		for _, e := range n.Inputs {
			sendOld(e.From)
		}
	}
}

// retract is sendOld for a step n that must take back exactly what it was sent.
func (t Table[K, V]) retract(n *graph.Node) {
	if t.unsureOld != nil {
		t.graph.Fail(n, "one change can reach both sides of %s, so its old values are not known; call Materialize after that join", t.unsureOld)
	}
	sendOld(t.node)
}

// needValueSerde fails n, which has to encode t's values, if it cannot.
func (t Table[K, V]) needValueSerde(n *graph.Node) {
	if t.values.IsZero() {
		t.graph.Fail(n, "it must encode the table's values, but a step has changed their type; call WithValueSerde before this step")
	}
}

// WithValueSerde says how to encode the table's values in internal topics and
// buffers. It is needed after a step has changed their type.
func (t Table[K, V]) WithValueSerde(values serde.Serde[V]) Table[K, V] {
	t.values = values
	return t
}

// To writes each change to a topic. A deletion is a record with a null value.
func (t Table[K, V]) To(topic Topic[K, V]) {
	tombstones := nullable(topic)
	step(topic.node(t.graph, "To"), t.port, func(tk *task.Task, _ Emit[K, V]) Emit[K, change[V]] {
		return func(r Record[K, change[V]]) error {
			return tombstones.send(tk, topic.name, with(r, r.Key, r.Value.new))
		}
	})
}

// Updates returns each new value in the table, leaving out deletions.
func (t Table[K, V]) Updates() Stream[K, V] {
	p := step(newNode("Updates", ""), t.port, func(_ *task.Task, emit Emit[K, V]) Emit[K, change[V]] {
		return func(r Record[K, change[V]]) error {
			if !r.Value.new.Valid {
				return nil
			}
			return emit(with(r, r.Key, r.Value.new.Value))
		}
	})
	return Stream[K, V]{port: p, keys: t.keys, values: t.values}
}

// Changes returns each new value in the table, and null for each deletion.
func Changes[K, V any](t Table[K, V]) Stream[K, Opt[V]] {
	p := step(newNode("Changes", ""), t.port, func(_ *task.Task, emit Emit[K, Opt[V]]) Emit[K, change[V]] {
		return func(r Record[K, change[V]]) error { return emit(with(r, r.Key, r.Value.new)) }
	})
	return Stream[K, Opt[V]]{port: p, keys: t.keys, values: serde.Nullable(t.values)}
}

// Filter keeps the rows for which keep is true. A row that stops matching is
// deleted. Keep is also called for old values and for lookups by joins, so it
// must always give a row the same answer.
func (t Table[K, V]) Filter(keep func(K, V) (bool, error)) Table[K, V] {
	// In a versioned table even the deletion of nothing ends a version.
	quiet := !t.versioned && t.unsureOld == nil
	kept := deriveTable("Filter", t, quiet, func(key K, value V) (Opt[V], error) {
		ok, err := keep(key, value)
		if err != nil || !ok {
			return Opt[V]{}, err
		}
		return serde.Some(value), nil
	})
	if quiet {
		sendOld(kept.node)
	}
	return kept
}

// MapTableValues replaces each row's value. A null result deletes the row. The
// results are not stored: f is also called for old values and for lookups by
// joins, so it must always give a row the same result.
func MapTableValues[K, V, V2 any](t Table[K, V], f func(K, V) (V2, error)) Table[K, V2] {
	present := presence[V2]()
	return deriveTable("MapTableValues", t, false, func(key K, value V) (Opt[V2], error) {
		mapped, err := f(key, value)
		return present(mapped), err
	})
}

// deriveTable applies f to each row. If quiet, it leaves out the deletion of a
// row that was not there.
func deriveTable[K, V, V2 any](op string, t Table[K, V], quiet bool, f func(K, V) (Opt[V2], error)) Table[K, V2] {
	apply := func(key K, value Opt[V]) (Opt[V2], error) {
		if !value.Valid {
			return Opt[V2]{}, nil
		}
		return f(key, value.Value)
	}
	n := newNode(op, "")
	n.Derived = true
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		emit := output[K, change[V2]](w, 0)
		return []graph.Handler{input(w, func(r Record[K, change[V]]) (err error) {
			c := change[V2]{stale: r.Value.stale}
			if c.new, err = apply(r.Key, r.Value.new); err == nil && w.Node.SendsOld {
				c.old, err = apply(r.Key, r.Value.old)
			}
			if err != nil || quiet && !c.new.Valid && !c.old.Valid {
				return err
			}
			return emit(with(r, r.Key, c))
		})}, nil
	}
	open := func(tk *task.Task) lookup[K, V2] {
		get := t.open(tk)
		return func(key K, asOf int64) (row[V2], error) {
			from, err := get(key, asOf)
			if err != nil {
				return row[V2]{}, err
			}
			value, err := apply(key, from.Opt)
			return row[V2]{value, from.time}, err
		}
	}
	return Table[K, V2]{attach(n, t.port), t.keys, carry[V2](t.values), open, t.versioned, t.unsureOld}
}
