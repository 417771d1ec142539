package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// trial is one sample's topic and clients on one broker.
type trial struct {
	server
	shape
	duration time.Duration
	dir      string
	topic    string // also names the group and the transactional ids
	extra    []kgo.Opt
	admin    *kadm.Client
	writers  []*writer
}

// shape describes a trial's topic and producers.
type shape struct {
	producers, partitions, valueBytes int
	transactional, offsets            bool
}

func newTrial(s server, duration time.Duration, dir string) *trial {
	return &trial{server: s, duration: duration, dir: dir, topic: "bench-" + rand.Text()}
}

func (t *trial) addrs() (addrs []string) {
	for _, b := range t.brokers {
		addrs = append(addrs, b.Addr())
	}
	return addrs
}

// connect gives every broker the same client, apart from a tuned one's back-offs.
func (t *trial) connect(opts ...kgo.Opt) (*kgo.Client, error) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5) // the last to name topics
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(t.addrs()...),
		kgo.MaxVersions(versions),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.UnknownTopicRetries(-1),
	}, t.clientOptions(), t.extra, opts)...)
}

// prepare creates the topic and its writers. Each has committed once, so that
// no sample pays for connecting or for a producer id.
func (t *trial) prepare(ctx context.Context, s shape) ([]*writer, error) {
	t.shape = s
	client, err := t.connect()
	if err != nil {
		return nil, err
	}
	t.admin = kadm.NewClient(client)
	if _, err := t.admin.CreateTopic(ctx, int32(s.partitions), int16(len(t.brokers)), nil, t.topic); err != nil {
		return nil, fmt.Errorf("creating a topic: %w", err)
	}
	for id := range s.producers {
		w := &writer{trial: t, id: id}
		if err := w.connect(); err != nil {
			return nil, err
		}
		t.writers = append(t.writers, w)
	}
	return t.writers, inParallel(t.writers, func(w *writer) error { return w.touchAll(ctx, s.offsets) })
}

func inParallel(writers []*writer, f func(*writer) error) error {
	errs := make([]error, len(writers))
	var wg sync.WaitGroup
	for i, w := range writers {
		wg.Go(func() { errs[i] = f(w) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// records counts what has been committed.
func (t *trial) records() (n int64) {
	for _, w := range t.writers {
		n += w.committed * int64(t.partitions)
	}
	return n
}

// check fails unless a reader gets exactly what was committed, in order.
func (t *trial) check(ctx context.Context) error {
	ends, err := t.settledEnds(ctx)
	if err != nil {
		return err
	}
	if err := t.readBack(ctx, ends); err != nil || !t.offsets {
		return err
	}
	for _, w := range t.writers {
		got, err := t.admin.FetchOffsets(kadm.RequireStable(ctx), w.group())
		if err := errors.Join(err, got.Error()); err != nil {
			return err
		}
		if o, _ := got.Lookup(t.topic, w.inputPartition()); o.At != w.committed {
			return fmt.Errorf("producer %d committed offset %d, but its group has %d", w.id, w.committed, o.At)
		}
	}
	return nil
}

// settledEnds waits for the last markers, which Kafka writes after it answers.
func (t *trial) settledEnds(ctx context.Context) (map[int32]kadm.ListedOffset, error) {
	for {
		stable, stableErr := t.admin.ListCommittedOffsets(ctx, t.topic)
		ends, err := t.admin.ListEndOffsets(ctx, t.topic)
		err = cmp.Or(stableErr, stable.Error(), err, ends.Error())
		if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok {
			err = shards.Errs[0].Err
		}
		if err != nil && !kerr.IsRetriable(err) { // a node that has just started knows no leader
			return nil, err
		}
		settled := err == nil
		ends.Each(func(end kadm.ListedOffset) { settled = settled && stable[t.topic][end.Partition].Offset == end.Offset })
		if settled {
			return ends[t.topic], nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (t *trial) readBack(ctx context.Context, ends map[int32]kadm.ListedOffset) error {
	client, err := t.connect(kgo.ConsumeTopics(t.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxPartitionBytes(4<<20))
	if err != nil {
		return err
	}
	defer client.Close()
	next := make([]int64, t.producers*t.partitions)
	for unfinished := t.partitions; unfinished > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading back: %w", err)
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 == ends[r.Partition].Offset {
				unfinished--
			}
			if r.Attrs.IsControl() {
				continue
			}
			if len(r.Value) != t.valueBytes || int(binary.BigEndian.Uint32(r.Value)) >= t.producers {
				return fmt.Errorf("partition %d, offset %d holds a record that nobody wrote", r.Partition, r.Offset)
			}
			id, number := int(binary.BigEndian.Uint32(r.Value)), int64(binary.BigEndian.Uint64(r.Value[idBytes:]))
			want := &next[id*t.partitions+int(r.Partition)]
			if number != *want || !bytes.Equal(r.Value[stampBytes:], filler(number, t.valueBytes)) {
				return fmt.Errorf("partition %d, offset %d holds record %d of producer %d, want record %d, intact", r.Partition, r.Offset, number, id, *want)
			}
			*want++
		}
	}
	for i, got := range next {
		if w := t.writers[i/t.partitions]; got != w.committed {
			return fmt.Errorf("partition %d holds %d records of producer %d, which committed %d", i%t.partitions, got, w.id, w.committed)
		}
	}
	return nil
}

func (t *trial) disconnect() {
	for _, w := range t.writers {
		w.client.Close()
	}
	if t.admin != nil {
		t.admin.Close()
	}
}

func (t *trial) finish(ctx context.Context) error {
	defer t.disconnect()
	if t.admin == nil {
		return nil
	}
	if _, err := t.admin.DeleteTopic(ctx, t.topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("deleting the topic: %w", err)
	}
	return nil
}
