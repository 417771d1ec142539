package streams

import (
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/serde"
)

// A Table is the latest value of each key, seen as a flow of changes.
type Table[K, V any] struct {
	port   // of change[V]
	keys   serde.Serde[K]
	values serde.Serde[V]
}

// A change is what flows out of a table. A null new value is a deletion.
type change[V any] struct {
	new Opt[V]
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
