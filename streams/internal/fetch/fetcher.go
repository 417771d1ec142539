// Package fetch reads committed records from many partitions within a budget
// of memory.
//
// It sends its own Fetch requests because the client's consumer hides what
// tasks and restores depend on: the end of a partition that has no new records,
// and a position that passes markers, aborted records and compacted gaps. It
// also decodes all that it has buffered, and refetches after a pause.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/streams/internal/cluster"
)

const (
	// A broker gets one request at a time, so a partition that is left out of
	// one waits for it to end. Hence the short wait while any is left out.
	longWait, shortWait = 100 * time.Millisecond, 5 * time.Millisecond

	minPartitionBytes, maxPartitionBytes = 16 << 10, 1 << 20

	noLeader = -1
)

// ErrOutOfRange says that a cursor's offset is not in the partition's log.
var ErrOutOfRange = errors.New("the offset is out of range")

// A Fetcher fills cursors.
type Fetcher struct {
	client       *cluster.Client
	budgetBytes  int64
	decompressor kgo.Decompressor
	// onUnknownTopic is called when a broker does not know a cursor's topic.
	onUnknownTopic func()
	kick           chan struct{}

	mu      sync.Mutex // guards the rest, and the cursors' shared fields
	cursors map[*Cursor]struct{}
	busy    map[int32]bool // brokers with a request in flight; noLeader for a lookup
	turn    int64
}

// New returns a fetcher that buffers about budgetBytes, but at least one batch
// for each cursor.
func New(client *cluster.Client, budgetBytes int64, onUnknownTopic func()) *Fetcher {
	return &Fetcher{
		client: client, budgetBytes: budgetBytes, onUnknownTopic: onUnknownTopic,
		decompressor: kgo.DefaultDecompressor(), kick: make(chan struct{}, 1),
		cursors: make(map[*Cursor]struct{}), busy: make(map[int32]bool),
	}
}

// Signal wakes whoever waits on c, which must have a buffer of one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Run fetches until ctx ends.
func (f *Fetcher) Run(ctx context.Context) {
	var requests sync.WaitGroup
	defer requests.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.kick:
		}
		for broker, r := range f.plan() {
			requests.Go(func() {
				if broker == noLeader {
					f.findLeaders(ctx, r.cursors)
				} else {
					f.fetch(ctx, broker, r)
				}
				f.mu.Lock()
				delete(f.busy, broker)
				f.mu.Unlock()
				Signal(f.kick)
			})
		}
	}
}

type request struct {
	cursors []*Cursor
	wait    time.Duration
}

// partitionBytes is how much a cursor asks for whenever it holds less.
func (f *Fetcher) partitionBytes() int64 {
	return min(max(f.budgetBytes/int64(2*max(len(f.cursors), 1)), minPartitionBytes), maxPartitionBytes)
}

// plan returns a request for each idle broker that has cursors to fill.
func (f *Fetcher) plan() map[int32]*request {
	f.mu.Lock()
	defer f.mu.Unlock()
	var waiting []*Cursor
	for c := range f.cursors {
		if c.err == nil && !f.busy[c.leader] {
			waiting = append(waiting, c)
		}
	}
	// Only a response's first batch may exceed the limits, so all take turns
	// at the front.
	slices.SortFunc(waiting, func(a, b *Cursor) int { return cmp.Compare(a.served, b.served) })
	requests := make(map[int32]*request)
	asked := make(map[cluster.Partition]bool)
	for _, c := range waiting {
		r := requests[c.leader]
		if r == nil {
			r = &request{wait: longWait}
			requests[c.leader] = r
		}
		if c.leader != noLeader && (c.bufferedBytes >= f.partitionBytes() || asked[c.partition]) {
			r.wait = min(r.wait, shortWait)
			continue
		}
		if !c.known {
			r.wait = 0
		}
		r.cursors = append(r.cursors, c)
		asked[c.partition] = c.leader != noLeader
	}
	for broker, r := range requests {
		if len(r.cursors) == 0 {
			delete(requests, broker)
		} else {
			f.busy[broker] = true
		}
	}
	return requests
}

func (f *Fetcher) findLeaders(ctx context.Context, cursors []*Cursor) {
	var names []string
	f.mu.Lock()
	failures := cursors[0].failures
	for _, c := range cursors {
		names = append(names, c.partition.Topic)
		failures = min(failures, c.failures)
	}
	f.mu.Unlock()
	if failures > 0 && cluster.Sleep(ctx, cluster.Backoff(failures)) != nil {
		return
	}
	slices.Sort(names)
	topics, err := f.client.Topics(ctx, slices.Compact(names))

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range cursors {
		topic := topics[c.partition.Topic]
		switch {
		case err != nil:
			c.fail(err)
		case topic.ID != c.topicID || int(c.partition.Number) >= len(topic.Leaders):
			f.onUnknownTopic()
			c.failures++
		default:
			if c.leader = topic.Leaders[c.partition.Number]; c.leader == noLeader {
				c.failures++
			}
		}
	}
}

func (f *Fetcher) fetch(ctx context.Context, broker int32, r *request) {
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.IsolationLevel = int32(r.wait.Milliseconds()), 1, 1
	req.MaxBytes = int32(min(max(f.budgetBytes/2, maxPartitionBytes), 50<<20))
	f.mu.Lock()
	for _, c := range r.cursors {
		// A topic may appear more than once, which keeps the partitions' order.
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != c.partition.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: c.partition.Topic, TopicID: c.topicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = c.partition.Number, c.fetchOffset, int32(f.partitionBytes())
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, p)
	}
	f.mu.Unlock()

	resp, err := req.RequestWith(ctx, f.client.Broker(int(broker)))
	type key struct {
		name      string
		id        [16]byte
		partition int32
	}
	answers := make(map[key]*kmsg.FetchResponseTopicPartition)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				answers[key{t.Topic, t.TopicID, p.Partition}] = &t.Partitions[i]
			}
		}
	}
	for _, c := range r.cursors {
		// A response names its topics by id from version 13 on.
		answer := cmp.Or(answers[key{id: c.topicID, partition: c.partition.Number}],
			answers[key{name: c.partition.Topic, partition: c.partition.Number}])
		f.deliver(c, answer, err)
	}
}

// deliver gives a cursor its part of a response, if there is one.
func (f *Fetcher) deliver(c *Cursor, answer *kmsg.FetchResponseTopicPartition, err error) {
	var batches [][]byte
	next := c.fetchOffset // only this request's goroutine changes it
	if err == nil && answer != nil {
		if err = kerr.ErrorForCode(answer.ErrorCode); err == nil {
			batches, next, err = committedBatches(answer, next)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		c.fail(err)
		return
	}
	if answer == nil {
		return // a throttled response is empty
	}
	news := !c.known || next != c.fetchOffset || c.stableEnd != answer.LastStableOffset
	if next != c.fetchOffset || next >= answer.LastStableOffset {
		f.turn++
		c.served = f.turn
	}
	c.known, c.failures = true, 0
	c.fetchOffset, c.stableEnd = next, answer.LastStableOffset
	c.batches = append(c.batches, batches...)
	for _, b := range batches {
		c.bufferedBytes += int64(len(b))
	}
	if news {
		Signal(c.wake)
	}
}

// fail ends the cursor, or has its leader looked up again.
func (c *Cursor) fail(err error) {
	c.known, c.leader = false, noLeader
	c.failures++
	if errors.Is(err, kerr.OffsetOutOfRange) {
		err = ErrOutOfRange
	} else if !cluster.IsPermanent(err) {
		return
	}
	c.err = fmt.Errorf("reading %s at offset %d: %w", c.partition, c.fetchOffset, err)
	Signal(c.wake)
}
