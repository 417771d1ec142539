package streams

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/semel-stream/semel/streams/internal/query"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/serde"
)

// ErrNotReady is the error of a query that may succeed later: the application
// is not running, or the partition is being restored or handed over.
var ErrNotReady = query.ErrNotReady

// A NotOwnerError is the error of a query for a partition that another
// instance holds.
type NotOwnerError struct {
	Store     string
	Partition int32
	// InstanceID and Address are the owner's, from its Config.
	InstanceID, Address string
}

func (e *NotOwnerError) Error() string {
	text := fmt.Sprintf("partition %d of store %q is held by instance %s", e.Partition, e.Store, e.InstanceID)
	if e.Address != "" {
		text += " at " + e.Address
	}
	return text
}

// Query returns a view of the store's committed state in app.
func (s Store[K, V]) Query(app *App) View[K, V] { return View[K, V]{s, newReader(app, s.Name())} }

// A View reads the committed state of a [Store], from any goroutine. Its
// errors include [ErrNotReady] and [*NotOwnerError].
type View[K, V any] struct {
	store  Store[K, V]
	reader reader
}

// Partition returns a view of one partition. Get needs it when a store's keys
// are not those that its input is partitioned by.
func (v View[K, V]) Partition(partition int32) View[K, V] {
	v.reader.only = &partition
	return v
}

// Get returns the value of key, and whether there is one.
func (v View[K, V]) Get(key K) (value V, ok bool, err error) {
	k, err := v.store.encodeKey(key)
	if err != nil {
		return value, false, err
	}
	var w state.Write
	err = v.reader.read(k, v.store.keys.Partitioner(), func(shard *state.Shard) (err error) {
		w, err = shard.Get(k)
		return err
	})
	if err != nil || w.Value == nil {
		return value, false, err
	}
	value, err = v.store.values.Decode(w.Value)
	return value, err == nil, err
}

// All yields every entry that this instance holds, in the order of the keys'
// bytes. An error ends the sequence. [App.Run] does not return during the loop.
func (v View[K, V]) All() iter.Seq2[KeyValue[K, V], error] {
	return v.store.scan(v.reader.scan, state.Span{})
}

// Range is like All for the keys from from up to, but not including, to.
func (v View[K, V]) Range(from, to K) iter.Seq2[KeyValue[K, V], error] {
	return v.store.scanRange(v.reader.scan, from, to)
}

// Prefix is like All for the keys whose bytes start with prefix.
func (v View[K, V]) Prefix(prefix string) iter.Seq2[KeyValue[K, V], error] {
	return v.store.scan(v.reader.scan, state.Prefix([]byte(prefix)))
}

// A reader finds the shards of one store for the views of every kind of store.
type reader struct {
	source query.Source
	store  string
	only   *int32 // the one partition to read, or nil
}

func newReader(app *App, store string) reader { return reader{source: app.source, store: store} }

// read calls f with the shard that holds records with the given key.
func (r reader) read(recordKey []byte, place serde.Partitioner, f func(*state.Shard) error) error {
	partitions, spread, err := r.source.Partitions(r.store)
	if err != nil {
		return err
	}
	partition := task.Place(place, recordKey, spread)
	if r.only != nil {
		partition = *r.only
	}
	shard, done, err := r.borrow(partition, partitions)
	if err != nil {
		return err
	}
	return func() (err error) {
		defer func() { err = errors.Join(err, done()) }() // f may run a serde that panics
		return f(shard)
	}()
}

func (r reader) borrow(partition, partitions int32) (*state.Shard, func() error, error) {
	if partition < 0 || partition >= partitions {
		return nil, nil, fmt.Errorf("store %q has %d partitions, so none is number %d", r.store, partitions, partition)
	}
	shard, done, err := r.source.Borrow(r.store, partition)
	if owner, ok := errors.AsType[*query.NotOwnerError](err); ok {
		err = &NotOwnerError{r.store, partition, owner.Instance, owner.Address}
	}
	return shard, done, err
}

// scan merges a span of every shard that is here.
func (r reader) scan(span state.Span) iter.Seq2[state.Write, error] {
	return func(yield func(state.Write, error) bool) {
		stopped := false
		err := r.merge(span, func(w state.Write) bool {
			stopped = !yield(w, nil)
			return !stopped
		})
		if err != nil && !stopped {
			yield(state.Write{}, err)
		}
	}
}

func (r reader) merge(span state.Span, yield func(state.Write) bool) (err error) {
	partitions, _, err := r.source.Partitions(r.store)
	if err != nil {
		return err
	}
	type head struct {
		write state.Write
		next  func() (state.Write, error, bool)
	}
	var heads []head // sorted, with the next to yield last
	push := func(next func() (state.Write, error, bool)) error {
		w, err, ok := next()
		if ok && err == nil {
			i, _ := slices.BinarySearchFunc(heads, w.Key, func(h head, key []byte) int {
				if span.Reverse {
					return bytes.Compare(h.write.Key, key)
				}
				return bytes.Compare(key, h.write.Key)
			})
			heads = slices.Insert(heads, i, head{w, next})
		}
		return err
	}
	first, end := int32(0), partitions
	if r.only != nil {
		first, end = *r.only, *r.only+1
	}
	for partition := first; partition < end; partition++ {
		shard, done, failure := r.borrow(partition, partitions)
		if _, elsewhere := errors.AsType[*NotOwnerError](failure); elsewhere && r.only == nil {
			continue
		} else if failure != nil {
			return failure
		}
		next, stop := iter.Pull2(shard.Scan(span))
		defer func() {
			stop()
			err = errors.Join(err, done())
		}()
		if err := push(next); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		h := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if !yield(h.write) {
			break
		}
		if err := push(h.next); err != nil {
			return err
		}
	}
	return nil
}
