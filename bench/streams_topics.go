package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// jobTopics writes one application's input and checks its output. The trial's
// topic is the output.
type jobTopics struct {
	*trial
	job
	id     string
	feeder *kgo.Client
	// sent and checked count events.
	sent, checked int64
	// inputEnds is the offset after the last event, by input and partition.
	inputEnds  [2][jobPartitions]int64
	outputRead [jobPartitions]int64
	counts     map[cell]int64
}

func newJobTopics(t *trial, j job) (*jobTopics, error) {
	jt := &jobTopics{trial: t, job: j, id: t.topic, counts: make(map[cell]int64)}
	t.topic += outSuffix
	var err error
	jt.feeder, err = t.connect(kgo.TransactionalID(jt.id+"-feeder"), kgo.TransactionTimeout(sampleSlack),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(100_000))
	t.admin = kadm.NewClient(jt.feeder)
	return jt, err
}

// create also gives a keyed count all its keys, through its changelog, which
// is quicker than counting them and leaves the least to restore.
func (t *jobTopics) create(ctx context.Context) error {
	create := func(suffix, policy string) error {
		_, err := t.admin.CreateTopic(ctx, jobPartitions, 1, map[string]*string{"cleanup.policy": &policy}, t.id+suffix)
		return err
	}
	for _, suffix := range append(t.inputs(), outSuffix) {
		if err := create(suffix, "delete"); err != nil {
			return err
		}
	}
	// Kafka confirms a topic before its broker has heard of it.
	if err := await(ctx, "the topics", func() (bool, error) { _, err := t.outputEnds(ctx); return true, err }); err != nil {
		return err
	}
	if t.steps != countSteps {
		return nil
	}
	const changelog = "-" + countsStore + "-changelog"
	if err := cmp.Or(create(changelog, "compact"), t.feeder.BeginTransaction()); err != nil {
		return err
	}
	var first kgo.FirstErrPromise
	topic, count := t.id+changelog, binary.BigEndian.AppendUint64(nil, seededCount)
	for key := range t.keys {
		t.feeder.Produce(ctx, placed(topic, key, count, eventTime(0)), first.Promise())
	}
	if err := cmp.Or(t.feeder.Flush(ctx), first.Err()); err != nil {
		return err
	}
	return t.release(ctx)
}

var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

func placed(topic string, key int64, value []byte, at time.Time) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: keyBytes(key), Value: value, Timestamp: at}
	r.Partition = int32(javaPartitioner.Partition(r, jobPartitions))
	return r
}

// stage writes about that many events in a transaction that it leaves open. So
// the application sees none until release, and never competes with the writer.
// It returns the number of records.
func (t *jobTopics) stage(ctx context.Context, events int64) (records int64, err error) {
	events += eventsPerMs - events%eventsPerMs
	if err := t.feeder.BeginTransaction(); err != nil {
		return 0, err
	}
	var failure error // the client calls promises one at a time
	for input, suffix := range t.inputs() {
		topic := t.id + suffix
		promise := func(r *kgo.Record, err error) {
			failure, t.inputEnds[input][r.Partition] = cmp.Or(failure, err), r.Offset+1
		}
		for event := t.sent; event < t.sent+events; event++ {
			t.feeder.Produce(ctx, placed(topic, t.key(event), eventValue(event, input), eventTime(event)), promise)
		}
		if t.steps == joinSteps {
			for _, r := range closers(topic, input, eventTime(t.sent+events)) {
				t.feeder.Produce(ctx, r, func(_ *kgo.Record, err error) { failure = cmp.Or(failure, err) })
			}
		}
	}
	t.sent += events
	if err := t.feeder.Flush(ctx); err != nil {
		return 0, err
	}
	return events * int64(len(t.inputs())), failure
}

// closers returns a record for each partition that matches nothing. A join takes
// an input's last record only once it sees a later one in the other.
func closers(topic string, input int, at time.Time) (records [jobPartitions]*kgo.Record) {
	for key := int64(-1 - input); slices.Contains(records[:], nil); key -= 2 {
		r := placed(topic, key, eventValue(0, 0), at)
		records[r.Partition] = r
	}
	return records
}

func (t *jobTopics) release(ctx context.Context) error {
	return t.feeder.EndTransaction(ctx, kgo.TryCommit)
}

func (t *jobTopics) send(ctx context.Context, events int64) error {
	if _, err := t.stage(ctx, events); err != nil {
		return err
	}
	return t.release(ctx)
}

// await polls until done says so. An error from it ends only that try, since
// a new group or topic is briefly unknown.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	for {
		ok, err := done()
		if ok && err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w (last error: %v)", what, context.Cause(ctx), err) //nolint:errorlint // it may be nil
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// awaitCommitted waits until the application has committed every event.
func (t *jobTopics) awaitCommitted(ctx context.Context) error {
	return await(ctx, "the input to be committed", func() (bool, error) {
		committed, err := t.admin.FetchOffsets(ctx, t.id)
		for input, suffix := range t.inputs() {
			for partition, end := range t.inputEnds[input] {
				if o, _ := committed.Lookup(t.id+suffix, int32(partition)); max(o.At, 0) < end {
					return false, err
				}
			}
		}
		return true, err
	})
}

// outputEnds includes what is not committed.
func (t *jobTopics) outputEnds(ctx context.Context) (ends [jobPartitions]int64, err error) {
	listed, err := t.admin.ListEndOffsets(ctx, t.topic)
	if err := cmp.Or(err, listed.Error()); err != nil {
		return ends, err
	}
	listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
	return ends, nil
}

func (t *jobTopics) readOutput(from [jobPartitions]int64, opts ...kgo.Opt) (*kgo.Client, error) {
	offsets := make(map[int32]kgo.Offset)
	for partition, offset := range from {
		offsets[int32(partition)] = kgo.NewOffset().At(offset)
	}
	return t.connect(append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.topic: offsets}))...)
}

// checkOutput fails unless the events sent since the last check have had
// exactly their effect.
func (t *jobTopics) checkOutput(ctx context.Context) error {
	ends, err := t.settledEnds(ctx)
	if err != nil {
		return err
	}
	reader, err := t.readOutput(t.outputRead, kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer reader.Close()
	audit := t.audit(t.checked, t.sent, t.counts)
	t.checked = t.sent
	for partition, end := range ends {
		for t.outputRead[partition] < end.Offset {
			fetches := reader.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("reading the output: %w", err)
			}
			for r := range fetches.RecordsAll() {
				if t.outputRead[r.Partition] = r.Offset + 1; r.Attrs.IsControl() {
					continue
				}
				if err := audit.see(r); err != nil {
					return fmt.Errorf("output partition %d, offset %d: %w", r.Partition, r.Offset, err)
				}
			}
		}
	}
	return audit.complete()
}
