package streams

import (
	"errors"
	"fmt"

	"github.com/semel-stream/semel/streams/internal/task"
)

// A Stage is the point at which a record failed.
type Stage int

const (
	// Decoding is reading the record's key, value or time.
	Decoding = Stage(task.Decoding)
	// Processing is an error or a panic in a step.
	Processing = Stage(task.Processing)
	// Producing is writing something that the record caused: it did not
	// encode, was too large, or was refused by the broker.
	Producing = Stage(task.Producing)
)

// String returns "decoding", "processing" or "producing".
func (s Stage) String() string { return task.Stage(s).String() }

// An Action is what becomes of a record that failed. Whichever it is, the
// record leaves no output and no change to a store.
type Action int

const (
	// Fail stops the application, and Run returns the error. The record is
	// read again at the next start.
	Fail = Action(task.Fail)
	// Skip logs the error and goes on.
	Skip = Action(task.Skip)
	// DeadLetter copies the record to Config.DeadLetterTopic, inside the
	// transaction, and goes on.
	DeadLetter = Action(task.DeadLetter)
)

// A RecordError says which input record failed, where and why.
type RecordError struct {
	// Position is that of the input record. For a failure in a timer, Topic
	// is empty and Offset is -1.
	Position
	Stage Stage
	// Step names the step and the line that added it.
	Step string
	Err  error
	// Stack is the goroutine's stack if the step panicked, else nil.
	Stack []byte
}

func (e *RecordError) Error() string {
	if e.Topic == "" {
		return fmt.Sprintf("a timer of partition %d: %s in %s: %v", e.Partition, e.Stage, e.Step, e.Err)
	}
	return fmt.Sprintf("topic %s, partition %d, offset %d: %s in %s: %v", e.Topic, e.Partition, e.Offset, e.Stage, e.Step, e.Err)
}

// Unwrap returns Err.
func (e *RecordError) Unwrap() error { return e.Err }

// onFailure applies the config's error policy.
func (c *Config) onFailure(f task.Failure) (task.Action, error) {
	err := &RecordError{Position: Position(f.Origin), Stage: Stage(f.Stage), Step: f.Step, Err: f.Err}
	if p, ok := errors.AsType[*task.Panic](f.Err); ok {
		err.Stack = p.Stack
	}
	switch {
	case c.OnError != nil:
		return task.Action(c.OnError(err)), err
	case c.DeadLetterTopic != "":
		return task.DeadLetter, err
	default:
		return task.Fail, err
	}
}
