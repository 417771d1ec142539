package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/serde"
)

// Repartition moves each record to its key's partition, through the internal
// topic <application id>-<name>-repartition. Records with a null key are
// dropped. With 0 partitions the topic gets as many as the streams it is
// joined with, or else as this stream has.
//
// Aggregations and joins repartition by themselves. Call this before a
// [Process] step whose stores are by key, or to change the parallelism.
func (s Stream[K, V]) Repartition(name string, partitions int32) Stream[K, V] {
	n := newNode("Repartition", name)
	if n.Partitions = partitions; partitions < 0 {
		s.graph.Fail(n, "a topic cannot have %d partitions", partitions)
	}
	return s.through(n)
}

// AssumePartitioned promises that each record is in its key's partition
// although a step may have changed the key, so that an aggregation or join that
// follows need not repartition.
func (s Stream[K, V]) AssumePartitioned() Stream[K, V] {
	s.rekeyed = false
	return s
}

// byKey returns s with each record in its key's partition, as the step user
// needs. The topic, if one is needed, takes the given name, and keys encodes
// its keys unless it is zero.
func (s Stream[K, V]) byKey(user *graph.Node, name string, keys serde.Serde[K]) Stream[K, V] {
	if !s.rekeyed {
		return s
	}
	s.keys = either(keys, s.keys)
	return s.through(&graph.Node{Op: user.Op, Name: name, Caller: user.Caller, Implicit: true})
}

// through makes n a repartition of s.
func (s Stream[K, V]) through(n *graph.Node) Stream[K, V] {
	if s.keys.IsZero() {
		s.graph.Fail(n, "its input goes through an internal topic, but a step has changed the keys' type; call WithKeySerde before this step")
	}
	if s.values.IsZero() {
		s.graph.Fail(n, "its input goes through an internal topic, but a step has changed the values' type; call WithValueSerde before this step")
	}
	topic, isNull := NewTopic("", s.keys, s.values), nullTest[K]()
	n.Read = topic.read
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		t, planned := w.Task, w.Node
		return []graph.Handler{input(w, func(r Record[K, V]) error {
			if !planned.KeepNullKeys && isNull(r.Key) {
				t.Drop()
				return nil
			}
			return topic.send(t, planned.Topic, r)
		})}, nil
	}
	s.port, s.rekeyed = attach(n, s.port), false
	return s
}
