package task

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/state"
)

// AnyPartition leaves the choice of partition to the key's hash.
const AnyPartition int32 = -1

const (
	// recordBytes is the memory that a record takes besides its contents.
	recordBytes = 208
	// recordFramingBytes is more than a batch of one record adds to its
	// contents, with a topic name of any length.
	recordFramingBytes = 512
	headerFramingBytes = 10
)

// With a key, this is Java's default partitioner, and it keeps no state.
var murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")

// PartitionOf returns the partition that Java's producer picks for a key.
func PartitionOf(key []byte, partitions int32) int32 {
	if partitions == 1 {
		return 0
	}
	if key == nil {
		key = []byte{}
	}
	r := spareRecords.Get().(*kgo.Record)
	r.Key = key
	partition := murmur2.Partition(r, int(partitions))
	r.Key = nil
	spareRecords.Put(r)
	return int32(partition)
}

// spareRecords holds zero records. A record is often larger than its contents.
var spareRecords = sync.Pool{New: func() any { return new(kgo.Record) }}

// Recycle takes back a record of a commit that nothing will use again.
func Recycle(r *kgo.Record) {
	*r = kgo.Record{}
	spareRecords.Put(r)
}

// Send adds a record to the task's output. It keeps key and value, and copies
// the headers, which later steps may change.
func (t *Task) Send(topic string, partition int32, key, value []byte, at int64, headers []kgo.RecordHeader) error {
	if at < 0 {
		return t.Blame(Producing, fmt.Errorf("a record for topic %s has a time before 1970; set Record.Time", topic))
	}
	r := spareRecords.Get().(*kgo.Record)
	r.Topic, r.Partition, r.Timestamp = topic, partition, time.UnixMilli(at)
	r.Key, r.Value, r.Headers = key, value, CloneHeaders(headers)
	if err := t.send(r); err != nil {
		return t.Blame(Producing, err)
	}
	return nil
}

// CloneHeaders returns a copy that shares no memory with headers.
func CloneHeaders(headers []kgo.RecordHeader) []kgo.RecordHeader {
	if len(headers) == 0 {
		return nil
	}
	headers = slices.Clone(headers)
	for i := range headers {
		headers[i].Value = slices.Clone(headers[i].Value)
	}
	return headers
}

func (t *Task) send(r *kgo.Record) error {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + headerFramingBytes
	}
	if size+recordFramingBytes > t.Env.MaxRecordBytes {
		return t.tooLarge(r.Topic, size)
	}
	partitions, err := t.Env.Partitions(r.Topic)
	switch {
	case err != nil:
		return err
	case r.Partition == AnyPartition && r.Key == nil:
		// Records without keys keep their order and their spread.
		r.Partition = t.ID.Partition % partitions
	case r.Partition == AnyPartition:
		r.Partition = int32(murmur2.Partition(r, int(partitions)))
	case r.Partition < 0 || r.Partition >= partitions:
		return fmt.Errorf("topic %s has %d partitions, so none is number %d", r.Topic, partitions, r.Partition)
	}
	t.output = append(t.output, r)
	t.pendingBytes += int64(size + recordBytes)
	t.dirty = true
	return nil
}

func (t *Task) tooLarge(topic string, size int) error {
	return fmt.Errorf("a record of %d bytes is too large for topic %s; the limit, with framing, is Config.MaxRecordBytes, %d",
		size, topic, t.Env.MaxRecordBytes)
}

// PendingBytes estimates the memory taken since the last Seal by output,
// staged writes and newly cached values.
func (t *Task) PendingBytes() int64 { return t.pendingBytes }

// A Commit is all that a task did between two barriers. It shares nothing
// changeable with the task, so the task can go on while it is written.
type Commit struct {
	Task   ID
	Output []*kgo.Record
	Stores []StoreCommit
	// Offsets has every input, moved or not. Committing them is what fences
	// a task that has lost its partitions and woke only for a timer.
	Offsets []Offset

	// Records counts the input records, and Last is the last of them.
	Records int
	Last    Origin
	// Timers says that a wall-clock timer wrote some of Output.
	Timers bool
}

// A StoreCommit is the last write to each changed key of one store.
type StoreCommit struct {
	Shard *state.Shard
	state.Changes
	Log []*kgo.Record // for the changelog
}

// An Offset is the next record to read from one of a task's inputs.
type Offset struct {
	Topic    string
	Offset   int64
	Metadata string
}

// TakeOutput hands over the output alone, for sending ahead of a commit. It
// returns nil if there is none.
func (t *Task) TakeOutput() *Commit {
	if len(t.output) == 0 || t.broken {
		return nil
	}
	c := &Commit{Task: t.ID, Output: t.output, Records: t.records, Last: t.lastRecord, Timers: t.timersFired}
	for _, r := range t.output {
		t.pendingBytes -= int64(len(r.Key) + len(r.Value) + recordBytes)
	}
	t.output = nil
	return c
}

// Seal hands over what there is to commit, or nil. The commit before must have
// reached the shards; if it failed, the task must be closed instead.
func (t *Task) Seal() (*Commit, error) {
	if t.broken {
		return nil, nil
	}
	for _, h := range t.beforeCommit {
		if err := t.run(nil, max(t.streamTime, 0), h.step, h.run); err != nil {
			t.broken = true
			return nil, err
		}
	}
	c := &Commit{Task: t.ID, Output: t.output, Records: t.records, Last: t.lastRecord, Timers: t.timersFired}
	dirty := t.dirty
	for _, s := range t.stores {
		s.Settle()
		changes := s.Seal()
		dirty = dirty || len(changes.Writes) > 0
		c.Stores = append(c.Stores, StoreCommit{s.Shard, changes, t.changelog(s.Shard.Spec, changes.Writes)})
	}
	for _, in := range t.inputs {
		dirty = dirty || in.position() != in.sealed
		in.sealed = in.position()
	}
	t.output = make([]*kgo.Record, 0, len(t.output))
	t.pendingBytes, t.records = 0, 0
	t.dirty, t.wantsCommit, t.timersFired = false, false, false
	if !dirty {
		return nil, nil
	}
	metadata := t.metadata()
	for _, in := range t.inputs {
		c.Offsets = append(c.Offsets, Offset{in.Topic, in.sealed, metadata})
	}
	return c, nil
}

// Touch makes the next Seal return a commit even if nothing has changed.
func (t *Task) Touch() { t.dirty = true }

func (t *Task) changelog(spec *state.Spec, writes []state.Write) []*kgo.Record {
	if spec.Borrowed {
		return nil
	}
	log := make([]*kgo.Record, 0, len(writes))
	for _, w := range writes {
		if spec.ToLog != nil {
			var logged bool
			if w, logged = spec.ToLog(w); !logged {
				continue
			}
		}
		r := spareRecords.Get().(*kgo.Record)
		r.Topic, r.Partition, r.Timestamp = spec.Changelog, t.ID.Partition, time.UnixMilli(w.Time)
		r.Key, r.Value = w.Key, w.Value
		log = append(log, r)
	}
	return log
}
