package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A GlobalTable is a table of which every instance has all rows, so a stream
// can look it up by any key without repartitioning. It is loaded before any
// task starts, and then follows its topic with no regard to the records' times.
type GlobalTable[K, V any] struct {
	graph *graph.Graph
	store Store[K, V]
}

// FromGlobal returns the global table that a topic's records make, by the rules
// of [FromTable]. The topic is the store's changelog, so it should be compacted.
// [Config.OnError] rules on a record that does not decode, which is never
// dead-lettered, since every instance would send it.
func FromGlobal[K, V any](b *Builder, topic Topic[K, V], store Store[K, V]) GlobalTable[K, V] {
	n := topic.node(&b.graph, "FromGlobal")
	n.Owns, n.Load = []*state.Spec{store.check(&b.graph, n)}, rowDecoder(topic, store)
	b.graph.Globals = append(b.graph.Globals, n)
	return GlobalTable[K, V]{&b.graph, store}
}

// Get returns the value of key, and whether there is one, for a [Processor].
func (g GlobalTable[K, V]) Get(t *Task, key K) (V, bool, error) {
	found, err := g.open(t.task)(key, 0)
	return found.Value, found.Valid, err
}

func (g GlobalTable[K, V]) open(t *task.Task) lookup[K, V] {
	shard := t.Env.DB.GlobalShard(g.store.spec)
	return func(key K, _ int64) (found row[V], err error) {
		k, err := g.store.encodeKey(key)
		if err != nil {
			return found, err
		}
		w, err := shard.Get(k)
		if err != nil || w.Value == nil {
			return found, err
		}
		found.Value, err = g.store.decodeValue(w.Value)
		found.Valid = err == nil
		return found, err
	}
}

// JoinGlobal joins each record with the row that keyOf names, if there is one.
// Records with a null value, or for which keyOf returns null, are dropped.
func JoinGlobal[K, V, GK, R, V2 any](s Stream[K, V], g GlobalTable[GK, R], keyOf func(K, V) (Opt[GK], error), join func(K, V, R) (V2, error)) Stream[K, V2] {
	return joinGlobal("JoinGlobal", innerJoin, s, g, keyOf, func(key K, value V, row Opt[R]) (V2, error) { return join(key, value, row.Value) })
}

// LeftJoinGlobal is [JoinGlobal] that also has a result for a record with no
// row, or for which keyOf returns null.
func LeftJoinGlobal[K, V, GK, R, V2 any](s Stream[K, V], g GlobalTable[GK, R], keyOf func(K, V) (Opt[GK], error), join func(K, V, Opt[R]) (V2, error)) Stream[K, V2] {
	return joinGlobal("LeftJoinGlobal", leftJoin, s, g, keyOf, join)
}

func joinGlobal[K, V, GK, R, V2 any](op string, kind joinKind, s Stream[K, V], g GlobalTable[GK, R], keyOf func(K, V) (Opt[GK], error), join func(K, V, Opt[R]) (V2, error)) Stream[K, V2] {
	n := newNode(op, g.store.Name())
	if g.graph != s.graph {
		s.graph.Fail(n, "its inputs come from different builders")
	}
	p := step(n, s.port, func(t *task.Task, emit Emit[K, V2]) Emit[K, V] {
		return lookUpAndJoin(t, kind, emit, join, keyOf, g.open(t))
	})
	if kind == leftJoin {
		keepNullKeys(n)
	}
	return derive[K, V2](s, p)
}
