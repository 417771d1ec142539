package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Changes are writes to one shard.
type Changes struct {
	Writes []Write
	// holdable has an element for each write, or is nil if they cannot be held.
	holdable []holdable
}

// A Batch changes the shards of one DB, all at once for their readers. The zero
// Batch is empty.
type Batch struct {
	owner *DB
	parts map[*pebble.DB]*pebble.Batch
	holds []func()
	err   error
}

// Add applies changes to a shard, moves cp.Latest past them and stores cp as
// the shard's place in a changelog partition.
func (b *Batch) Add(s *Shard, c Changes, partition int32, cp *Checkpoint) {
	b.owner = s.owner
	for i := range c.Writes {
		cp.Latest = max(cp.Latest, c.Writes[i].Time)
	}
	if at := *cp; c.holdable != nil {
		b.holds = append(b.holds, func() { s.hold(c, partition, at) })
		return
	}
	batch := b.parts[s.db]
	if batch == nil {
		if b.parts == nil {
			b.parts = make(map[*pebble.DB]*pebble.Batch, 1)
		}
		batch = s.db.NewBatch()
		b.parts[s.db] = batch
	}
	b.err = cmp.Or(b.err, s.flush(), wrap(s.encode(batch, c.Writes, partition, cp)))
}

// Commit applies the batch. It does not sync: what a crash loses is a tail of
// each shard's changes, with their checkpoints, which the changelog brings back.
func (b *Batch) Commit() error {
	if b.err != nil || b.owner == nil {
		return b.err
	}
	if len(b.holds) > 0 {
		b.owner.holding.Lock()
		defer b.owner.holding.Unlock()
	}
	for _, batch := range b.parts {
		if err := b.owner.commit(batch); err != nil {
			return err
		}
	}
	for _, hold := range b.holds {
		hold()
	}
	return context.Cause(b.owner.health)
}

func (s *Shard) encode(batch *pebble.Batch, writes []Write, partition int32, cp *Checkpoint) error {
	for _, i := range keyOrder(writes) {
		w := &writes[i]
		var op *pebble.DeferredBatchOp
		if w.Value == nil {
			op = batch.DeleteDeferred(len(s.prefix) + len(w.Key))
		} else {
			op = batch.SetDeferred(len(s.prefix)+len(w.Key), timeBytes+len(w.Value))
			binary.BigEndian.PutUint64(op.Value, uint64(w.Time))
			copy(op.Value[timeBytes:], w.Value)
		}
		copy(op.Key[copy(op.Key, s.prefix):], w.Key)
		if err := op.Finish(); err != nil {
			return err
		}
	}
	stored, err := binary.Append(nil, binary.BigEndian, cp)
	if err != nil {
		return err
	}
	return batch.Set(shardKey(tagCheckpoint, s.Spec.Name, partition), stored, nil)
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
