package task

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/state"
)

// An Origin is the place of an input record. It has no Topic for work that a
// timer started.
type Origin struct {
	Topic     string
	Partition int32
	Offset    int64
}

// A Stage is where a record failed.
type Stage int

// The stages; see streams.Stage.
const (
	Decoding Stage = iota
	Processing
	Producing
)

func (s Stage) String() string {
	switch s {
	case Decoding:
		return "decoding"
	case Processing:
		return "processing"
	case Producing:
		return "producing"
	}
	return "stage " + strconv.Itoa(int(s))
}

// An Action is what becomes of a failed record.
type Action int

// The actions; see streams.Action.
const (
	Fail Action = iota
	Skip
	DeadLetter
)

// A Failure is a unit of work that went wrong and was undone.
type Failure struct {
	Origin
	Stage Stage
	Step  string
	Err   error
}

// ErrInterrupted says that a record failed while the instance was stopping,
// perhaps for that very reason. It is undone, and stays unread.
var ErrInterrupted = errors.New("interrupted")

// A Panic is a panic in user code.
type Panic struct {
	Value any
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprint("panic: ", p.Value) }

// Unwrap returns the value, if that is an error.
func (p *Panic) Unwrap() error {
	err, _ := p.Value.(error)
	return err
}

func protect(f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &Panic{v, debug.Stack()}
		}
	}()
	return f()
}

// A unit is work that takes effect wholly or not at all.
type unit struct {
	number int64
	record *kgo.Record // nil for a timer or hook
	time   int64
	step   string
	// failure is the first one, which holds even if user code drops the error.
	failure *Failure
	marks   []markUndo
	undo    []func()
}

type markUndo struct {
	mark  *Mark
	value int64
}

// Enter notes that a step is running, and returns the one to give to Leave.
func (t *Task) Enter(step string) (outer string) {
	outer, t.unit.step = t.unit.step, step
	return outer
}

// Leave ends the step that Enter began. An error fails the unit.
func (t *Task) Leave(outer string, err error) error {
	if err != nil {
		_ = t.Blame(Processing, err)
	}
	t.unit.step = outer
	return err
}

// Blame fails the unit at the current step, unless it has failed already, and
// returns err.
func (t *Task) Blame(stage Stage, err error) error {
	if t.unit.failure == nil {
		origin, _ := t.Origin()
		t.unit.failure = &Failure{origin, stage, t.unit.step, err}
	}
	return err
}

// OnUndo has f run if the current unit fails. It is for an operator's state
// that is neither in a store nor in a mark.
func (t *Task) OnUndo(f func()) { t.unit.undo = append(t.unit.undo, f) }

// Journal is OnUndo for a change that most records make, without a closure for
// each. If the unit fails, restore gets what save was given, last first.
func Journal[T any](t *Task, restore func(T)) (save func(T)) {
	var saved []T
	var unit int64
	undo := func() {
		restore(saved[len(saved)-1])
		saved = saved[:len(saved)-1]
	}
	return func(v T) {
		if unit != t.unit.number {
			clear(saved)
			saved, unit = saved[:0], t.unit.number
		}
		saved = append(saved, v)
		t.OnUndo(undo)
	}
}

// Origin returns the place of the input record being processed, if any.
func (t *Task) Origin() (Origin, bool) {
	if r := t.unit.record; r != nil {
		return Origin{r.Topic, r.Partition, r.Offset}, true
	}
	return Origin{Partition: t.ID.Partition, Offset: -1}, false
}

// Time is the timestamp of the current unit: the record's, or the timer's.
func (t *Task) Time() int64 { return t.unit.time }

// Setup runs f, which builds the steps. A failure is never skipped.
func (t *Task) Setup(f func() error) error {
	if failure := t.attempt(nil, max(t.streamTime, 0), "", f); failure != nil {
		return fmt.Errorf("starting %s in task %s: %w", failure.Step, t.ID, failure.Err)
	}
	return nil
}

// attempt runs f as a unit.
func (t *Task) attempt(record *kgo.Record, time int64, step string, f func() error) *Failure {
	u := &t.unit
	u.number++
	u.record, u.time, u.step, u.failure = record, time, step, nil
	if t.try(savepoint{outputs: len(t.output)}, f) {
		for _, s := range t.stores {
			s.Keep()
		}
	}
	clear(u.undo)
	u.record, u.marks, u.undo = nil, u.marks[:0], u.undo[:0]
	return u.failure
}

// checkWrites fails the unit if a changelog could not take what it wrote.
func (t *Task) checkWrites(since savepoint) {
	for i, s := range t.stores {
		if size := s.LargestWrite(since.store(i)); size+recordFramingBytes > t.Env.MaxRecordBytes && !s.Shard.Spec.Borrowed {
			t.unit.step = fmt.Sprintf("store %q", s.Shard.Spec.Name)
			_ = t.Blame(Producing, t.tooLarge(s.Shard.Spec.Changelog, size))
		}
	}
}

// run runs f as a unit, and applies the user's policy if it fails.
func (t *Task) run(record *kgo.Record, time int64, step string, f func() error) error {
	if failure := t.attempt(record, time, step, f); failure != nil {
		return t.resolve(record, failure)
	}
	return nil
}

// resolve returns nil if the task may go on without the failed unit.
func (t *Task) resolve(record *kgo.Record, failure *Failure) error {
	if broken, ok := errors.AsType[*state.Error](failure.Err); ok {
		return broken
	}
	if ruled, ok := errors.AsType[verdict](failure.Err); ok {
		return ruled.error
	}
	if t.Env.Context.Err() != nil {
		return ErrInterrupted
	}
	var action Action
	var described error
	if err := protect(func() error { action, described = t.Env.OnFailure(*failure); return nil }); err != nil {
		return fmt.Errorf("the error handler failed on %w: %w", failure.Err, err)
	}
	if action != Fail && failure.Stage != Decoding {
		for _, s := range t.stores {
			if spec := s.Shard.Spec; spec.Borrowed && spec.Changelog == failure.Topic {
				return fmt.Errorf("%w; and it cannot be left out: store %q is restored from that topic (reuse.ktable.source.topics), "+
					"which would bring it back", described, spec.Name)
			}
		}
	}
	switch action {
	case Skip:
		t.Env.Counts.Skipped.Add(1)
		t.Env.Log.Warn("skipped a record", "error", described)
		return nil
	case DeadLetter:
		if err := t.deadLetter(record, failure); err != nil {
			return fmt.Errorf("%w; and it cannot be dead-lettered: %w", described, err)
		}
		t.Env.Counts.DeadLettered.Add(1)
		t.Env.Log.Warn("dead-lettered a record", "error", described)
		return nil
	default:
		return described
	}
}

// maxNoteBytes bounds each text in a dead letter's headers.
const maxNoteBytes = 4 << 10

// deadLetter sends the record's own bytes with the headers of KIP-1034.
func (t *Task) deadLetter(record *kgo.Record, failure *Failure) error {
	if t.Env.DeadLetterTopic == "" {
		return errors.New("Config.DeadLetterTopic is not set")
	}
	letter := &kgo.Record{Topic: t.Env.DeadLetterTopic, Partition: AnyPartition, Timestamp: t.Env.Now()}
	note := func(name, text string) {
		text = text[:min(len(text), maxNoteBytes)]
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: "__streams.errors." + name, Value: []byte(text)})
	}
	if record != nil {
		letter.Key, letter.Value, letter.Headers = record.Key, record.Value, slices.Clone(record.Headers)
		note("topic", record.Topic)
		note("partition", strconv.Itoa(int(record.Partition)))
		note("offset", strconv.FormatInt(record.Offset, 10))
	}
	note("exception", failure.Stage.String())
	note("message", failure.Err.Error())
	note("step", failure.Step)
	if p, ok := errors.AsType[*Panic](failure.Err); ok {
		note("stacktrace", string(p.Stack))
	}
	return t.send(letter)
}

// Reject makes the record at origin fail with err when it is next read: the
// broker refused something that it caused.
func (t *Task) Reject(origin Origin, err error) {
	if t.rejected == nil {
		t.rejected = make(map[Origin]error)
	}
	t.rejected[origin] = err
}
