package state

import (
	"github.com/cockroachdb/pebble/v2"
	"github.com/tidwall/btree"
)

// A Store is a task's view of a shard. It belongs to whichever goroutine runs
// the task.
//
// A write is undoable until Keep, then staged until Seal, then sealed until
// Settle. All that time it has an entry, so a read never depends on whether the
// commit in flight has reached the shard yet.
type Store struct {
	Shard *Shard
	cache

	staged []*entry
	sealed []*entry
	undo   []undo
	// ordered lists the staged and sealed entries, from the first scan on, and
	// all entries while the cache is whole. Reorders counts its changes.
	ordered  *btree.Map[string, *entry]
	reorders int
	// Opening an iterator costs more than using it, so one is kept for the
	// next scan and one for lookups, until Settle outdates them.
	idle, lookup *pebble.Iterator
	keyBuffer    []byte

	// meter counts the bytes staged or brought into the cache.
	meter *int64
}

type undo struct {
	entry  *entry
	value  []byte
	time   int64
	staged bool
	// unread says that the entry was made by a write, so the shard may hold
	// a value for its key.
	unread bool
}

// NewStore returns an empty view of shard, which adds its growth to meter.
func NewStore(shard *Shard, meter *int64) *Store {
	return &Store{Shard: shard, cache: cache{entries: make(map[string]*entry), packFrom: packFromEntries}, meter: meter}
}

// Get returns what key holds. Its Value is nil if there is nothing, and must
// not be changed.
func (s *Store) Get(key []byte) (Write, error) {
	e, err := s.load(key, false)
	if err != nil {
		return Write{}, err
	}
	return Write{key, e.value, e.time}, nil
}

// read is Shard.Get for a key that is not in the cache.
func (s *Store) read(key []byte) (w Write, err error) {
	if s.lookup == nil {
		// Most misses are for new keys, which a filter can rule out.
		if s.lookup, err = s.Shard.newIterator(&pebble.IterOptions{UseL6Filters: true}); err != nil {
			return w, err
		}
	}
	s.keyBuffer = append(append(s.keyBuffer[:0], s.Shard.prefix...), key...)
	if w.Key = key; s.lookup.SeekPrefixGE(s.keyBuffer) {
		w = parseStored(key, s.lookup.Value())
	}
	return w, wrap(s.lookup.Error())
}

// Put stages a write. The store keeps w.Value.
func (s *Store) Put(w Write) { s.put(w, nil) }

func (s *Store) put(w Write, decoded any) {
	e := s.entries[string(w.Key)]
	unread := e == nil && !s.whole
	if e == nil {
		e = s.admit(Write{Key: w.Key})
	}
	s.undo = append(s.undo, undo{e, e.value, e.time, e.staged, unread})
	if e.staged {
		*s.meter += int64(len(w.Value) - len(e.value))
	} else {
		e.staged, e.added = true, e.value == nil
		s.staged = append(s.staged, e)
		*s.meter += int64(2*entryBytes + len(w.Key) + len(w.Value)) // with its changelog record
		s.list(e)
	}
	s.set(e, w.Value, w.Time, decoded)
}

// Keep makes the writes so far safe from Undo.
func (s *Store) Keep() {
	clear(s.undo)
	s.undo = s.undo[:0]
}

// Undo takes back the writes since the last Keep.
func (s *Store) Undo() { s.UndoTo(0) }

// Savepoint names the present for UndoTo, until the next Keep.
func (s *Store) Savepoint() int { return len(s.undo) }

// UndoTo takes back the writes since a savepoint.
func (s *Store) UndoTo(savepoint int) {
	for i := len(s.undo) - 1; i >= savepoint; i-- {
		u := s.undo[i]
		e := u.entry
		s.set(e, u.value, u.time, nil)
		if !u.staged {
			e.staged = false
			s.staged = s.staged[:len(s.staged)-1]
			s.release(e)
		}
		if u.unread {
			s.evict(e)
		}
	}
	clear(s.undo[savepoint:])
	s.undo = s.undo[:savepoint]
}

// Seal returns the last write to each staged key, for a commit. The commit
// before it must have been settled.
func (s *Store) Seal() Changes {
	if len(s.sealed) > 0 {
		panic("state: Seal before Settle")
	}
	size := 0
	for _, e := range s.staged {
		size += len(e.key)
	}
	keys := make([]byte, 0, size)
	c := Changes{Writes: make([]Write, len(s.staged))}
	if s.whole {
		c.holdable = make([]holdable, len(s.staged))
	}
	for i, e := range s.staged {
		e.staged, e.sealed = false, true
		keys = append(keys, e.key...)
		c.Writes[i] = Write{keys[len(keys)-len(e.key) : len(keys) : len(keys)], e.value, e.time}
		if s.whole {
			c.holdable[i] = holdable{e.key, e.added}
		}
	}
	s.sealed, s.staged = s.staged, s.sealed
	return c
}

// Settle notes that the sealed writes have reached the shard.
func (s *Store) Settle() {
	for _, e := range s.sealed {
		e.sealed = false
		s.release(e)
		if !e.staged && !s.whole {
			s.repack(e)
		}
	}
	clear(s.sealed)
	s.sealed = s.sealed[:0]
	s.Close()
}

// release drops what was kept for an entry's write, if the shard agrees with it.
func (s *Store) release(e *entry) {
	switch {
	case e.staged || e.sealed:
	case !s.whole:
		s.unlist(e)
	case e.value == nil:
		s.unlist(e)
		s.evict(e)
	}
}

// Close releases what the store holds of the database. It stays usable.
func (s *Store) Close() {
	closeIterator(&s.idle)
	closeIterator(&s.lookup)
}

func closeIterator(it **pebble.Iterator) {
	if *it != nil {
		_ = (*it).Close() // its last use has reported any error
		*it = nil
	}
}

// LargestWrite returns the size of the largest write since a savepoint.
func (s *Store) LargestWrite(savepoint int) (bytes int) {
	for _, u := range s.undo[savepoint:] {
		bytes = max(bytes, len(u.entry.key)+len(u.entry.value))
	}
	return bytes
}
