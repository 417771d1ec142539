package state

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// holdFor is how long a shard holds changes, and so how much more of its
	// changelog a crash has it replay.
	holdFor = 2 * time.Second
	// heldBytes is what an entry of a whole cache may cost in its shard's held.
	heldBytes = 80
)

// held are a shard's committed changes that Pebble has yet to get. A Store that
// has everything in memory never reads its shard, and most of what windows and
// joins write is replaced or deleted within seconds. Whoever does read the
// shard flushes it first.
type held struct {
	writes    map[string]heldWrite
	partition int32
	cp        Checkpoint
	timer     *time.Timer
}

type heldWrite struct {
	value []byte
	time  int64
	added bool // Pebble does not have the key
}

// holdable is what a Store with a whole cache knows of a write.
type holdable struct {
	key   string
	added bool // the key held nothing before
}

// hold needs owner.holding.
func (s *Shard) hold(c Changes, partition int32, cp Checkpoint) {
	if s.held == nil {
		// A failure stays with the DB, and ends the next commit.
		s.held = &held{writes: make(map[string]heldWrite, len(c.Writes)), timer: time.AfterFunc(holdFor, func() { _ = s.flush() })}
	}
	s.held.partition, s.held.cp = partition, cp
	for i, w := range c.Writes {
		key, added := c.holdable[i].key, c.holdable[i].added
		if earlier, ok := s.held.writes[key]; ok {
			added = earlier.added
		}
		if added && w.Value == nil {
			delete(s.held.writes, key)
		} else {
			s.held.writes[key] = heldWrite{w.Value, w.Time, added}
		}
	}
}

func (s *Shard) heldCheckpoint() (cp Checkpoint, ok bool) {
	if !s.Spec.Scanned {
		return cp, false
	}
	s.owner.holding.Lock()
	defer s.owner.holding.Unlock()
	if s.held == nil {
		return cp, false
	}
	return s.held.cp, true
}

// flush gives Pebble what is held.
func (s *Shard) flush() error {
	if !s.Spec.Scanned { // only those have whole caches
		return nil
	}
	s.owner.holding.Lock()
	defer s.owner.holding.Unlock()
	h := s.held
	if h == nil {
		return context.Cause(s.owner.health) // a flush may have failed
	}
	s.dropHeld()
	return s.owner.write(func() error {
		writes := make([]Write, 0, len(h.writes))
		for key, w := range h.writes {
			writes = append(writes, Write{[]byte(key), w.value, w.time})
		}
		batch := s.db.NewBatch()
		if err := s.encode(batch, writes, h.partition, &h.cp); err != nil {
			return err
		}
		return errors.Join(batch.Commit(pebble.NoSync), batch.Close())
	})
}

// dropHeld needs owner.holding.
func (s *Shard) dropHeld() {
	if s.held != nil {
		s.held.timer.Stop()
		s.held = nil
	}
}
