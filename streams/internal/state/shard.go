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
	owner  *DB
	db     *pebble.DB
	prefix []byte
	held   *held // guarded by owner.holding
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
	if err := s.flush(); err != nil {
		return Write{}, err
	}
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
		it, err := s.newIterator(nil)
		if err != nil {
			yield(Write{}, err)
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

func (s *Shard) newIterator(options *pebble.IterOptions) (*pebble.Iterator, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	it, err := s.db.NewIter(options)
	return it, wrap(err)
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
	if cp, ok := s.heldCheckpoint(); ok {
		return cp, true, nil
	}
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
	err := errors.Join(batch.DeleteRange(s.prefix, PrefixEnd(s.prefix), nil), batch.DeleteRange(checkpoints, PrefixEnd(checkpoints), nil))
	if err != nil {
		return wrap(err)
	}
	s.owner.holding.Lock()
	defer s.owner.holding.Unlock()
	s.dropHeld()
	return s.owner.commit(batch)
}
