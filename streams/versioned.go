package streams

import (
	"fmt"
	"time"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
	"github.com/semel-stream/semel/streams/serde"
)

// A VersionedStore keeps each key's values by time. A stream that is joined
// with a table in one sees the row as it was at the record's time, and an
// update that arrives out of order does not replace a later one.
type VersionedStore[K, V any] struct {
	store   Store[K, V]
	history time.Duration
}

// NewVersionedStore declares a store that remembers history back from the
// latest time written to each task's part of it. Older writes are dropped, and
// of older times it knows only a key's latest value.
func NewVersionedStore[K, V any](name string, keys serde.Serde[K], values serde.Serde[V], history time.Duration) VersionedStore[K, V] {
	return VersionedStore[K, V]{Store[K, V]{timeline.Timed.Spec(name), keys, values}, history}
}

// Name returns the store's name.
func (s VersionedStore[K, V]) Name() string { return s.store.Name() }

func (s VersionedStore[K, V]) check(g *graph.Graph, n *graph.Node) *state.Spec {
	if s.history < 0 {
		g.Fail(n, "store %q has a negative history, %v", s.Name(), s.history)
	}
	return s.store.check(g, n)
}

//nolint:unused // the linter misses calls through a generic interface
func (s VersionedStore[K, V]) plain() Store[K, V] { return s.store }

func (s VersionedStore[K, V]) rows(t *task.Task) rows[V] {
	return versionedRows[K, V]{s, timeline.OpenVersions(t, s.Name(), s.history.Milliseconds())}
}

func (s VersionedStore[K, V]) read(h timeline.History, key []byte, at int64) (row[V], error) {
	e, err := h.At(key, at)
	if err != nil || e.Value == nil {
		return row[V]{}, err
	}
	value, err := s.store.decodeValue(e.Value)
	return row[V]{Opt[V]{Value: value, Valid: err == nil}, e.Time}, err
}

func (s Store[K, V]) decodeValue(data []byte) (V, error) {
	value, err := s.values.Decode(data)
	if err != nil {
		err = fmt.Errorf("decoding a value of store %q: %w", s.Name(), err)
	}
	return value, err
}

type versionedRows[K, V any] struct {
	store    VersionedStore[K, V]
	versions *timeline.Versions
}

func (v versionedRows[K, V]) Get(key []byte, asOf int64) (row[V], error) {
	return v.store.read(v.versions.History(), key, asOf)
}

func (v versionedRows[K, V]) Put(key []byte, value Opt[V], at int64) (kept, latest bool, err error) {
	var data []byte
	if value.Valid {
		if data, err = v.store.store.values.Encode(value.Value); err != nil {
			return false, false, fmt.Errorf("encoding a value for store %q: %w", v.store.Name(), err)
		}
	}
	return v.versions.Put(key, data, at)
}

// A VersionedView reads a [VersionedStore].
type VersionedView[K, V any] struct {
	store Store[K, V]
	get   func(key []byte, asOf int64) (row[V], error)
}

// Query returns a view of the store's committed state in app, for any
// goroutine. Its errors include [ErrNotReady] and [*NotOwnerError].
func (s VersionedStore[K, V]) Query(app *App) VersionedView[K, V] {
	reader := newReader(app, s.Name())
	return VersionedView[K, V]{s.store, func(key []byte, asOf int64) (r row[V], err error) {
		err = reader.read(key, s.store.keys.Partitioner(), func(shard *state.Shard) error {
			latest, err := shard.Latest()
			if err == nil {
				r, err = s.read(timeline.History{Scan: shard.Scan, Oldest: latest - s.history.Milliseconds()}, key, asOf)
			}
			return err
		})
		return r, err
	}}
}

// Get returns the latest value of key, with the time from which it is valid,
// and whether there is one.
func (v VersionedView[K, V]) Get(key K) (Record[K, V], bool, error) {
	return v.version(key, timeline.Forever)
}

// GetAt is like Get for the value that was valid at a time.
func (v VersionedView[K, V]) GetAt(key K, at time.Time) (Record[K, V], bool, error) {
	return v.version(key, at.UnixMilli())
}

func (v VersionedView[K, V]) version(key K, at int64) (Record[K, V], bool, error) {
	k, err := v.store.encodeKey(key)
	if err != nil {
		return Record[K, V]{}, false, err
	}
	r, err := v.get(k, at)
	if err != nil || !r.Valid {
		return Record[K, V]{}, false, err
	}
	return Record[K, V]{Key: key, Value: r.Value}.at(r.time), true, nil
}

// A VersionedKV is one task's part of a [VersionedStore], by the rules of [KV].
type VersionedKV[K, V any] struct {
	VersionedView[K, V]
	rows rows[V]
}

// In returns a task's part of the store, for a [Processor] that was given it.
func (s VersionedStore[K, V]) In(t *Task) *VersionedKV[K, V] {
	t.open(s.Name())
	rows := s.rows(t.task)
	return &VersionedKV[K, V]{VersionedView[K, V]{s.store, rows.Get}, rows}
}

// Put sets the value of key from a time on, until its next version. It reports
// false if the time is older than the store's history.
func (kv *VersionedKV[K, V]) Put(key K, value V, at time.Time) (bool, error) {
	return kv.put(key, serde.Some(value), at)
}

// Delete is like Put for a version in which key has no value.
func (kv *VersionedKV[K, V]) Delete(key K, at time.Time) (bool, error) {
	return kv.put(key, Opt[V]{}, at)
}

func (kv *VersionedKV[K, V]) put(key K, value Opt[V], at time.Time) (bool, error) {
	k, err := kv.store.encodeKey(key)
	if err != nil {
		return false, err
	}
	kept, _, err := kv.rows.Put(k, value, at.UnixMilli())
	return kept, err
}
