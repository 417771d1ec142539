// Package task runs one partition of one part of a plan: it takes input in
// time order, passes it through the steps, and collects what they write until
// a commit takes it away. It does no network I/O, so the runtime and the test
// driver share it.
package task

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/state"
)

// NoTime is the time of a task or mark that has seen no record.
const NoTime int64 = -1

// An ID names a task.
type ID struct {
	Part      string `json:"part"`
	Partition int32  `json:"partition"`
}

func (id ID) String() string { return fmt.Sprintf("%s/%d", id.Part, id.Partition) }

// Compare orders IDs.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Part, other.Part), cmp.Compare(id.Partition, other.Partition))
}

// Env is what the tasks of an instance share.
type Env struct {
	// Context ends when the instance is told to stop.
	Context context.Context
	Now     func() time.Time
	Log     *slog.Logger
	DB      *state.DB
	// Partitions returns the number of partitions of a topic.
	Partitions func(topic string) (int32, error)
	// MaxIdle is max.task.idle.ms.
	MaxIdle        time.Duration
	MaxRecordBytes int
	// OnFailure decides what becomes of a failed record. Its error describes
	// the failure to the user.
	OnFailure       func(Failure) (Action, error)
	DeadLetterTopic string
	Counts          Counts
}

// Counts are totals for metrics. They include work that was later aborted.
type Counts struct {
	Skipped, DeadLettered, Dropped, Misplaced atomic.Int64
}

// A Task is used by one goroutine at a time.
type Task struct {
	ID  ID
	Env *Env

	inputs []*Input
	stores []*state.Store
	timers []*timer

	streamTime int64
	marks      map[string]*Mark
	idleSince  time.Time // when every empty input was first seen caught up
	waiting    bool      // the last Step held a record back for an empty input
	broken     bool      // what is uncommitted must stay so

	// The unit of work under way: a record, a timer or a hook.
	unit unit

	output       []*kgo.Record
	pendingBytes int64
	dirty        bool // there is something to commit
	wantsCommit  bool
	records      int // inputs taken since the last Seal
	lastRecord   Origin
	timersFired  bool

	beforeCommit []hook
	onClose      []func()
	rejected     map[Origin]error
	locals       map[any]any // see Local
}

type hook struct {
	step string
	run  func() error
}

// New returns a task with the given stores, which must be restored by now.
// Give it its inputs with AddInput, and then its steps with Setup.
func New(id ID, env *Env, stores []*state.Spec) *Task {
	t := &Task{ID: id, Env: env, streamTime: NoTime, marks: make(map[string]*Mark)}
	for _, spec := range stores {
		t.stores = append(t.stores, state.NewStore(env.DB.Shard(spec, id.Partition), &t.pendingBytes))
	}
	return t
}

// Preload lets each store cache up to storeBytes; see state.Store.Preload.
func (t *Task) Preload(storeBytes int64) error {
	for _, s := range t.stores {
		if err := s.Preload(storeBytes); err != nil {
			return err
		}
	}
	return nil
}

// Store returns the task's store of that name, or nil.
func (t *Task) Store(name string) *state.Store {
	for _, s := range t.stores {
		if s.Shard.Spec.Name == name {
			return s
		}
	}
	return nil
}

// Stores returns all the task's stores.
func (t *Task) Stores() []*state.Store { return t.stores }

// StreamTime is the largest timestamp taken from any input, or NoTime.
func (t *Task) StreamTime() int64 { return t.streamTime }

// Drop counts a record that an operator leaves out by its rules, such as one
// with a null key.
func (t *Task) Drop() { t.Env.Counts.Dropped.Add(1) }

// RequestCommit asks for a commit soon after the current record.
func (t *Task) RequestCommit() { t.wantsCommit = true }

// WantsCommit reports whether RequestCommit was called since the last Seal.
func (t *Task) WantsCommit() bool { return t.wantsCommit }

// BeforeCommit has f run at the start of each Seal. Upstream steps' hooks run
// first, so what they emit is there for the hooks below them.
func (t *Task) BeforeCommit(f func() error) {
	// Steps are set up from the sinks to the sources.
	t.beforeCommit = append([]hook{{t.unit.step, f}}, t.beforeCommit...)
}

// OnClose has f run when the task closes, committed or not.
func (t *Task) OnClose(f func()) { t.onClose = append(t.onClose, f) }

// Close discards all that is not committed.
func (t *Task) Close() {
	for _, f := range t.onClose {
		if err := protect(func() error { f(); return nil }); err != nil {
			t.Env.Log.Error("a close function failed", "task", t.ID, "error", err)
		}
	}
	t.onClose = nil
	for _, s := range t.stores {
		s.Close()
	}
}

// A Mark is a number that an operator keeps with the task's offsets, such as
// the time that decides lateness. It is undone and restored with the stores.
type Mark struct {
	task  *Task
	value int64
}

// Mark returns the mark of that name, which is NoTime until it is first set.
func (t *Task) Mark(name string) *Mark {
	m := t.marks[name]
	if m == nil {
		m = &Mark{t, NoTime}
		t.marks[name] = m
	}
	return m
}

// Get returns the mark's value.
func (m *Mark) Get() int64 { return m.value }

// Set changes the mark.
func (m *Mark) Set(value int64) {
	if value != m.value {
		m.task.unit.marks = append(m.task.unit.marks, markUndo{m, m.value})
		m.value, m.task.dirty = value, true
	}
}

// Advance raises the mark to at least value, and returns the mark.
func (m *Mark) Advance(value int64) int64 {
	m.Set(max(m.value, value))
	return m.value
}
