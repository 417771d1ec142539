//go:build interop

package interop

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// partitions is the size of every topic that createTopics makes.
const partitions = 3

// values are a topic's values, by partition and in order.
type values [partitions][]string

// orders returns n distinct values that compress well and are not all ASCII.
func orders(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = order(i)
	}
	return all
}

func order(i int) string { return fmt.Sprintf("café order, 주문, café order number %d", i) }

// dealt spreads lines over the partitions as the produce command does.
func dealt(lines []string) (v values) {
	for i, line := range lines {
		v[i%partitions] = append(v[i%partitions], line)
	}
	return v
}

func valuesOf(records []*kgo.Record) (v values) {
	for _, r := range records {
		v[r.Partition] = append(v[r.Partition], string(r.Value))
	}
	return v
}

// wantExact fails on any loss, duplicate or change of order.
func wantExact(t *testing.T, what string, got, want values) {
	t.Helper()
	for p := range partitions {
		wantLines(t, fmt.Sprintf("%s, partition %d", what, p), got[p], want[p])
	}
}

func wantLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	t.Errorf("%s: got %d, want %d; after %d alike\n got %q\nwant %q",
		what, len(got), len(want), same, got[same:min(same+3, len(got))], want[same:min(same+3, len(want))])
}

func (c *cluster) createTopics(topics ...string) {
	c.t.Helper()
	created, err := c.admin.CreateTopics(c.ctx(), partitions, 1, nil, topics...)
	check(c.t, err)
	check(c.t, created.Error())
	for _, topic := range topics {
		c.offsets(c.admin.ListEndOffsets, topic)
	}
}

// offsets asks list until every partition of topic answers.
func (c *cluster) offsets(list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string) map[int32]int64 {
	c.t.Helper()
	ctx := c.ctx()
	for {
		listed, err := list(ctx, topic)
		if err == nil {
			err = listed.Error()
		}
		if err == nil && len(listed[topic]) > 0 {
			at := map[int32]int64{}
			listed.Each(func(o kadm.ListedOffset) { at[o.Partition] = o.Offset })
			return at
		}
		select {
		case <-ctx.Done():
			c.t.Fatalf("list the offsets of %s: %v", topic, err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// heldBack counts the offsets of topic that open transactions hide.
func (c *cluster) heldBack(topic string) (n int64) {
	c.t.Helper()
	stable := c.offsets(c.admin.ListCommittedOffsets, topic)
	for p, end := range c.offsets(c.admin.ListEndOffsets, topic) {
		n += end - stable[p]
	}
	return n
}

// read returns topic's records, without markers, up to its present end. At
// read_committed it waits for open transactions.
func (c *cluster) read(topic string, isolation kgo.IsolationLevel) []*kgo.Record {
	c.t.Helper()
	starts, ends := c.offsets(c.admin.ListStartOffsets, topic), c.offsets(c.admin.ListEndOffsets, topic)
	from := map[int32]kgo.Offset{}
	for p, end := range ends {
		if starts[p] < end {
			from[p] = kgo.NewOffset().AtStart()
		}
	}
	client := c.client(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}),
		kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond),
	)
	defer client.Close()
	var records []*kgo.Record
	reached := map[int32]bool{}
	for ctx := c.ctx(); len(reached) < len(from); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			c.t.Fatalf("read %s up to %v: %v", topic, ends, err)
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() && r.Offset < ends[r.Partition] {
				records = append(records, r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				reached[r.Partition] = true
			}
		}
	}
	return records
}

// write deals lines over topic's partitions.
func (c *cluster) write(client *kgo.Client, topic string, lines []string) {
	c.t.Helper()
	records := make([]*kgo.Record, len(lines))
	for i, line := range lines {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: []byte(line)}
	}
	check(c.t, client.ProduceSync(c.ctx(), records...).FirstErr())
}

// transact writes lines in a transaction that it leaves open.
func (c *cluster) transact(id, topic string, lines []string) *kgo.Client {
	c.t.Helper()
	client := c.client(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
	check(c.t, client.BeginTransaction())
	c.write(client, topic, lines)
	return client
}

// feed keeps dealing orders over topic, through broker crashes, until stop is
// called. That checks the topic against what was acknowledged and returns it.
func (c *cluster) feed(topic string) (stop func() []*kgo.Record) {
	client := c.client()
	var (
		wg      sync.WaitGroup
		sent    []string
		failure error
	)
	feeding, cancel := context.WithCancel(c.t.Context())
	wg.Go(func() {
		for feeding.Err() == nil && failure == nil {
			var round []*kgo.Record
			for p := range int32(partitions) {
				value := order(len(sent))
				sent = append(sent, value)
				round = append(round, &kgo.Record{Topic: topic, Partition: p, Value: []byte(value)})
			}
			failure = client.ProduceSync(c.t.Context(), round...).FirstErr()
			time.Sleep(40 * time.Millisecond) // the pace of the input
		}
	})
	c.t.Cleanup(func() { cancel(); client.Close(); wg.Wait() })
	return func() []*kgo.Record {
		c.t.Helper()
		cancel()
		wg.Wait()
		check(c.t, failure)
		records := c.read(topic, kgo.ReadCommitted())
		wantExact(c.t, topic, valuesOf(records), dealt(sent))
		return records
	}
}
