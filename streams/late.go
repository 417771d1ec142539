package streams

import (
	"slices"

	"github.com/semel-stream/semel/streams/internal/graph"
)

// The outputs of a windowed step, besides its results at 0.
const (
	finalOutput = iota + 1
	firstLateOutput
)

// AnyStep is a [Stream], [Table] or [WindowedTable] of any key and value.
type AnyStep interface {
	edge() graph.Edge
}

// LateFor returns the records of s that came too late for a windowed step, which
// was given s itself. Without it they are counted and dropped.
//
// For an aggregation, they are those that went into no window. For the join of
// two streams, they are those too old to be kept for later partners.
func (s Stream[K, V]) LateFor(step AnyStep) Stream[K, V] {
	user := step.edge().From
	i := slices.Index(user.LateInputs, s.edge())
	if i < 0 {
		s.graph.Fail(newNode("LateFor", ""), "%s is not a windowed aggregation or join that was given this very stream", user)
		return s
	}
	s.node, s.out, s.rekeyed = user, firstLateOutput+i, false
	return s
}

// lateOutput returns where the late records of input number i go.
func lateOutput[K, V any](w *graph.Wiring, i int) Emit[K, V] {
	if len(w.Outputs[firstLateOutput+i]) > 0 {
		return output[K, V](w, firstLateOutput+i)
	}
	return func(Record[K, V]) error {
		w.Task.Drop()
		return nil
	}
}
