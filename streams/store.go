package streams

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/serde"
)

// AnyStore is a store of any kind, key and value.
type AnyStore interface {
	// Name returns the store's name.
	Name() string
	// check reports a mistake in the declaration as one of step n.
	check(g *graph.Graph, n *graph.Node) *state.Spec
}

// A Store is a key-value store's name, with the serdes of its keys and values.
// Each task has a part of it, ordered by the keys' bytes and backed by the
// topic <application id>-<name>-changelog.
type Store[K, V any] struct {
	spec   *state.Spec
	keys   serde.Serde[K]
	values serde.Serde[V]
}

// NewStore declares a store on local disk. Its name identifies its data, so
// keep it from one version of the application to the next.
func NewStore[K, V any](name string, keys serde.Serde[K], values serde.Serde[V]) Store[K, V] {
	return Store[K, V]{&state.Spec{Name: name}, keys, values}
}

// InMemory returns a store like s that uses no disk. It is read back from its
// changelog at each start, and does not count towards [Config.MemoryBytes].
func (s Store[K, V]) InMemory() Store[K, V] {
	s.spec = &state.Spec{Name: s.Name(), InMemory: true}
	return s
}

// Name returns the store's name.
func (s Store[K, V]) Name() string {
	if s.spec == nil {
		return ""
	}
	return s.spec.Name
}

func (s Store[K, V]) check(g *graph.Graph, n *graph.Node) *state.Spec {
	if s.spec == nil || s.keys.IsZero() || s.values.IsZero() {
		g.Fail(n, "store %q lacks a serde; give NewStore both", s.Name())
	}
	return s.spec
}

func (s Store[K, V]) encodeKey(key K) ([]byte, error) {
	data, err := s.keys.Encode(key)
	if err == nil && data == nil {
		err = errors.New("it is null")
	}
	if err != nil {
		return nil, fmt.Errorf("encoding a key for store %q: %w", s.Name(), err)
	}
	return data, nil
}

// A scanner yields the raw entries of a span.
type scanner func(state.Span) iter.Seq2[state.Write, error]

func (s Store[K, V]) scan(raw scanner, span state.Span) iter.Seq2[KeyValue[K, V], error] {
	return func(yield func(KeyValue[K, V], error) bool) {
		for w, err := range raw(span) {
			var kv KeyValue[K, V]
			if err == nil {
				kv.Key, err = s.keys.Decode(w.Key)
			}
			if err == nil {
				kv.Value, err = s.values.Decode(w.Value)
			}
			if err != nil {
				yield(kv, fmt.Errorf("scanning store %q: %w", s.Name(), err))
				return
			}
			if !yield(kv, nil) {
				return
			}
		}
	}
}

func (s Store[K, V]) scanRange(raw scanner, from, to K) iter.Seq2[KeyValue[K, V], error] {
	lower, errFrom := s.encodeKey(from)
	upper, errTo := s.encodeKey(to)
	if err := errors.Join(errFrom, errTo); err != nil {
		return func(yield func(KeyValue[K, V], error) bool) { yield(KeyValue[K, V]{}, err) }
	}
	return s.scan(raw, state.Span{From: lower, To: upper})
}

// open returns the task's store of that name, which must have been given to
// the step.
func (t *Task) open(name string) *state.Store {
	if !slices.ContainsFunc(t.node.Uses, func(spec *state.Spec) bool { return spec.Name == name }) {
		panic(fmt.Errorf("store %q is not among this step's; pass it to Process", name))
	}
	return t.task.Store(name)
}

// In returns a task's part of the store, for a [Processor] that was given it.
func (s Store[K, V]) In(t *Task) *KV[K, V] {
	return &KV[K, V]{s, t.task, state.NewTyped(t.open(s.Name()), s.values)}
}

// A KV is one task's part of a [Store]. It shows the task its own writes at
// once, and commits them with the task's output and offsets. A value that it
// returns is the caller's own: a change to it is stored only by Put.
type KV[K, V any] struct {
	store  Store[K, V]
	task   *task.Task
	values state.Typed[V]
}

// Get returns the value of key, and whether there is one.
func (kv *KV[K, V]) Get(key K) (value V, ok bool, err error) {
	k, err := kv.store.encodeKey(key)
	if err != nil {
		return value, false, err
	}
	value, _, ok, err = kv.values.Get(k)
	return value, ok, err
}

// Put sets the value of key. A null value deletes it.
func (kv *KV[K, V]) Put(key K, value V) error {
	k, err := kv.store.encodeKey(key)
	if err != nil {
		return err
	}
	_, err = kv.values.Put(k, value, kv.task.Time())
	return err
}

// Delete removes key, if it is there.
func (kv *KV[K, V]) Delete(key K) error {
	k, err := kv.store.encodeKey(key)
	if err != nil {
		return err
	}
	kv.values.Delete(k, kv.task.Time())
	return nil
}

// All yields every entry, in the order of the keys' bytes. An error ends the
// sequence. The loop may put and delete.
func (kv *KV[K, V]) All() iter.Seq2[KeyValue[K, V], error] {
	return kv.store.scan(kv.values.Scan, state.Span{})
}

// Range is like All for the keys from from up to, but not including, to.
func (kv *KV[K, V]) Range(from, to K) iter.Seq2[KeyValue[K, V], error] {
	return kv.store.scanRange(kv.values.Scan, from, to)
}

// Prefix is like All for the keys whose bytes start with prefix.
func (kv *KV[K, V]) Prefix(prefix string) iter.Seq2[KeyValue[K, V], error] {
	return kv.store.scan(kv.values.Scan, state.Prefix([]byte(prefix)))
}
