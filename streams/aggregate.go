package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
)

// Aggregate folds each key's values into store, and emits every new result.
// For a new key, add receives A's zero value. It may change its argument in
// place. A null result deletes the key.
//
// Records with a null key or value are dropped. A result's time is the largest
// among the records in it. If a step has changed the key, the stream is first
// repartitioned through a topic named after the store.
func Aggregate[K, V, A any](s Stream[K, V], store Store[K, A], add func(key K, value V, sum A) (A, error)) Table[K, A] {
	return fold("Aggregate", store, group(s, adding(add)))
}

// Count counts each key's records, by the rules of [Aggregate].
func Count[K, V any](s Stream[K, V], store Store[K, int64]) Table[K, int64] {
	return fold("Count", store, group(s, counting[K, V]))
}

// Reduce combines each key's values, by the rules of [Aggregate]. A key's first
// value is its first result.
func Reduce[K, V any](s Stream[K, V], store Store[K, V], combine func(key K, value, sum V) (V, error)) Table[K, V] {
	s.values = either(s.values, store.values)
	return fold("Reduce", store, group(s, reducing(combine)))
}

// Cogroup folds several streams into one result for each key, by the rules of
// [Aggregate]. It takes one store, where joining their aggregates takes several.
func Cogroup[K, A any](store Store[K, A], first Grouped[K, A], others ...Grouped[K, A]) Table[K, A] {
	return fold("Cogroup", store, first, others...)
}

func fold[K, A any](op string, store Store[K, A], first Grouped[K, A], others ...Grouped[K, A]) Table[K, A] {
	n := storeNode(op, first.source.graph, store)
	p := gather(n, store, append([]Grouped[K, A]{first}, others...), true, func(w *graph.Wiring) folder[K, A] {
		update := updateSums(w, store)
		return func(r Record[K, adder[A]], key []byte) (bool, error) { return false, update(r, key) }
	})
	return storedTable(p, store)
}

// updateSums returns a function that applies a record's adder to its key's
// result, and emits the change.
func updateSums[K, A any](w *graph.Wiring, store Store[K, A]) func(r Record[K, adder[A]], key []byte) error {
	sums, emit := state.NewTyped(w.Task.Store(store.Name()), store.values), output[K, change[A]](w, 0)
	return func(r Record[K, adder[A]], key []byte) error {
		c, at, _, err := addTo(sums, key, r.Value, r.Time.UnixMilli(), w.Node.SendsOld)
		if err != nil {
			return err
		}
		return emit(with(r, r.Key, c).at(at))
	}
}

// addTo applies add to what key holds. It returns the change, its time, and
// whether the key held anything before.
func addTo[A any](sums state.Typed[A], key []byte, add adder[A], at int64, withOld bool) (c change[A], _ int64, found bool, err error) {
	sum, since, found, err := sums.Get(key)
	if err == nil && withOld {
		c.old.Value, _, c.old.Valid, err = sums.Get(key) // a copy that add cannot change
	}
	if err != nil {
		return c, 0, false, err
	}
	if c.new, err = add(Opt[A]{Value: sum, Valid: found}); err != nil {
		return c, 0, false, err
	}
	if at = max(at, since); c.new.Valid {
		c.new.Valid, err = sums.Put(key, c.new.Value, at)
	}
	return c, at, found, err
}
