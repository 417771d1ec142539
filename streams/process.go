package streams

import (
	"context"
	"errors"
	"time"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A Handler processes one record. Its context ends when the application is
// told to stop. If it returns an error or panics, all that the record caused is
// undone, and [Config.OnError] decides what happens next.
type Handler[K, V any] func(ctx context.Context, r Record[K, V]) error

// A Processor sets up a [Process] step for one task, whose stores are restored
// by then. It runs again whenever the task starts anew, after a rebalance or an
// aborted transaction. So keep what must last in a store, not in variables.
type Processor[K, V, K2, V2 any] func(t *Task, emit Emit[K2, V2]) (Handler[K, V], error)

// Process adds a step of your own, which may use the given stores. Steps that
// share a store run in the same task.
//
// It does not repartition its input: call [Stream.Repartition] first if the key
// has changed and the stores are by key. Its output counts as having new keys,
// unless [Stream.AssumePartitioned] follows.
func Process[K, V, K2, V2 any](s Stream[K, V], setup Processor[K, V, K2, V2], stores ...AnyStore) Stream[K2, V2] {
	n := rekeying("Process")
	for _, store := range stores {
		n.Uses = append(n.Uses, store.check(s.graph, n))
	}
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		t, next := w.Task, output[K2, V2](w, 0)
		handle, err := setup(&Task{t, w.Node}, func(r Record[K2, V2]) error {
			at := t.Time()
			if !r.Time.IsZero() {
				at = r.Time.UnixMilli()
			}
			if at < 0 {
				return t.Blame(task.Processing, errors.New("it emitted a record with a time before 1970"))
			}
			r.Time = time.UnixMilli(at)
			return next(r)
		})
		if err != nil {
			return nil, err
		}
		if handle == nil {
			return nil, errors.New("it returned no Handler")
		}
		return []graph.Handler{input(w, func(r Record[K, V]) error { return handle(t.Env.Context, r) })}, nil
	}
	return derive[K2, V2](s, attach(n, s.port))
}

// A Task is a [Processor]'s view of the task that it runs in. The Task, its
// stores and the processor's Emit may be used only inside the processor, its
// handler and its timers, which never run at the same time. A record emitted
// with no Time gets that of the input record or the timer.
type Task struct {
	task *task.Task
	node *graph.Node
}

// Partition returns the number of the partition that the task processes.
func (t *Task) Partition() int32 { return t.task.ID.Partition }

// Input returns the place of the record being processed. There is none in a
// timer.
func (t *Task) Input() (Position, bool) {
	origin, ok := t.task.Origin()
	return Position(origin), ok
}

// StreamTime returns the largest time of any record that the task has taken,
// restarts included, or the zero time before the first.
func (t *Task) StreamTime() time.Time {
	if t.task.StreamTime() == task.NoTime {
		return time.Time{}
	}
	return time.UnixMilli(t.task.StreamTime())
}

// Now returns the wall-clock time, which streamstest lets a test control.
func (t *Task) Now() time.Time { return t.task.Env.Now() }

// Every calls f each time interval has passed on the wall clock, with or
// without input. Missed ticks collapse into one call. It returns a function
// that stops the timer.
func (t *Task) Every(interval time.Duration, f func(ctx context.Context, now time.Time) error) (stop func()) {
	return t.every(interval, true, f)
}

// EveryStreamTime calls f after the task's first record, and then after each
// record that takes stream time to or past a multiple of interval. It returns a
// function that stops the timer.
func (t *Task) EveryStreamTime(interval time.Duration, f func(ctx context.Context, now time.Time) error) (stop func()) {
	return t.every(interval, false, f)
}

func (t *Task) every(interval time.Duration, wall bool, f func(context.Context, time.Time) error) func() {
	return t.task.Every(interval, wall, func(now int64) error { return f(t.task.Env.Context, time.UnixMilli(now)) })
}

// RequestCommit asks for a commit soon, ahead of the commit interval.
func (t *Task) RequestCommit() { t.task.RequestCommit() }

// OnClose has f called when the task stops on this instance, to release what
// the processor acquired. What f writes or emits is discarded.
func (t *Task) OnClose(f func()) { t.task.OnClose(f) }
