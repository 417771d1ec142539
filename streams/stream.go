package streams

import (
	"fmt"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/serde"
)

// A Stream is a flow of records. Any number of steps may follow it: each record
// goes through them depth first, in the order they were added. They receive the
// same value, so one that changes it in place changes it for the later ones.
type Stream[K, V any] struct {
	port
	// The serdes are zero once a step has changed the type.
	keys   serde.Serde[K]
	values serde.Serde[V]
	// rekeyed says that records may not be in their key's partition.
	rekeyed bool
	// assumed says that the user vouches for their partitions.
	assumed bool
}

// From returns the records of a topic.
func From[K, V any](b *Builder, topic Topic[K, V]) Stream[K, V] {
	n := topic.node(&b.graph, "From")
	n.Read = topic.read
	b.graph.Add(n)
	return Stream[K, V]{port: port{&b.graph, n, 0}, keys: topic.keys, values: topic.values}
}

// To writes each record to a topic, in the partition that Java's producer
// would choose for its key, unless the key's serde has a partitioner.
func (s Stream[K, V]) To(topic Topic[K, V]) {
	step(topic.node(s.graph, "To"), s.port, func(t *task.Task, _ Emit[K, V]) Emit[K, V] {
		return func(r Record[K, V]) error { return topic.send(t, topic.name, r) }
	})
}

// Route writes each record to the topic that choose returns for it. The topic
// must exist.
func (s Stream[K, V]) Route(choose func(Record[K, V]) (Topic[K, V], error)) {
	step(newNode("Route", ""), s.port, func(t *task.Task, _ Emit[K, V]) Emit[K, V] {
		return func(r Record[K, V]) error {
			topic, err := choose(r)
			if err != nil {
				return err
			}
			if err := graph.CheckName(topic.name); err != nil {
				return fmt.Errorf("the topic's name %w", err)
			}
			return topic.send(t, topic.name, r)
		}
	})
}

// Filter keeps the records for which keep is true.
func (s Stream[K, V]) Filter(keep func(K, V) (bool, error)) Stream[K, V] {
	n := newNode("Filter", "")
	n.Selects = true
	s.port = step(n, s.port, func(_ *task.Task, emit Emit[K, V]) Emit[K, V] {
		return func(r Record[K, V]) error {
			if ok, err := keep(r.Key, r.Value); err != nil || !ok {
				return err
			}
			return emit(r)
		}
	})
	return s
}

// Peek calls see with each record and passes it on. A call is not undone when
// a transaction aborts, so see may meet a record twice.
func (s Stream[K, V]) Peek(see func(K, V) error) Stream[K, V] {
	s.port = step(newNode("Peek", ""), s.port, func(_ *task.Task, emit Emit[K, V]) Emit[K, V] {
		return func(r Record[K, V]) error {
			if err := see(r.Key, r.Value); err != nil {
				return err
			}
			return emit(r)
		}
	})
	return s
}

// Split sends each record one of two ways. Split the rest again for more.
func (s Stream[K, V]) Split(match func(K, V) (bool, error)) (matched, rest Stream[K, V]) {
	n := newNode("Split", "")
	n.Selects = true
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		yes, no := output[K, V](w, 0), output[K, V](w, 1)
		return []graph.Handler{input(w, func(r Record[K, V]) error {
			switch ok, err := match(r.Key, r.Value); {
			case err != nil:
				return err
			case ok:
				return yes(r)
			default:
				return no(r)
			}
		})}, nil
	}
	s.port = attach(n, s.port)
	matched, rest = s, s
	rest.out = 1
	return matched, rest
}

// Merge returns the records of all the streams.
func (s Stream[K, V]) Merge(others ...Stream[K, V]) Stream[K, V] {
	n := newNode("Merge", "")
	inputs := []port{s.port}
	for _, other := range others {
		inputs = append(inputs, other.port)
		s.rekeyed, s.assumed = s.rekeyed || other.rekeyed, s.assumed || other.assumed
		s.keys, s.values = either(s.keys, other.keys), either(s.values, other.values)
	}
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		handlers := make([]graph.Handler, len(inputs))
		for i := range handlers {
			handlers[i] = output[K, V](w, 0)
		}
		return handlers, nil
	}
	s.port = attach(n, inputs...)
	return s
}

// WithKeySerde says how to encode the stream's keys in internal topics. It is
// needed after a step has changed their type.
func (s Stream[K, V]) WithKeySerde(keys serde.Serde[K]) Stream[K, V] {
	s.keys = keys
	return s
}

// WithValueSerde says how to encode the stream's values in internal topics. It
// is needed after a step has changed their type.
func (s Stream[K, V]) WithValueSerde(values serde.Serde[V]) Stream[K, V] {
	s.values = values
	return s
}

func either[T any](first, second serde.Serde[T]) serde.Serde[T] {
	if first.IsZero() {
		return second
	}
	return first
}

// carry returns s as a serde of T2 if the types are the same, else zero.
func carry[T2, T any](s serde.Serde[T]) serde.Serde[T2] {
	same, _ := any(s).(serde.Serde[T2])
	return same
}
