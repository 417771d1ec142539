package streams

import (
	"cmp"
	"slices"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
)

// JoinTables has a row for each key that both tables have. A change to either
// updates it, at the later of the two rows' times; in a [VersionedStore], only a
// change to the latest version. A null result deletes the row.
//
// The results are not stored: join is also called for old values and for
// lookups, so it must always give two rows the same result.
func JoinTables[K, L, R, V any](left Table[K, L], right Table[K, R], join func(K, L, R) (V, error)) Table[K, V] {
	return joinTables("JoinTables", innerJoin, left, right, func(key K, l Opt[L], r Opt[R]) (V, error) { return join(key, l.Value, r.Value) })
}

// LeftJoinTables is [JoinTables] with a row for each key of the left table.
func LeftJoinTables[K, L, R, V any](left Table[K, L], right Table[K, R], join func(K, L, Opt[R]) (V, error)) Table[K, V] {
	return joinTables("LeftJoinTables", leftJoin, left, right, func(key K, l Opt[L], r Opt[R]) (V, error) { return join(key, l.Value, r) })
}

// OuterJoinTables is [JoinTables] with a row for each key of either table.
func OuterJoinTables[K, L, R, V any](left Table[K, L], right Table[K, R], join func(K, Opt[L], Opt[R]) (V, error)) Table[K, V] {
	return joinTables("OuterJoinTables", outerJoin, left, right, join)
}

func joinTables[K, L, R, V any](op string, kind joinKind, left Table[K, L], right Table[K, R], join func(K, Opt[L], Opt[R]) (V, error)) Table[K, V] {
	present := presence[V]()
	result := func(key K, l Opt[L], r Opt[R]) (Opt[V], error) {
		joined := l.Valid && r.Valid || l.Valid && kind != innerJoin || r.Valid && kind == outerJoin
		if !joined {
			return Opt[V]{}, nil
		}
		value, err := join(key, l, r)
		return present(value), err
	}
	n := newNode(op, "")
	n.Copartition, n.Derived = true, true
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		checkPlace := placementCheck(w, left.keys.Partitioner(), false)
		// Each table checks its own keys, so only their partitioners can disagree.
		checkRight := func(key K) {
			if encoded, err := left.keys.Encode(key); err == nil {
				checkPlace(encoded)
			}
		}
		if left.keys.Partitioner() == nil && right.keys.Partitioner() == nil {
			checkRight = func(K) {}
		}
		return []graph.Handler{
			joinTablesInput(w, kind != innerJoin, right.open(w.Task), func(K) {}, result),
			joinTablesInput(w, kind == outerJoin, left.open(w.Task), checkRight,
				func(key K, r Opt[R], l Opt[L]) (Opt[V], error) { return result(key, l, r) }),
		}, nil
	}
	joined := Table[K, V]{port: attach(n, left.port, right.port), keys: left.keys, values: either(carry[V](left.values), carry[V](right.values))}
	if kind != innerJoin {
		sendOld(left.node)
	}
	if kind == outerJoin {
		sendOld(right.node)
	}
	if joined.unsureOld = cmp.Or(left.unsureOld, right.unsureOld); shareAStore(left.node, right.node) {
		joined.unsureOld = n
	}
	joined.open = func(t *task.Task) lookup[K, V] {
		getLeft, getRight := left.open(t), right.open(t)
		return func(key K, _ int64) (found row[V], err error) {
			l, errLeft := getLeft.latest(key)
			r, errRight := getRight.latest(key)
			if err = cmp.Or(errLeft, errRight); err == nil {
				found.Opt, err = result(key, l.Opt, r.Opt)
			}
			found.time = max(l.timeIfAny(), r.timeIfAny())
			return found, err
		}
	}
	return joined
}

func (r row[V]) timeIfAny() int64 {
	if !r.Valid {
		return 0
	}
	return r.time
}

// shareAStore reports whether one write to a store can change both tables. The
// side that hears of it first then finds the other's row changed already.
func shareAStore(left, right *graph.Node) bool {
	others := right.Upstream(false)
	return slices.ContainsFunc(left.Upstream(false), func(n *graph.Node) bool { return len(n.Owns) > 0 && slices.Contains(others, n) })
}

// joinTablesInput returns the handler of one side. If outer is set, its rows have
// results without a partner.
func joinTablesInput[K, Own, Other, V any](w *graph.Wiring, outer bool, getOther lookup[K, Other], checkPlace func(K), result func(K, Opt[Own], Opt[Other]) (Opt[V], error)) graph.Handler {
	emit := output[K, change[V]](w, 0)
	return input(w, func(r Record[K, change[Own]]) error {
		own := r.Value
		if own.stale {
			w.Task.Drop()
			return nil
		}
		checkPlace(r.Key)
		other, err := getOther.latest(r.Key)
		if err != nil || !other.Valid && (!outer || !own.new.Valid && !own.old.Valid) {
			return err
		}
		var c change[V]
		if c.new, err = result(r.Key, own.new, other.Opt); err == nil && w.Node.SendsOld {
			// Read again, or the two results could share what join took from it.
			if other, err = getOther.latest(r.Key); err == nil {
				c.old, err = result(r.Key, own.old, other.Opt)
			}
		}
		if err != nil {
			return err
		}
		return emit(with(r, r.Key, c).at(max(r.Time.UnixMilli(), other.timeIfAny())))
	})
}
