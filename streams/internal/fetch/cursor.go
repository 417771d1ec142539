package fetch

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/cluster"
)

// A Cursor reads one partition. Take and Next are for one goroutine at a time.
type Cursor struct {
	fetcher   *Fetcher
	partition cluster.Partition
	topicID   [16]byte
	wake      chan struct{}

	// Guarded by the fetcher's lock.
	leader        int32
	failures      int
	served        int64 // the fetcher's turn when the cursor last got its fill
	fetchOffset   int64 // the offset after batches
	batches       [][]byte
	bufferedBytes int64
	stableEnd     int64
	known         bool // the last request succeeded, so stableEnd is fresh
	err           error

	// The reader's.
	open  batchReader
	space slab
	next  atomic.Int64
}

// Open starts reading a partition from offset. It signals wake, which needs a
// buffer of one, whenever Take or CaughtUp may have something new to say.
func (f *Fetcher) Open(partition cluster.Partition, topicID [16]byte, offset int64, wake chan struct{}) *Cursor {
	c := &Cursor{fetcher: f, partition: partition, topicID: topicID, wake: wake, leader: noLeader, fetchOffset: offset}
	c.next.Store(offset)
	f.mu.Lock()
	f.cursors[c] = struct{}{}
	f.mu.Unlock()
	Signal(f.kick)
	return c
}

// Close stops fetching for the cursor.
func (c *Cursor) Close() {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	delete(c.fetcher.cursors, c)
}

// Take returns some of the records that have arrived, and the offset to read
// after them. It does not wait. The next call reuses the records, but not the
// bytes that they point to.
func (c *Cursor) Take() (records []*kgo.Record, next int64, err error) {
	next = c.next.Load()
	for len(records) == 0 && err == nil {
		if c.open.done() {
			batch, end, failure := c.pop()
			if batch == nil {
				c.space = slab{} // a quiet partition holds no memory
				c.next.Store(end)
				return nil, end, failure
			}
			c.open, err = openBatch(batch, c.fetcher.decompressor)
		}
		if err == nil {
			records, err = c.open.read(&c.space, c.partition, next)
		}
	}
	if err != nil {
		return nil, next, cluster.Permanent(fmt.Errorf("reading %s at offset %d: %w", c.partition, next, err))
	}
	next = records[len(records)-1].Offset + 1
	c.next.Store(next)
	return records, next, nil
}

// pop returns the next batch or, if there is none, where fetching has got to.
func (c *Cursor) pop() (batch []byte, end int64, err error) {
	f := c.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(c.batches) == 0 {
		return nil, c.fetchOffset, c.err
	}
	batch, c.batches[0], c.batches = c.batches[0], nil, c.batches[1:]
	if c.bufferedBytes >= f.partitionBytes() {
		Signal(f.kick)
	}
	c.bufferedBytes -= int64(len(batch))
	return batch, 0, nil
}

// CaughtUp reports whether all committed records have been taken, as of the
// broker's last answer.
func (c *Cursor) CaughtUp() bool {
	lag, known := c.Lag()
	return known && lag == 0
}

// Lag returns how many offsets lie between the reader and the last stable
// offset, and whether the broker's last answer confirms that.
func (c *Cursor) Lag() (lag int64, known bool) {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	return max(c.stableEnd-c.next.Load(), 0), c.known
}

// ReadTo calls f with the records before end, and returns once it has passed
// end or f returns false.
func (c *Cursor) ReadTo(ctx context.Context, end int64, f func(*kgo.Record) bool) error {
	for {
		records, next, err := c.Take()
		for _, r := range records {
			if r.Offset >= end || !f(r) {
				return nil
			}
		}
		if next >= end || err != nil {
			return err
		}
		if len(records) == 0 {
			select {
			case <-c.wake:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}
