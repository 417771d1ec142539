package streams

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
	"github.com/semel-stream/semel/streams/serde"
)

func encodeRecord[K, V any](keys serde.Serde[K], values serde.Serde[V], r Record[K, V]) (key, value []byte, err error) {
	if key, err = keys.Encode(r.Key); err != nil {
		return nil, nil, fmt.Errorf("encoding the key: %w", err)
	}
	if value, err = values.Encode(r.Value); err != nil {
		return nil, nil, fmt.Errorf("encoding the value: %w", err)
	}
	return key, value, nil
}

// hold returns the entry for a record that a step holds back, timed by its slot.
// Kafka's own record format keeps its headers and its nulls.
func hold(slot timeline.Slot, value []byte, headers []Header) timeline.Entry {
	packed := kmsg.Record{Value: value}
	for _, h := range headers {
		packed.Headers = append(packed.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
	}
	return timeline.Entry{Slot: slot, Value: packed.AppendTo(nil), Stamp: slot.Time}
}

// unhold is the inverse of encodeRecord and hold.
func unhold[K, V any](keys serde.Serde[K], values serde.Serde[V], e timeline.Entry) (r Record[K, V], err error) {
	var packed kmsg.Record
	var errKey, errValue error
	if err = packed.ReadFrom(e.Value); err == nil {
		r.Key, errKey = keys.Decode(e.Key)
		r.Value, errValue = values.Decode(packed.Value)
	}
	if err = cmp.Or(err, errKey, errValue); err != nil {
		return r, fmt.Errorf("decoding a stored record: %w", err)
	}
	for _, h := range packed.Headers {
		r.Headers = append(r.Headers, Header{Key: h.Key, Value: h.Value})
	}
	r.Headers = task.CloneHeaders(r.Headers) // they point into the store
	return r.at(e.Stamp), nil
}

// releaser returns a function that emits an entry which line has held.
func releaser[K, V any](line *timeline.Line, keys serde.Serde[K], values serde.Serde[V], emit Emit[K, V]) func(timeline.Entry) error {
	emitEntry := func(e timeline.Entry) error {
		r, err := unhold(keys, values, e)
		if err != nil {
			return err
		}
		return emit(r)
	}
	return func(e timeline.Entry) error { return line.Release(e, emitEntry) }
}
