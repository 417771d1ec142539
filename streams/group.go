package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/serde"
)

// Grouped is one input of a cogroup: a stream, and how to add its values to a
// result of type A.
type Grouped[K, A any] struct {
	source port
	suffix string // of the name of its repartition topic
	// connect repartitions the stream for n if need be.
	connect func(n *graph.Node, name string, store Store[K, A]) (port, feeder[K, A])
}

// Group makes a stream an input of [Cogroup], [CogroupWindows] or
// [CogroupSessions]. If a step has changed the key, the stream is repartitioned
// through a topic named after the store and name.
func Group[K, V, A any](s Stream[K, V], name string, add func(key K, value V, sum A) (A, error)) Grouped[K, A] {
	g := group(s, adding(add))
	g.suffix = "-" + name
	return g
}

// An adder adds one record to a result, which is null for a new key. It returns
// null only if it was given null and has nothing to add.
type adder[A any] func(sum Opt[A]) (Opt[A], error)

// A folder applies a record's adder to the results that it belongs to, whatever
// the type of its value. It reports whether the record came too late for all.
type folder[K, A any] func(r Record[K, adder[A]], key []byte) (late bool, err error)

// A feeder makes the handler of input number i of an aggregation.
type feeder[K, A any] func(w *graph.Wiring, i int, dropNulls bool, fold folder[K, A]) graph.Handler

func adding[K, V, A any](add func(K, V, A) (A, error)) func(K, V, Opt[A]) (A, error) {
	return func(key K, value V, sum Opt[A]) (A, error) { return add(key, value, sum.Value) }
}

func counting[K, V any](_ K, _ V, n Opt[int64]) (int64, error) { return n.Value + 1, nil }

func reducing[K, V any](combine func(K, V, V) (V, error)) func(K, V, Opt[V]) (V, error) {
	return func(key K, value V, sum Opt[V]) (V, error) {
		if !sum.Valid {
			return value, nil
		}
		return combine(key, value, sum.Value)
	}
}

func group[K, V, A any](s Stream[K, V], add func(K, V, Opt[A]) (A, error)) Grouped[K, A] {
	return Grouped[K, A]{source: s.port, connect: func(n *graph.Node, name string, store Store[K, A]) (port, feeder[K, A]) {
		placed := s.byKey(n, name, store.keys)
		return placed.port, func(w *graph.Wiring, i int, dropNulls bool, fold folder[K, A]) graph.Handler {
			nullKey, nullValue := nullTest[K](), nullTest[V]()
			checkPlace, dropLate := placementCheck(w, store.keys.Partitioner(), placed.assumed), lateOutput[K, V](w, i)
			var current Record[K, V] // spares a closure for each record
			addCurrent := adder[A](func(sum Opt[A]) (Opt[A], error) {
				result, err := add(current.Key, current.Value, sum)
				return serde.Some(result), err
			})
			return input(w, func(r Record[K, V]) error {
				if nullKey(r.Key) || dropNulls && nullValue(r.Value) {
					w.Task.Drop()
					return nil
				}
				key, err := store.encodeKey(r.Key)
				if err != nil {
					return err
				}
				checkPlace(key)
				current = r
				if late, err := fold(with(r, r.Key, addCurrent), key); err != nil || !late {
					return err
				}
				return dropLate(r)
			})
		}
	}}
}

// gather makes n the aggregation of inputs into store.
func gather[K, A any](n *graph.Node, store Store[K, A], inputs []Grouped[K, A], dropNulls bool, build func(*graph.Wiring) folder[K, A]) port {
	ports, feeders := make([]port, len(inputs)), make([]feeder[K, A], len(inputs))
	for i, in := range inputs {
		ports[i], feeders[i] = in.connect(n, store.Name()+in.suffix, store)
	}
	n.Build = func(w *graph.Wiring) (handlers []graph.Handler, _ error) {
		fold := build(w)
		for i, feed := range feeders {
			handlers = append(handlers, feed(w, i, dropNulls, fold))
		}
		return handlers, nil
	}
	return attach(n, ports...)
}
