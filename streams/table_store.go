package streams

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
	"github.com/semel-stream/semel/streams/serde"
)

// A TableStore holds a table. It is a [Store], where the last record written
// wins, or a [VersionedStore], where the one with the latest time does.
type TableStore[K, V any] interface {
	AnyStore
	// plain returns the store's name and serdes.
	plain() Store[K, V]
	rows(*task.Task) rows[V]
}

// rows is one task's part of a TableStore.
type rows[V any] interface {
	Get(key []byte, asOf int64) (row[V], error)
	// Put reports whether it kept the value, and whether as the key's latest.
	Put(key []byte, value Opt[V], at int64) (kept, latest bool, err error)
}

//nolint:unused // the linter misses calls through a generic interface
func (s Store[K, V]) plain() Store[K, V] { return s }

//nolint:unused // the linter misses calls through a generic interface
func (s Store[K, V]) rows(t *task.Task) rows[V] {
	return plainRows[V]{state.NewTyped(t.Store(s.Name()), s.values)}
}

type plainRows[V any] struct{ values state.Typed[V] }

func (p plainRows[V]) Get(key []byte, _ int64) (r row[V], err error) {
	r.Value, r.time, r.Valid, err = p.values.Get(key)
	return r, err
}

func (p plainRows[V]) Put(key []byte, value Opt[V], at int64) (kept, latest bool, err error) {
	if value.Valid {
		_, err = p.values.Put(key, value.Value, at)
	} else {
		p.values.Delete(key, at)
	}
	return true, true, err
}

// FromTable returns the table that a topic's records make, kept in store. A
// null value deletes its key, and a record with a null key is dropped, whether
// or not the topic's serdes accept nulls. [Topic.WithTime] does not apply to a
// deletion, which keeps the time that Kafka holds.
func FromTable[K, V any](b *Builder, topic Topic[K, V], store TableStore[K, V]) Table[K, V] {
	source := topic.node(&b.graph, "From")
	source.Read = asChangelog(topic).read
	b.graph.Add(source)
	n := storeNode("FromTable", &b.graph, store)
	// Compaction keeps no history, so a versioned store needs its own changelog.
	if plain, ok := store.(Store[K, V]); ok {
		n.Load = rowDecoder(topic, plain)
	}
	n.Copartition = true
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		put := writeTable(w, store, false)
		return []graph.Handler{input(w, func(r Record[Opt[K], Opt[V]]) error {
			if !r.Key.Valid {
				w.Task.Drop()
				return nil
			}
			return put(with(r, r.Key.Value, r.Value))
		})}, nil
	}
	return storedTable(attach(n, port{&b.graph, source, 0}), store)
}

// asChangelog returns the topic with nulls allowed.
func asChangelog[K, V any](t Topic[K, V]) Topic[Opt[K], Opt[V]] {
	log := NewTopic(t.name, serde.Nullable(t.keys), serde.Nullable(t.values))
	if t.time == nil {
		return log
	}
	return log.WithTime(func(r Record[Opt[K], Opt[V]]) (time.Time, error) {
		if !r.Key.Valid || !r.Value.Valid {
			return r.Time, nil
		}
		return t.time(with(r, r.Key.Value, r.Value.Value))
	})
}

// rowDecoder returns a function that does to a record of the topic what a task
// does on the way to store.
func rowDecoder[K, V any](t Topic[K, V], store Store[K, V]) func(*kgo.Record) (state.Write, bool, error) {
	log, values := asChangelog(t), serde.Nullable(store.values)
	return func(raw *kgo.Record) (w state.Write, ok bool, err error) {
		r, err := log.decode(raw)
		if w.Time = r.Time.UnixMilli(); err == nil && w.Time < 0 {
			err = fmt.Errorf("its timestamp, %d, is before 1970", w.Time)
		}
		if err != nil || !r.Key.Valid {
			return w, false, err
		}
		if w.Key, err = store.encodeKey(r.Key.Value); err == nil {
			w.Value, err = values.Encode(r.Value)
		}
		return w, err == nil, err
	}
}

// ToTable returns the latest value of each key, kept in store. Records with a
// null key are dropped. If a step has changed the key, the stream is first
// repartitioned through a topic named after the store.
func (s Stream[K, V]) ToTable(store TableStore[K, V]) Table[K, V] {
	s.values = either(s.values, store.plain().values)
	return toTable("ToTable", s, store, serde.Some[V])
}

// ChangesToTable is [Stream.ToTable] for a stream in which a null value deletes
// its key. It is the inverse of [Changes].
func ChangesToTable[K, V any](s Stream[K, Opt[V]], store TableStore[K, V]) Table[K, V] {
	s.values = either(s.values, serde.Nullable(store.plain().values))
	return toTable("ChangesToTable", s, store, func(v Opt[V]) Opt[V] { return v })
}

func toTable[K, In, V any](op string, s Stream[K, In], store TableStore[K, V], value func(In) Opt[V]) Table[K, V] {
	n := storeNode(op, s.graph, store)
	s = s.byKey(n, store.Name(), store.plain().keys)
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		put := writeTable(w, store, s.assumed)
		return []graph.Handler{input(w, func(r Record[K, In]) error { return put(with(r, r.Key, value(r.Value))) })}, nil
	}
	return storedTable(attach(n, s.port), store)
}

// Materialize keeps the table in store, where queries can read it, and where
// joins look it up without calling the functions that made it.
func (t Table[K, V]) Materialize(store TableStore[K, V]) Table[K, V] {
	n := storeNode("Materialize", t.graph, store)
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		put := writeTable(w, store, true)
		return []graph.Handler{input(w, func(r Record[K, change[V]]) error { return put(with(r, r.Key, r.Value.new)) })}, nil
	}
	return storedTable(attach(n, t.port), store)
}

// storeNode starts a node that fills store.
func storeNode(op string, g *graph.Graph, store AnyStore) *graph.Node {
	n := newNode(op, store.Name())
	n.Owns = []*state.Spec{store.check(g, n)}
	return n
}

// storedTable returns the table at p, whose node fills store.
func storedTable[K, V any](p port, store TableStore[K, V]) Table[K, V] {
	plain := store.plain()
	_, versioned := store.(VersionedStore[K, V])
	return Table[K, V]{port: p, keys: plain.keys, values: plain.values, versioned: versioned, open: func(t *task.Task) lookup[K, V] {
		rows := store.rows(t)
		return func(key K, asOf int64) (row[V], error) {
			k, err := plain.encodeKey(key)
			if err != nil {
				return row[V]{}, err
			}
			return rows.Get(k, asOf)
		}
	}}
}

// writeTable returns a function that stores a row and emits the change.
func writeTable[K, V any](w *graph.Wiring, store TableStore[K, V], assumePlaced bool) Emit[K, Opt[V]] {
	plain, rows, emit := store.plain(), store.rows(w.Task), output[K, change[V]](w, 0)
	nullKey, nullValue := nullTest[K](), nullTest[V]()
	checkPlace := placementCheck(w, plain.keys.Partitioner(), assumePlaced)
	return func(r Record[K, Opt[V]]) error {
		if nullKey(r.Key) {
			w.Task.Drop()
			return nil
		}
		key, err := plain.encodeKey(r.Key)
		if err != nil {
			return err
		}
		checkPlace(key)
		var old row[V]
		if w.Node.SendsOld {
			if old, err = rows.Get(key, timeline.Forever); err != nil {
				return err
			}
		}
		r.Value.Valid = r.Value.Valid && !nullValue(r.Value.Value)
		kept, latest, err := rows.Put(key, r.Value, r.Time.UnixMilli())
		if err != nil {
			return err
		}
		if !kept {
			w.Task.Drop()
			return nil
		}
		return emit(with(r, r.Key, change[V]{r.Value, old.Opt, !latest}))
	}
}
