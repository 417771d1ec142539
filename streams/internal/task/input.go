package task

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Feed delivers one partition's committed records in order.
type Feed interface {
	// Take returns records that have arrived, if any, without waiting. Next
	// is the offset to read after them; it passes markers and aborted records.
	// The records last until the next call.
	Take() (records []*kgo.Record, next int64, err error)
	// CaughtUp reports whether the broker is known to hold nothing more.
	CaughtUp() bool
}

// A Source is the first step on an input.
type Source struct {
	Step string
	// Decode decodes a record and keeps it for Forward. It returns its time.
	Decode func(*kgo.Record) (time int64, err error)
	// Forward passes the last decoded record to the next steps.
	Forward func() error
}

// An Input is one partition that a task reads.
type Input struct {
	Topic   string
	feed    Feed
	sources []Source
	forward func() error

	queue []*kgo.Record
	next  int64 // the offset after the queue
	// decoded says that the sources hold queue[0], whose time is headTime.
	decoded  bool
	headTime int64
	// sealed is the position that was last given to a commit.
	sealed int64
}

// position is the offset of the first record that has not been processed.
func (in *Input) position() int64 {
	if len(in.queue) > 0 {
		return in.queue[0].Offset
	}
	return in.next
}

// AddInput has the task read topic from offset on. Metadata is what was
// committed with that offset.
func (t *Task) AddInput(topic string, feed Feed, offset int64, metadata string) error {
	in := &Input{Topic: topic, feed: feed, next: offset, sealed: offset}
	in.forward = func() error {
		for _, s := range in.sources {
			if err := s.Forward(); err != nil {
				return err
			}
		}
		return nil
	}
	t.inputs = append(t.inputs, in)
	if err := t.loadMetadata(metadata); err != nil {
		return fmt.Errorf("the offset committed for topic %s, partition %d: %w", topic, t.ID.Partition, err)
	}
	return nil
}

// AddSource gives topic's records to s. It does nothing if the topic has no
// partition for this task.
func (t *Task) AddSource(topic string, s Source) {
	for _, in := range t.inputs {
		if in.Topic == topic {
			// Steps are set up last to first.
			in.sources = append([]Source{s}, in.sources...)
		}
	}
}

// Step processes the next record and any stream-time timers that it makes due.
// It reports false if no record is ready.
func (t *Task) Step() (bool, error) {
	var first *Input
	starved := false
	for _, in := range t.inputs {
		if len(in.queue) == 0 {
			var err error
			if in.queue, in.next, err = in.feed.Take(); err != nil {
				return false, err
			}
			if len(in.queue) == 0 {
				starved = true
				continue
			}
		}
		if !in.decoded {
			if failure := t.decode(in); failure != nil {
				if err := t.resolve(in.queue[0], failure); err != nil {
					return false, err
				}
				t.pop(in)
				return true, nil
			}
		}
		if first == nil || in.headTime < first.headTime {
			first = in
		}
	}
	if first == nil || !starved {
		t.idleSince = time.Time{}
	}
	t.waiting = first != nil && starved && !t.waitedEnough()
	if first == nil || t.waiting {
		return false, nil
	}

	before := t.streamTime
	t.streamTime = max(before, first.headTime)
	if err := t.process(first); err != nil {
		t.streamTime, first.decoded = before, false
		return false, err
	}
	t.pop(first)
	if t.streamTime > before {
		if err := t.fire(false, t.streamTime); err != nil {
			// Committed, the record would never make its timers due again.
			t.broken = true
			return false, err
		}
	}
	return true, nil
}

func (t *Task) process(in *Input) error {
	record := in.queue[0]
	if t.rejected != nil {
		origin := Origin{record.Topic, record.Partition, record.Offset}
		if err := t.rejected[origin]; err != nil {
			return t.resolve(record, &Failure{origin, Producing, "output", err})
		}
	}
	return t.run(record, in.headTime, in.sources[0].Step, in.forward)
}

func (t *Task) decode(in *Input) *Failure {
	record := in.queue[0]
	for i, s := range in.sources {
		var at int64
		err := protect(func() (err error) { at, err = s.Decode(record); return err })
		if err == nil && at < 0 {
			err = fmt.Errorf("its timestamp, %d, is before 1970", at)
		}
		if err != nil {
			return &Failure{Origin{record.Topic, record.Partition, record.Offset}, Decoding, s.Step, err}
		}
		if i == 0 {
			in.headTime = at
		}
	}
	in.decoded = true
	return nil
}

func (t *Task) pop(in *Input) {
	record := in.queue[0]
	t.records++
	t.lastRecord = Origin{record.Topic, record.Partition, record.Offset}
	in.queue[0] = nil
	in.queue, in.decoded = in.queue[1:], false
}

// waitedEnough decides whether to go on although an input is empty.
func (t *Task) waitedEnough() bool {
	if t.Env.MaxIdle < 0 {
		return true
	}
	for _, in := range t.inputs {
		if len(in.queue) == 0 && !in.feed.CaughtUp() {
			t.idleSince = time.Time{}
			return false
		}
	}
	if t.Env.MaxIdle == 0 {
		return true
	}
	now := t.Env.Now()
	if t.idleSince.IsZero() {
		t.idleSince = now
	}
	return now.Sub(t.idleSince) >= t.Env.MaxIdle
}

// Drained reports whether the task has processed all that the broker is known
// to hold for it.
func (t *Task) Drained() bool {
	for _, in := range t.inputs {
		if len(in.queue) > 0 || !in.feed.CaughtUp() {
			return false
		}
	}
	return true
}
