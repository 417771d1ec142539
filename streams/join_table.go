package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
)

// JoinTable joins each record with its key's row, if the table has one: the
// current row or, in a [VersionedStore], the one at the record's time. Changes
// to the table emit nothing. Records with a null key or value are dropped.
//
// If a step has changed the key, the stream is first repartitioned through a
// topic of that name.
func JoinTable[K, V, R, V2 any](s Stream[K, V], t Table[K, R], name string, join func(K, V, R) (V2, error)) Stream[K, V2] {
	return joinTable("JoinTable", innerJoin, s, t, name, func(key K, value V, row Opt[R]) (V2, error) { return join(key, value, row.Value) })
}

// LeftJoinTable is [JoinTable] that also has a result for a record with no row,
// or with a null key.
func LeftJoinTable[K, V, R, V2 any](s Stream[K, V], t Table[K, R], name string, join func(K, V, Opt[R]) (V2, error)) Stream[K, V2] {
	return joinTable("LeftJoinTable", leftJoin, s, t, name, join)
}

func joinTable[K, V, R, V2 any](op string, kind joinKind, s Stream[K, V], t Table[K, R], name string, join func(K, V, Opt[R]) (V2, error)) Stream[K, V2] {
	n := newNode(op, name)
	s = s.byKey(n, name, t.keys)
	s.keys = either(s.keys, t.keys)
	present := presence[K]()
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		get, checkPlace := t.open(w.Task), placementCheck(w, t.keys.Partitioner(), s.assumed)
		enrich := lookUpAndJoin(w.Task, kind, output[K, V2](w, 0), join,
			func(key K, _ V) (Opt[K], error) { return present(key), nil },
			func(key K, asOf int64) (row[R], error) {
				if encoded, err := t.keys.Encode(key); err == nil { // get reports the error
					checkPlace(encoded)
				}
				return get(key, asOf)
			})
		return []graph.Handler{input(w, enrich), ignore[K, change[R]]()}, nil
	}
	p := attach(n, s.port, t.port)
	if kind == leftJoin {
		keepNullKeys(n)
	}
	return derive[K, V2](s, p)
}

// ignore is the handler of a table that a step only looks up. Being an input
// puts it in the same task, with as many partitions.
func ignore[K, V any]() graph.Handler {
	return Emit[K, V](func(Record[K, V]) error { return nil })
}

func lookUpAndJoin[K, V, TK, R, V2 any](t *task.Task, kind joinKind, emit Emit[K, V2], join func(K, V, Opt[R]) (V2, error), keyOf func(K, V) (Opt[TK], error), get lookup[TK, R]) Emit[K, V] {
	nullValue := nullTest[V]()
	return func(r Record[K, V]) error {
		if nullValue(r.Value) {
			t.Drop()
			return nil
		}
		var found row[R]
		key, err := keyOf(r.Key, r.Value)
		if err == nil && key.Valid {
			found, err = get(key.Value, r.Time.UnixMilli())
		}
		if err != nil || kind == innerJoin && !found.Valid {
			if err == nil && !key.Valid {
				t.Drop()
			}
			return err
		}
		value, err := join(r.Key, r.Value, found.Opt)
		if err != nil {
			return err
		}
		return emit(with(r, r.Key, value))
	}
}
