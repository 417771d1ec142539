package streams

import (
	"cmp"
	"fmt"
	"time"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/timeline"
	"github.com/semel-stream/semel/streams/serde"
)

// A JoinWindow says which records of two streams belong together: those with
// the same key whose right one is at most Before earlier, and at most After
// later, than the left one.
type JoinWindow struct {
	// Name begins the names of the join's stores and topics. It is required.
	Name          string
	Before, After time.Duration
	// Grace is how much longer a record waits for a partner that comes out of
	// order.
	Grace time.Duration
	// CloseWhenIdle, if set, ends the wait of records without a partner when
	// there is no input, as [Windows.CloseWhenIdle] does.
	CloseWhenIdle time.Duration
}

// Join emits a result for each pair of records in the window, at the later of
// their times, with the headers of the one that came second. Records with a
// null key or value are dropped. A stream whose key has changed is first
// repartitioned.
func Join[K, L, R, V any](left Stream[K, L], right Stream[K, R], window JoinWindow, join func(K, L, R) (V, error)) Stream[K, V] {
	return joinStreams("Join", innerJoin, left, right, window, func(key K, l Opt[L], r Opt[R]) (V, error) { return join(key, l.Value, r.Value) })
}

// LeftJoin is [Join] that also has a result for each left record that finds no
// partner. That result has the record's own time. It comes after the join has
// seen a time past the record's window and grace, and as in Java up to as long
// again after. It comes at once for a null key, or if the window is over when
// the record arrives.
func LeftJoin[K, L, R, V any](left Stream[K, L], right Stream[K, R], window JoinWindow, join func(K, L, Opt[R]) (V, error)) Stream[K, V] {
	return joinStreams("LeftJoin", leftJoin, left, right, window, func(key K, l Opt[L], r Opt[R]) (V, error) { return join(key, l.Value, r) })
}

// OuterJoin is [LeftJoin] for the records of both sides.
func OuterJoin[K, L, R, V any](left Stream[K, L], right Stream[K, R], window JoinWindow, join func(K, Opt[L], Opt[R]) (V, error)) Stream[K, V] {
	return joinStreams("OuterJoin", outerJoin, left, right, window, join)
}

type joinKind int

const (
	innerJoin joinKind = iota
	leftJoin
	outerJoin
)

func joinStreams[K, L, R, V any](op string, kind joinKind, left Stream[K, L], right Stream[K, R], window JoinWindow, join func(K, Opt[L], Opt[R]) (V, error)) Stream[K, V] {
	n := newNode(op, window.Name)
	if err := graph.CheckName(window.Name); err != nil {
		left.graph.Fail(n, "JoinWindow.Name %v", err)
	}
	if err := cmp.Or(checkDuration("Before", window.Before, 0), checkDuration("After", window.After, 0),
		checkDuration("Grace", window.Grace, 0), checkDuration("CloseWhenIdle", window.CloseWhenIdle, 0)); err != nil {
		left.graph.Fail(n, "the window's %v", err)
	}
	n.LateInputs, n.SelfJoin = []graph.Edge{left.edge(), right.edge()}, left.port == right.port
	// A side that stays where it is decides the partitions.
	keys := either(left.keys, right.keys)
	if left.rekeyed && !right.rekeyed {
		keys = either(right.keys, left.keys)
	}
	left.keys, right.keys = keys, keys
	if left = left.byKey(n, window.Name+"-left", keys); n.SelfJoin {
		right.port, right.values = left.port, carry[R](left.values)
	} else {
		right = right.byKey(n, window.Name+"-right", keys)
	}
	left.needSerdes(n)
	right.needSerdes(n)
	n.Owns = append(n.Owns, timeline.Sequenced.PoolSpec(window.Name+"-left"), timeline.Sequenced.PoolSpec(window.Name+"-right"))
	for _, suffix := range []string{"-left-unmatched", "-right-unmatched"}[:kind] {
		n.Owns = append(n.Owns, timeline.Sequenced.Spec(window.Name+suffix))
	}

	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		j := newStreamJoin(w, window)
		emit := output[K, V](w, 0)
		result := func(r Record[K, struct{}], l Opt[L], right Opt[R]) error {
			value, err := join(r.Key, l, right)
			if err != nil {
				return err
			}
			return emit(with(r, r.Key, value))
		}
		return []graph.Handler{
			joinInput(w, j, 0, left, right.values, result),
			joinInput(w, j, 1, right, left.values, func(r Record[K, struct{}], own Opt[R], other Opt[L]) error { return result(r, other, own) }),
		}, nil
	}
	p := attach(n, left.port, right.port)
	if kind != innerJoin {
		keepNullKeys(n)
	}
	return Stream[K, V]{port: p, keys: keys, values: either(carry[V](left.values), carry[V](right.values)), assumed: left.assumed || right.assumed}
}

// joinInput returns the handler of one side of a join.
func joinInput[K, Own, Other any](w *graph.Wiring, j *streamJoin, side int, s Stream[K, Own], others serde.Serde[Other], result func(Record[K, struct{}], Opt[Own], Opt[Other]) error) graph.Handler {
	own, other := &j.sides[side], &j.sides[1-side]
	nullKey, nullValue := nullTest[K](), nullTest[Own]()
	checkPlace, dropLate := placementCheck(w, s.keys.Partitioner(), s.assumed), lateOutput[K, Own](w, side)
	alone := func(r Record[K, Own]) error {
		return result(with(r, r.Key, struct{}{}), serde.Some(r.Value), Opt[Other]{})
	}
	own.emitAlone = releaser(own.unmatched, s.keys, s.values, alone)
	return input(w, func(r Record[K, Own]) error {
		at := r.Time.UnixMilli()
		now, err := j.clock.Observe(at)
		switch {
		case err != nil:
			return err
		case nullValue(r.Value) || nullKey(r.Key) && own.unmatched == nil:
			w.Task.Drop()
			return nil
		case nullKey(r.Key):
			return alone(r)
		}
		// Encoded first, in case join changes it.
		key, value, err := encodeRecord(s.keys, s.values, r)
		if err != nil {
			return err
		}
		checkPlace(key)
		if at == now {
			if err := j.maybeRelease(own); err != nil {
				return err
			}
		}
		matched, err := j.match(own, other, key, at, func(e timeline.Entry) error {
			partner, err := others.Decode(e.Value)
			if err != nil {
				return fmt.Errorf("decoding a stored value: %w", err)
			}
			return result(with(r, r.Key, struct{}{}).at(max(at, e.Time)), serde.Some(r.Value), serde.Some(partner))
		})
		if err != nil {
			return err
		}
		slot := own.records.NextSlot(key, at)
		if !matched && own.unmatched != nil {
			if at+own.aheadMs >= now {
				j.wait(own, hold(slot, value, r.Headers))
			} else if err := alone(r); err != nil {
				return err
			}
		}
		if kept, err := j.keep(own, timeline.Entry{Slot: slot, Value: value, Stamp: at}); err != nil || kept {
			return err
		}
		return dropLate(r)
	})
}
