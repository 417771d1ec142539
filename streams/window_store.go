package streams

import (
	"cmp"
	"fmt"
	"iter"
	"time"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
	"github.com/semel-stream/semel/streams/serde"
)

// A WindowStore holds a value for each key and window, or session. It deletes
// a window some time after it closes.
type WindowStore[K, V any] struct {
	store   Store[K, V]
	windows Windows
	keep    time.Duration
}

// NewWindowStore declares a store of the given windows. Its name identifies its
// data, so use a new one if their kind or size changes. It keeps a closed window
// for one more size, or gap, unless [WindowStore.KeepClosed] says otherwise.
func NewWindowStore[K, V any](name string, keys serde.Serde[K], values serde.Serde[V], windows Windows) WindowStore[K, V] {
	return WindowStore[K, V]{Store[K, V]{windows.layout().Spec(name), keys, values}, windows, time.Duration(windows.size) * time.Millisecond}
}

// KeepClosed returns a store like s that keeps each window, for queries and
// joins, until the step has seen a time that is keep past its closing. Sliding
// windows are kept for at least twice their size.
func (s WindowStore[K, V]) KeepClosed(keep time.Duration) WindowStore[K, V] {
	s.store.spec, s.keep = s.windows.layout().Spec(s.Name()), keep
	return s
}

// Name returns the store's name.
func (s WindowStore[K, V]) Name() string { return s.store.Name() }

func (s WindowStore[K, V]) check(g *graph.Graph, n *graph.Node) *state.Spec {
	spec := s.store.check(g, n)
	if s.windows.kind == 0 {
		g.Fail(n, "store %q has no windows; give it Tumbling, Hopping, Sliding or Sessions", s.Name())
	}
	if err := cmp.Or(s.windows.err, checkDuration("time to keep", s.keep, 0)); err != nil {
		g.Fail(n, "in store %q, the windows' %v", s.Name(), err)
	}
	return spec
}

// windowRows is one task's part of a WindowStore.
type windowRows[V any] struct {
	Windows
	line   *timeline.Line
	values state.Typed[V]
	clock  *timeline.Clock
	expiry *timeline.Sweep
	keepMs int64
}

func (s WindowStore[K, V]) rows(t *task.Task) *windowRows[V] {
	line, keepMs := s.windows.layout().Open(t, s.Name()), s.keep.Milliseconds()
	if s.windows.kind == sliding {
		keepMs = max(keepMs, 2*s.windows.size) // new windows start from closed ones
	}
	return &windowRows[V]{s.windows, line, state.NewTyped(line.Store, s.store.values), line.Clock(), line.Sweep(), keepMs}
}

func (w *windowRows[V]) isOpen(win window) bool {
	return w.slot(nil, win).Time > w.closed(w.clock.Now())
}

func (w *windowRows[V]) expire() error {
	return w.expiry.Expire(w.closed(w.clock.Now())-w.keepMs, w.clock.Now())
}

// update applies add to what a window holds, and returns the change and its
// time.
func (w *windowRows[V]) update(key []byte, win window, add adder[V], at int64, withOld bool) (change[V], int64, error) {
	slot := w.slot(key, win)
	c, at, found, err := addTo(w.values, w.line.Key(slot), add, at, withOld)
	switch {
	case err != nil:
	case !c.new.Valid:
		w.line.Delete(slot, at)
	case !found:
		w.line.Index(slot, at)
	}
	return c, at, err
}

// A WindowView reads a [WindowStore].
type WindowView[K, V any] struct {
	store WindowStore[K, V]
	// scan reads entries of the given key or, if that is nil, of any.
	scan func(key []byte, span state.Span) iter.Seq2[state.Write, error]
}

// Query returns a view of the store's committed state in app, for any
// goroutine. Its errors include [ErrNotReady] and [*NotOwnerError].
func (s WindowStore[K, V]) Query(app *App) WindowView[K, V] {
	all := newReader(app, s.Name())
	return WindowView[K, V]{s, func(key []byte, span state.Span) iter.Seq2[state.Write, error] {
		if key == nil {
			return all.scan(span)
		}
		_, spread, err := all.source.Partitions(s.Name())
		if err != nil {
			return failedScan[state.Write](err)
		}
		one := all
		one.only = new(task.Place(s.store.keys.Partitioner(), key, spread))
		return one.scan(span)
	}}
}

func failedScan[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) { yield(*new(T), err) }
}

// Range yields a key's windows that hold any instant from from up to, but not
// including, to, earliest first. An error ends the sequence.
func (v WindowView[K, V]) Range(key K, from, to time.Time) iter.Seq2[KeyValue[Windowed[K], V], error] {
	k, err := v.store.store.encodeKey(key)
	if err != nil {
		return failedScan[KeyValue[Windowed[K], V]](err)
	}
	span := timeline.Span(k, from.UnixMilli()-v.store.windows.size, to.UnixMilli())
	if v.store.windows.kind == session {
		span = timeline.Span(k, from.UnixMilli(), timeline.Forever)
	}
	return v.overlapping(v.scan(k, span), from, to)
}

// All is like Range for each key in turn. A query yields the keys that this
// instance holds.
func (v WindowView[K, V]) All(from, to time.Time) iter.Seq2[KeyValue[Windowed[K], V], error] {
	return v.overlapping(v.scan(nil, timeline.Entries()), from, to)
}

func (v WindowView[K, V]) overlapping(writes iter.Seq2[state.Write, error], from, to time.Time) iter.Seq2[KeyValue[Windowed[K], V], error] {
	store, windows := v.store.store, v.store.windows
	first, end := from.UnixMilli(), to.UnixMilli()
	return func(yield func(KeyValue[Windowed[K], V], error) bool) {
		for e, err := range windows.layout().Decode(writes) {
			var kv KeyValue[Windowed[K], V]
			if err == nil {
				win := windows.window(e.Slot)
				if first >= end || win.start >= end || win.end < first || win.end == first && windows.kind == hopping {
					continue
				}
				kv, err = decodeWindow(store, win, e)
			}
			if !yield(kv, err) || err != nil {
				return
			}
		}
	}
}

func decodeWindow[K, V any](store Store[K, V], win window, e timeline.Entry) (kv KeyValue[Windowed[K], V], err error) {
	key, err := store.keys.Decode(e.Key)
	if err != nil {
		return kv, fmt.Errorf("decoding a key of store %q: %w", store.Name(), err)
	}
	kv.Key = windowed(key, win)
	kv.Value, err = store.decodeValue(e.Value)
	return kv, err
}

// A WindowKV is one task's part of a [WindowStore], by the rules of [KV]. Its
// time is the largest among the records and timers that have called Put.
type WindowKV[K, V any] struct {
	WindowView[K, V]
	task *task.Task
	rows *windowRows[V]
}

// In returns a task's part of the store, for a [Processor] that was given it.
func (s WindowStore[K, V]) In(t *Task) *WindowKV[K, V] {
	raw := t.open(s.Name())
	scan := func(_ []byte, span state.Span) iter.Seq2[state.Write, error] { return raw.Scan(span) }
	return &WindowKV[K, V]{WindowView[K, V]{s, scan}, t.task, s.rows(t.task)}
}

func (kv *WindowKV[K, V]) slot(key Windowed[K]) (timeline.Slot, error) {
	k, err := kv.store.store.encodeKey(key.Key)
	slot := kv.rows.slot(k, key.window())
	return slot, cmp.Or(err, timeline.CheckTime(slot.Time), timeline.CheckTime(slot.Extra))
}

// Put sets the value of a window, which may start at any time. Only a session
// needs its End. A null value deletes the window.
func (kv *WindowKV[K, V]) Put(key Windowed[K], value V) error {
	slot, err := kv.slot(key)
	if err == nil {
		_, err = kv.rows.clock.Observe(kv.task.Time())
	}
	if err == nil {
		set := func(Opt[V]) (Opt[V], error) { return serde.Some(value), nil }
		_, _, err = kv.rows.update(slot.Key, key.window(), set, kv.task.Time(), false)
	}
	if err != nil {
		return err
	}
	return kv.rows.expire()
}

// Delete removes a window, if it is there.
func (kv *WindowKV[K, V]) Delete(key Windowed[K]) error {
	slot, err := kv.slot(key)
	if err == nil {
		kv.rows.line.Delete(slot, kv.task.Time())
	}
	return err
}
