package streams

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/serde"
)

// A Topic is a topic's name, with the serdes of its keys and values.
type Topic[K, V any] struct {
	name   string
	keys   serde.Serde[K]
	values serde.Serde[V]
	time   func(Record[K, V]) (time.Time, error)
}

// NewTopic declares a topic. It does not create it.
func NewTopic[K, V any](name string, keys serde.Serde[K], values serde.Serde[V]) Topic[K, V] {
	return Topic[K, V]{name: name, keys: keys, values: values}
}

// Name returns the topic's name.
func (t Topic[K, V]) Name() string { return t.name }

// Serdes returns the serdes of the topic's keys and values.
func (t Topic[K, V]) Serdes() (serde.Serde[K], serde.Serde[V]) { return t.keys, t.values }

// WithTime returns a copy of the topic whose records, when read, take their
// time from extract. It sees each with the timestamp that Kafka holds. An
// error, or a time before 1970, makes the record one that does not decode.
func (t Topic[K, V]) WithTime(extract func(Record[K, V]) (time.Time, error)) Topic[K, V] {
	t.time = extract
	return t
}

// node starts a node that reads or writes the topic, and checks the topic.
func (t Topic[K, V]) node(g *graph.Graph, op string) *graph.Node {
	n := newNode(op, t.name)
	n.Topic = t.name
	if err := graph.CheckName(t.name); err != nil {
		g.Fail(n, "the topic's name %v", err)
	}
	if t.keys.IsZero() || t.values.IsZero() {
		g.Fail(n, "the topic lacks a serde; give NewTopic both")
	}
	return n
}

func (t Topic[K, V]) decode(raw *kgo.Record) (r Record[K, V], err error) {
	// A dead letter needs the raw headers as they came.
	r.Time, r.Headers = raw.Timestamp, task.CloneHeaders(raw.Headers)
	if r.Key, err = t.keys.Decode(raw.Key); err != nil {
		return r, fmt.Errorf("the key: %w", err)
	}
	if r.Value, err = t.values.Decode(raw.Value); err != nil {
		return r, fmt.Errorf("the value: %w", err)
	}
	if t.time != nil {
		at, err := t.time(r)
		if err != nil {
			return r, fmt.Errorf("the time: %w", err)
		}
		r.Time = time.UnixMilli(at.UnixMilli())
	}
	return r, nil
}

// read is the Read of a node whose topic holds what t does.
func (t Topic[K, V]) read(w *graph.Wiring) task.Source {
	emit := output[K, V](w, 0)
	var head Record[K, V]
	return task.Source{
		Step: w.Node.String(),
		Decode: func(raw *kgo.Record) (_ int64, err error) {
			head, err = t.decode(raw)
			return head.Time.UnixMilli(), err
		},
		Forward: func() error { return emit(head) },
	}
}

// send adds r to the task's output for the named topic.
func (t Topic[K, V]) send(tk *task.Task, topic string, r Record[K, V]) error {
	key, err := t.keys.Encode(r.Key)
	if err != nil {
		return tk.Blame(task.Producing, fmt.Errorf("encoding the key: %w", err))
	}
	value, err := t.values.Encode(r.Value)
	if err != nil {
		return tk.Blame(task.Producing, fmt.Errorf("encoding the value: %w", err))
	}
	partition, err := tk.Choose(topic, t.keys.Partitioner(), key)
	if err != nil {
		return err
	}
	return tk.Send(topic, partition, key, value, r.Time.UnixMilli(), r.Headers)
}

// nullable returns the topic with null values allowed.
func nullable[K, V any](t Topic[K, V]) Topic[K, Opt[V]] {
	return NewTopic(t.name, t.keys, serde.Nullable(t.values))
}
