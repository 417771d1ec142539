package streams

import (
	"time"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// Aggregate folds each key's values into store, and emits every new result.
// For a new key, add receives A's zero value. It may change its argument in
// place. A null result deletes the key.
//
// Records with a null key or value are dropped. A result's time is the largest
// among the records in it. If a step has changed the key, the stream is first
// repartitioned through a topic named after the store.
func Aggregate[K, V, A any](s Stream[K, V], store Store[K, A], add func(key K, value V, sum A) (A, error)) Table[K, A] {
	return fold("Aggregate", s, store, func(key K, value V, sum A, _ bool) (A, error) { return add(key, value, sum) })
}

// Count counts each key's records, by the rules of [Aggregate].
func Count[K, V any](s Stream[K, V], store Store[K, int64]) Table[K, int64] {
	return fold("Count", s, store, func(_ K, _ V, n int64, _ bool) (int64, error) { return n + 1, nil })
}

// Reduce combines each key's values, by the rules of [Aggregate]. A key's first
// value is its first result.
func Reduce[K, V any](s Stream[K, V], store Store[K, V], combine func(key K, value, sum V) (V, error)) Table[K, V] {
	s.values = either(s.values, store.values)
	return fold("Reduce", s, store, func(key K, value, sum V, found bool) (V, error) {
		if !found {
			return value, nil
		}
		return combine(key, value, sum)
	})
}

func fold[K, V, A any](op string, s Stream[K, V], store Store[K, A], add func(key K, value V, sum A, found bool) (A, error)) Table[K, A] {
	n := newNode(op, store.Name())
	n.Owns, n.Copartition, n.ChangesValue = []*state.Spec{store.check(s.graph, n)}, true, true
	s = s.byKey(n, store.Name(), store.keys)
	nullKey, nullValue := nullTest[K](), nullTest[V]()
	p := step(n, s.port, func(t *task.Task, emit Emit[K, change[A]]) Emit[K, V] {
		sums := state.NewTyped(t.Store(store.Name()), store.values)
		return func(r Record[K, V]) error {
			if nullKey(r.Key) || nullValue(r.Value) {
				t.Drop()
				return nil
			}
			key, err := store.encodeKey(r.Key)
			if err != nil {
				return err
			}
			sum, at, found, err := sums.Get(key)
			if err != nil {
				return err
			}
			if sum, err = add(r.Key, r.Value, sum, found); err != nil {
				return err
			}
			at = max(at, r.Time.UnixMilli())
			stored, err := sums.Put(key, sum, at)
			if err != nil {
				return err
			}
			r.Time = time.UnixMilli(at)
			return emit(with(r, r.Key, change[A]{new: Opt[A]{Value: sum, Valid: stored}}))
		}
	})
	return Table[K, A]{port: p, keys: store.keys, values: store.values}
}
