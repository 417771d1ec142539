package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
)

// A WindowedTable is the result of a windowed aggregation. As a Table it has
// every update of every window. A window's expiry is not a change.
type WindowedTable[K, A any] struct {
	Table[Windowed[K], A]
}

// Final returns each window's result once, when the window closes. Only a later
// record closes it, unless the windows [Windows.CloseWhenIdle]. Results have no
// headers.
func (t WindowedTable[K, A]) Final() Stream[Windowed[K], A] {
	return Stream[Windowed[K], A]{port: port{t.graph, t.node, finalOutput}, keys: t.keys, values: t.values}
}

// AggregateWindows is [Aggregate] for each of the store's tumbling, hopping or
// sliding windows that a record falls in, if it is still open. As in Java, only
// sliding windows drop null values.
func AggregateWindows[K, V, A any](s Stream[K, V], store WindowStore[K, A], add func(key K, value V, sum A) (A, error)) WindowedTable[K, A] {
	return foldWindows("AggregateWindows", store, nil, group(s, adding(add)))
}

// AggregateSessions is [AggregateWindows] for a store of [Sessions]. A record
// that extends or connects sessions deletes them, and makes one that holds them
// all. Merge combines the results of two, and may change either in place. A
// result's time is its session's end.
func AggregateSessions[K, V, A any](s Stream[K, V], store WindowStore[K, A], add func(key K, value V, sum A) (A, error), merge func(key K, earlier, later A) (A, error)) WindowedTable[K, A] {
	return foldSessions("AggregateSessions", store, merge, group(s, adding(add)))
}

// CountWindows counts each key's records in windows of any kind.
func CountWindows[K, V any](s Stream[K, V], store WindowStore[K, int64]) WindowedTable[K, int64] {
	merge := func(_ K, earlier, later int64) (int64, error) { return earlier + later, nil }
	return foldWindows("CountWindows", store, merge, group(s, counting[K, V]))
}

// ReduceWindows is [Reduce] in windows of any kind. Combine also merges
// sessions.
func ReduceWindows[K, V any](s Stream[K, V], store WindowStore[K, V], combine func(key K, value, sum V) (V, error)) WindowedTable[K, V] {
	s.values = either(s.values, store.store.values)
	merge := func(key K, earlier, later V) (V, error) { return combine(key, later, earlier) }
	return foldWindows("ReduceWindows", store, merge, group(s, reducing(combine)))
}

// CogroupWindows is [AggregateWindows] for several streams. A record of any of
// them can close a window.
func CogroupWindows[K, A any](store WindowStore[K, A], first Grouped[K, A], others ...Grouped[K, A]) WindowedTable[K, A] {
	return foldWindows("CogroupWindows", store, nil, first, others...)
}

// CogroupSessions is [AggregateSessions] for several streams.
func CogroupSessions[K, A any](store WindowStore[K, A], merge func(key K, earlier, later A) (A, error), first Grouped[K, A], others ...Grouped[K, A]) WindowedTable[K, A] {
	return foldSessions("CogroupSessions", store, merge, first, others...)
}

func foldSessions[K, A any](op string, store WindowStore[K, A], merge func(K, A, A) (A, error), first Grouped[K, A], others ...Grouped[K, A]) WindowedTable[K, A] {
	t := foldWindows(op, store, merge, first, others...)
	if store.windows.kind != session {
		t.graph.Fail(t.node, "the store's windows are not Sessions; use AggregateWindows or CogroupWindows")
	}
	return t
}

func foldWindows[K, A any](op string, store WindowStore[K, A], merge func(K, A, A) (A, error), first Grouped[K, A], others ...Grouped[K, A]) WindowedTable[K, A] {
	windows, inputs := store.windows, append([]Grouped[K, A]{first}, others...)
	n := storeNode(op, first.source.graph, store)
	if windows.kind == session && merge == nil {
		first.source.graph.Fail(n, "sessions need a function to merge them; use AggregateSessions or CogroupSessions")
	}
	for _, in := range inputs {
		n.LateInputs = append(n.LateInputs, in.source.edge())
	}
	p := gather(n, store.store, inputs, windows.kind == sliding, func(w *graph.Wiring) folder[K, A] {
		return newWindower(w, store, merge).fold
	})
	open := func(t *task.Task) lookup[Windowed[K], A] {
		rows := store.rows(t)
		return func(key Windowed[K], _ int64) (row[A], error) {
			k, err := store.store.encodeKey(key.Key)
			if err != nil {
				return row[A]{}, err
			}
			return plainRows[A]{rows.values}.Get(rows.line.Key(windows.slot(k, key.window())), 0)
		}
	}
	return WindowedTable[K, A]{Table[Windowed[K], A]{port: p, keys: WindowedSerde(store.store.keys, windows), values: store.store.values, open: open}}
}

// A windower is a windowed aggregation in one task.
type windower[K, A any] struct {
	*windowRows[A]
	store   Store[K, A]
	merge   func(K, A, A) (A, error)
	withOld bool
	emit    Emit[Windowed[K], change[A]]

	finals    *timeline.Sweep // nil if no step takes them
	emitFinal Emit[Windowed[K], A]
}

func newWindower[K, A any](w *graph.Wiring, store WindowStore[K, A], merge func(K, A, A) (A, error)) *windower[K, A] {
	a := &windower[K, A]{
		windowRows: store.rows(w.Task), store: store.store, merge: merge, withOld: w.Node.SendsOld,
		emit: output[Windowed[K], change[A]](w, 0), emitFinal: output[Windowed[K], A](w, finalOutput),
	}
	if len(w.Outputs[finalOutput]) > 0 {
		a.finals = a.line.MarkedSweep()
	}
	if a.idle > 0 {
		a.clock.RunWhenIdle(a.idle, a.size+a.grace+1, a.close)
	}
	return a
}

func (a *windower[K, A]) fold(r Record[K, adder[A]], key []byte) (late bool, err error) {
	if _, err := a.clock.Observe(r.Time.UnixMilli()); err != nil {
		return false, err
	}
	var added bool
	switch a.kind {
	case hopping:
		added, err = a.addHopping(r, key)
	case sliding:
		added, err = a.addSliding(r, key)
	case session:
		added, err = a.addSession(r, key)
	}
	if err != nil {
		return false, err
	}
	return !added, a.close()
}

func (a *windower[K, A]) addHopping(r Record[K, adder[A]], key []byte) (added bool, err error) {
	at := r.Time.UnixMilli()
	first := max(at-a.size, a.closed(a.clock.Now()), -1) + 1
	for start := (first + a.advance - 1) / a.advance * a.advance; start <= at && err == nil; start += a.advance {
		added, err = true, a.add(r, key, window{start, start + a.size}, r.Value, at)
	}
	return added, err
}

// add applies add to a window and emits the change.
func (a *windower[K, A]) add(r Record[K, adder[A]], key []byte, win window, add adder[A], at int64) error {
	c, at, err := a.update(key, win, add, at, a.withOld)
	if err != nil {
		return err
	}
	return a.emit(with(r, windowed(r.Key, win), c).at(at))
}

// close emits the windows that have closed, and deletes those that have expired.
func (a *windower[K, A]) close() error {
	if a.finals != nil {
		if err := a.finals.Until(a.closed(a.clock.Now()), a.finish); err != nil {
			return err
		}
	}
	return a.expire()
}

func (a *windower[K, A]) finish(slot timeline.Slot) error {
	e, err := a.line.Get(slot)
	if err != nil {
		return err
	}
	return a.line.Release(e, func(e timeline.Entry) error {
		result, err := decodeWindow(a.store, a.window(slot), e)
		if err != nil {
			return err
		}
		return a.emitFinal(Record[Windowed[K], A]{Key: result.Key, Value: result.Value}.at(e.Stamp))
	})
}
