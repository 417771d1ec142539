package state

import "slices"

const (
	// entryBytes is what an entry costs besides its bytes: itself, its map slot
	// and the allocator's rounding.
	entryBytes = 144
	// packFromEntries is how many entries a store has before it packs any. An
	// entry is quicker for a key that is written in every commit.
	packFromEntries = 4096
)

// A cache is what a Store holds in memory. An entry overrides what is packed.
type cache struct {
	entries      map[string]*entry
	entriesBytes int64
	packed       packed
	packFrom     int
	ahead        readAhead
	limitBytes   int64
	// whole says that a key without an entry is absent, so nothing is ever read
	// from the shard.
	whole bool
	// passing is what load returns for a key that gets no entry.
	passing entry
}

// An entry's bytes are the truth, and are replaced but never changed.
type entry struct {
	key   string
	value []byte // nil if the key is absent
	time  int64
	// decoded is value as a Typed last saw it, or nil.
	decoded any

	staged, sealed bool
	added          bool // it had no value when it was staged
	listed         bool // in Store.ordered
	used           bool // since the last Fit passed by
}

func (e *entry) bytes() int64 {
	n := entryBytes + len(e.key) + len(e.value)
	if e.decoded != nil {
		n += len(e.value) + 32 // an estimate: it is of the user's type
	}
	return int64(n)
}

func (c *cache) admit(w Write) *entry {
	e := &entry{key: string(w.Key), value: w.Value, time: w.Time}
	c.entries[e.key] = e
	c.entriesBytes += e.bytes()
	return e
}

func (c *cache) set(e *entry, value []byte, time int64, decoded any) {
	c.entriesBytes -= e.bytes()
	e.value, e.time, e.decoded = value, time, decoded
	c.entriesBytes += e.bytes()
}

func (c *cache) evict(e *entry) {
	delete(c.entries, e.key)
	c.entriesBytes -= e.bytes()
}

func (c *cache) shouldPack(w Write) bool {
	return len(c.entries) >= c.packFrom && packs(len(w.Key), w.Value)
}

// pack leaves a quarter of the limit to entries.
func (c *cache) pack(w Write) {
	c.packed.grow(c.limitBytes * 3 / 4)
	c.packed.put(w)
}

// load returns what key holds, until the next call. With lasting set, a value
// comes in the key's own entry, which can take its decoded form.
func (s *Store) load(key []byte, lasting bool) (_ *entry, err error) {
	if e := s.entries[string(key)]; e != nil {
		e.used = true
		return e, nil
	}
	if s.whole {
		s.passing = entry{}
		return &s.passing, nil
	}
	w, known := s.packed.get(key)
	if !known {
		if err := s.noteMiss(); err != nil {
			return nil, err
		}
		if w, err = s.read(key); err != nil {
			return nil, err
		}
	}
	if lasting && w.Value != nil || !s.shouldPack(w) {
		e := s.admit(w)
		*s.meter += e.bytes()
		return e, nil
	}
	if !known {
		s.pack(w)
	}
	s.passing = entry{value: w.Value, time: w.Time}
	return &s.passing, nil
}

// repack replaces what is packed for an entry whose write has been committed.
func (s *Store) repack(e *entry) {
	s.keyBuffer = append(s.keyBuffer[:0], e.key...)
	if w := (Write{s.keyBuffer, e.value, e.time}); e.decoded == nil && s.shouldPack(w) {
		s.pack(w)
		s.evict(e)
	} else {
		s.packed.forget(w.Key)
	}
}

// CachedBytes estimates the memory that the store holds.
func (s *Store) CachedBytes() int64 {
	if s.whole {
		return s.entriesBytes + int64(len(s.entries))*heldBytes
	}
	return s.entriesBytes + s.packed.bytes()
}

// Fit evicts what is committed until the cache is within a new limit. An entry
// used since Fit last passed it goes only if the others are not enough.
func (s *Store) Fit(limitBytes int64) {
	if s.limitBytes = limitBytes; s.CachedBytes() <= limitBytes {
		return
	}
	if s.whole {
		s.whole, s.ordered = false, nil
		for _, e := range s.entries {
			e.listed = false
		}
	}
	if s.packed.bytes() > limitBytes*7/8 {
		s.packed.resize(limitBytes * 3 / 4)
	}
	for range 2 {
		for _, e := range s.entries {
			switch {
			case s.CachedBytes() <= limitBytes:
				return
			case e.staged || e.sealed:
			case e.used:
				e.used = false
			default:
				s.evict(e)
			}
		}
	}
}

// Share divides a budget among stores, and returns the limit for one that holds
// so many bytes. Room goes to each in proportion, and the largest give it back,
// so a small store stays cached beside one that could never be.
func Share(budgetBytes int64, held []int64) func(heldBytes int64) int64 {
	slices.Sort(held)
	left := budgetBytes
	for i, n := range held {
		if even := left / int64(len(held)-i); n > even {
			return func(n int64) int64 { return min(n, even) }
		}
		left -= n
	}
	factor := float64(budgetBytes) / float64(max(budgetBytes-left, 1))
	return func(n int64) int64 { return max(n, int64(factor*float64(n))) }
}
