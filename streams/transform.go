package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
)

// Map replaces each record's key and value. An aggregation or join that
// follows repartitions the stream first; [MapValues] avoids that.
func Map[K, V, K2, V2 any](s Stream[K, V], f func(K, V) (K2, V2, error)) Stream[K2, V2] {
	return transform(s, rekeying("Map"), func(r Record[K, V], emit Emit[K2, V2]) error {
		key, value, err := f(r.Key, r.Value)
		if err != nil {
			return err
		}
		return emit(with(r, key, value))
	})
}

// MapValues replaces each record's value.
func MapValues[K, V, V2 any](s Stream[K, V], f func(K, V) (V2, error)) Stream[K, V2] {
	return transform(s, newNode("MapValues", ""), func(r Record[K, V], emit Emit[K, V2]) error {
		value, err := f(r.Key, r.Value)
		if err != nil {
			return err
		}
		return emit(with(r, r.Key, value))
	})
}

// SelectKey replaces each record's key. An aggregation or join that follows
// repartitions the stream first.
func SelectKey[K, V, K2 any](s Stream[K, V], f func(K, V) (K2, error)) Stream[K2, V] {
	return transform(s, rekeying("SelectKey"), func(r Record[K, V], emit Emit[K2, V]) error {
		key, err := f(r.Key, r.Value)
		if err != nil {
			return err
		}
		return emit(with(r, key, r.Value))
	})
}

// FlatMap replaces each record with any number of others. An aggregation or
// join that follows repartitions the stream first.
func FlatMap[K, V, K2, V2 any](s Stream[K, V], f func(K, V) ([]KeyValue[K2, V2], error)) Stream[K2, V2] {
	return transform(s, rekeying("FlatMap"), func(r Record[K, V], emit Emit[K2, V2]) error {
		pairs, err := f(r.Key, r.Value)
		for i := 0; err == nil && i < len(pairs); i++ {
			err = emit(with(r, pairs[i].Key, pairs[i].Value))
		}
		return err
	})
}

// FlatMapValues replaces each record with any number that have the same key.
func FlatMapValues[K, V, V2 any](s Stream[K, V], f func(K, V) ([]V2, error)) Stream[K, V2] {
	return transform(s, newNode("FlatMapValues", ""), func(r Record[K, V], emit Emit[K, V2]) error {
		values, err := f(r.Key, r.Value)
		for i := 0; err == nil && i < len(values); i++ {
			err = emit(with(r, r.Key, values[i]))
		}
		return err
	})
}

// MapHeaders replaces each record's headers. To read them into a key or value,
// use [Process].
func (s Stream[K, V]) MapHeaders(f func(Record[K, V]) ([]Header, error)) Stream[K, V] {
	return transform(s, newNode("MapHeaders", ""), func(r Record[K, V], emit Emit[K, V]) (err error) {
		// Other steps have the same slice, and f may well append to it.
		r.Headers = task.CloneHeaders(r.Headers)
		if r.Headers, err = f(r); err != nil {
			return err
		}
		return emit(r)
	})
}

func rekeying(op string) *graph.Node {
	n := newNode(op, "")
	n.ChangesKey = true
	return n
}

// transform adds a step that needs nothing from its task.
func transform[K, V, K2, V2 any](s Stream[K, V], n *graph.Node, handle func(Record[K, V], Emit[K2, V2]) error) Stream[K2, V2] {
	return derive[K2, V2](s, step(n, s.port, func(_ *task.Task, emit Emit[K2, V2]) Emit[K, V] {
		return func(r Record[K, V]) error { return handle(r, emit) }
	}))
}

// derive returns the stream at p, a step that follows s.
func derive[K2, V2, K, V any](s Stream[K, V], p port) Stream[K2, V2] {
	return Stream[K2, V2]{p, carry[K2](s.keys), carry[V2](s.values), s.rekeyed || p.node.ChangesKey, s.assumed}
}
