package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/serde"
)

// Repartition moves each record to its key's partition, through the internal
// topic <application id>-<name>-repartition. With 0 partitions the topic gets
// as many as the streams it is joined with, or else as this stream has. Records
// with a null key are dropped, unless a left or outer join follows.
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

// AssumePartitioned promises that each record is in the partition where an
// aggregation or join needs it. The steps that follow then neither repartition
// the stream, although its key may have changed, nor report misplaced keys.
func (s Stream[K, V]) AssumePartitioned() Stream[K, V] {
	s.rekeyed, s.assumed = false, true
	return s
}

// byKey returns s with each record in its key's partition, as the step user
// needs. The topic, if one is needed, takes the given name, and keys encodes
// its keys unless it is zero.
func (s Stream[K, V]) byKey(user *graph.Node, name string, keys serde.Serde[K]) Stream[K, V] {
	user.Copartition = true
	if err := graph.CheckName(name); err != nil {
		s.graph.Fail(user, "its name %v", err)
	}
	if !s.rekeyed {
		return s
	}
	s.keys = either(keys, s.keys)
	return s.through(&graph.Node{Op: user.Op, Name: name, Caller: user.Caller, Implicit: true})
}

// needSerdes fails n, which has to encode s, if it cannot.
func (s Stream[K, V]) needSerdes(n *graph.Node) {
	if s.keys.IsZero() {
		s.graph.Fail(n, "it must encode its input, but a step has changed the keys' type; call WithKeySerde before this step")
	}
	if s.values.IsZero() {
		s.graph.Fail(n, "it must encode its input, but a step has changed the values' type; call WithValueSerde before this step")
	}
}

// through makes n a repartition of s.
func (s Stream[K, V]) through(n *graph.Node) Stream[K, V] {
	s.needSerdes(n)
	topic, isNull := NewTopic("", s.keys, s.values), nullTest[K]()
	keyed := func(w *graph.Wiring, next Emit[K, V]) ([]graph.Handler, error) {
		return []graph.Handler{input(w, func(r Record[K, V]) error {
			if !w.Node.KeepNullKeys && isNull(r.Key) {
				w.Task.Drop()
				return nil
			}
			return next(r)
		})}, nil
	}
	n.Read, n.Formats = topic.read, [2]string{s.keys.String(), s.values.String()}
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		return keyed(w, func(r Record[K, V]) error { return topic.send(w.Task, w.Node.Topic, r) })
	}
	if s.keys.Partitioner() == nil {
		n.Bypass = func(w *graph.Wiring) ([]graph.Handler, error) { return keyed(w, output[K, V](w, 0)) }
	}
	s.port, s.rekeyed, s.assumed = attach(n, s.port), false, false
	return s
}

// keepNullKeys lets null keys through the repartitions that lead to n, a join
// that has a result for them.
func keepNullKeys(n *graph.Node) {
	for _, up := range n.Upstream(true) {
		up.KeepNullKeys = up.IsRepartition()
	}
}

// placementCheck returns a function that reports a key of one of w's inputs
// that is not in the partition where place would put it. Such a key misses its
// state, its partner in a join, or the queries for it.
func placementCheck(w *graph.Wiring, place serde.Partitioner, assumed bool) func(key []byte) {
	t, topic := w.Task, w.Node.Feeders()[0].Topic
	partitions, err := t.Env.Partitions(topic)
	if assumed || err != nil || partitions == 1 {
		return func([]byte) {}
	}
	count, nextReport := 0, 1
	return func(key []byte) {
		want := task.Place(place, key, partitions)
		if want == t.ID.Partition {
			return
		}
		t.Env.Counts.Misplaced.Add(1)
		if count++; count == nextReport {
			nextReport *= 10
			origin, _ := t.Origin()
			t.Env.Log.Warn("a key is in the wrong partition, so joins, aggregations and queries may miss it; "+
				"give the key's serde the producer's partitioner, or call Repartition",
				"step", w.Node.String(), "topic", origin.Topic, "partition", t.ID.Partition, "offset", origin.Offset,
				"expected_partition", want, "keys_so_far", count)
		}
	}
}
