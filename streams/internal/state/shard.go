package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// timeBytes is the length of the timestamp before each stored value.
const timeBytes = 8

// A Shard is the committed contents of one partition of a store. Any goroutine
// may read it; one at a time may write each changelog partition into it.
type Shard struct {
	Spec   *Spec
	db     *pebble.DB
	prefix []byte
}

// A Checkpoint says how much of a changelog partition a shard holds. It is
// written in the same batch as the data it describes.
type Checkpoint struct {
	TopicID [16]byte
	// Offset is the next changelog record to apply.
	Offset int64
	// CaughtUp is when the shard last lacked nothing, in Unix milliseconds.
	CaughtUp int64
	// Latest is the largest timestamp written.
	Latest int64
}

func (s *Shard) key(key []byte) []byte { return slices.Concat(s.prefix, key) }

// Get returns a copy of what key holds. Its Value is nil if there is nothing.
func (s *Shard) Get(key []byte) (Write, error) {
	stored, closer, err := s.db.Get(s.key(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return Write{Key: key}, nil
	} else if err != nil {
		return Write{}, wrap(err)
	}
	defer closer.Close()
	return parseStored(key, stored), nil
}

func parseStored(key, stored []byte) Write {
	return Write{key, bytes.Clone(stored[timeBytes:]), int64(binary.BigEndian.Uint64(stored))}
}

// Scan yields copies of the entries in span, as they were when it began.
func (s *Shard) Scan(span Span) iter.Seq2[Write, error] {
	return func(yield func(Write, error) bool) {
		if span.empty() {
			return
		}
		it, err := s.db.NewIter(nil)
		if err != nil {
			yield(Write{}, wrap(err))
			return
		}
		defer it.Close()
		c := s.seek(it, span)
		for ; c.valid; c.next() {
			if !yield(c.write(), nil) {
				return
			}
		}
		if err := it.Error(); err != nil {
			yield(Write{}, wrap(err))
		}
	}
}

func (s Span) empty() bool { return s.To != nil && bytes.Compare(s.From, s.To) >= 0 }

// A cursor walks a span of a shard. The zero cursor is at its end.
type cursor struct {
	it      *pebble.Iterator
	skip    int // the length of the shard's prefix
	reverse bool
	valid   bool
}

func (s *Shard) seek(it *pebble.Iterator, span Span) cursor {
	upper := PrefixEnd(s.prefix)
	if span.To != nil {
		upper = s.key(span.To)
	}
	it.SetBounds(s.key(span.From), upper)
	c := cursor{it: it, skip: len(s.prefix), reverse: span.Reverse}
	if c.reverse {
		c.valid = it.Last()
	} else {
		c.valid = it.First()
	}
	return c
}

func (c *cursor) next() {
	if c.reverse {
		c.valid = c.it.Prev()
	} else {
		c.valid = c.it.Next()
	}
}

func (c *cursor) err() error {
	if c.it == nil {
		return nil
	}
	return c.it.Error()
}

func (c *cursor) key() []byte { return c.it.Key()[c.skip:] }

func (c *cursor) write() Write {
	key, stored := c.key(), c.it.Value()
	both := append(append(make([]byte, 0, len(key)+len(stored)-timeBytes), key...), stored[timeBytes:]...)
	return Write{both[:len(key):len(key)], both[len(key):], int64(binary.BigEndian.Uint64(stored))}
}

// Checkpoint returns the shard's place in a changelog partition, if it has one.
func (s *Shard) Checkpoint(partition int32) (cp Checkpoint, ok bool, err error) {
	stored, closer, err := s.db.Get(shardKey(tagCheckpoint, s.Spec.Name, partition))
	if errors.Is(err, pebble.ErrNotFound) {
		return cp, false, nil
	} else if err != nil {
		return cp, false, wrap(err)
	}
	defer closer.Close()
	if _, err := binary.Decode(stored, binary.BigEndian, &cp); err != nil {
		return cp, false, wrap(fmt.Errorf("checkpoint of store %q: %w", s.Spec.Name, err))
	}
	return cp, true, nil
}

// Wipe deletes the shard's data and its checkpoint: all of them, if global.
func (s *Shard) Wipe() error {
	checkpoints := slices.Concat([]byte{tagCheckpoint}, s.prefix[1:])
	if s.Spec.Global {
		checkpoints = storeKey(tagCheckpoint, s.Spec.Name)
	}
	batch := s.db.NewBatch()
	defer batch.Close()
	return wrap(errors.Join(
		batch.DeleteRange(s.prefix, PrefixEnd(s.prefix), nil),
		batch.DeleteRange(checkpoints, PrefixEnd(checkpoints), nil),
		batch.Commit(pebble.NoSync)))
}

// A Batch changes shards. All that it changes on disk, it changes atomically.
// The zero Batch is empty.
type Batch struct {
	parts map[*pebble.DB]*pebble.Batch
	err   error
}

// Add applies writes to a shard, moves cp.Latest past them and stores cp as
// the shard's place in a changelog partition.
func (b *Batch) Add(s *Shard, writes []Write, partition int32, cp *Checkpoint) {
	batch := b.parts[s.db]
	if batch == nil {
		if b.parts == nil {
			b.parts = make(map[*pebble.DB]*pebble.Batch, 1)
		}
		batch = s.db.NewBatch()
		b.parts[s.db] = batch
	}
	for _, i := range keyOrder(writes) {
		w := &writes[i]
		cp.Latest = max(cp.Latest, w.Time)
		var op *pebble.DeferredBatchOp
		if w.Value == nil {
			op = batch.DeleteDeferred(len(s.prefix) + len(w.Key))
		} else {
			op = batch.SetDeferred(len(s.prefix)+len(w.Key), timeBytes+len(w.Value))
			binary.BigEndian.PutUint64(op.Value, uint64(w.Time))
			copy(op.Value[timeBytes:], w.Value)
		}
		copy(op.Key[copy(op.Key, s.prefix):], w.Key)
		b.check(op.Finish())
	}
	stored, err := binary.Append(nil, binary.BigEndian, cp)
	b.check(err)
	b.check(batch.Set(shardKey(tagCheckpoint, s.Spec.Name, partition), stored, nil))
}

// keyOrder returns the writes' indexes by key, and for one key in order. Pebble
// finds each key's place from the last, which is quick when they are sorted.
func keyOrder(writes []Write) []int32 {
	order := make([]int32, len(writes))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int {
		if by := bytes.Compare(writes[a].Key, writes[b].Key); by != 0 {
			return by
		}
		return int(a - b)
	})
	return order
}

func (b *Batch) check(err error) {
	if b.err == nil {
		b.err = err
	}
}

// Commit applies the batch. It does not sync: what a crash loses is a tail of
// whole batches, which the changelog brings back.
func (b *Batch) Commit() error {
	for _, batch := range b.parts {
		if b.err == nil {
			b.err = batch.Commit(pebble.NoSync)
		}
		b.check(batch.Close())
	}
	b.parts = nil
	return wrap(b.err)
}
