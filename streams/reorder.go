package streams

import (
	"time"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
)

// Reorder holds each record, in a store of that name, until it has seen a time
// that is grace later, and passes them on in time order. A record that is later
// than that, or has a null key, goes on at once.
//
// Before [JoinTable] with a [VersionedStore], it gives the table's updates time
// to arrive. If a step has changed the key, the stream is first repartitioned.
func (s Stream[K, V]) Reorder(name string, grace time.Duration) Stream[K, V] {
	n := newNode("Reorder", name)
	if err := checkDuration("grace", grace, 0); err != nil {
		s.graph.Fail(n, "its %v", err)
	}
	n.Owns = []*state.Spec{timeline.Sequenced.Spec(name)}
	s = s.byKey(n, name, s.keys)
	s.needSerdes(n)
	keys, values, nullKey := s.keys, s.values, nullTest[K]()
	s.port = step(n, s.port, func(t *task.Task, emit Emit[K, V]) Emit[K, V] {
		held := timeline.Sequenced.Open(t, name)
		clock, due, release := held.Clock(), held.Sweep(), releaser(held, keys, values, emit)
		return func(r Record[K, V]) error {
			if nullKey(r.Key) {
				return emit(r)
			}
			at := r.Time.UnixMilli()
			now, err := clock.Observe(at)
			if err != nil {
				return err
			}
			if at < now-grace.Milliseconds() {
				return emit(r)
			}
			key, value, err := encodeRecord(keys, values, r)
			if err != nil {
				return err
			}
			held.Put(hold(held.NextSlot(key, at), value, r.Headers))
			return due.Take(now-grace.Milliseconds(), now, release)
		}
	})
	return s
}
