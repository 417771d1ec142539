package state

import (
	"github.com/cockroachdb/pebble/v2"
	"github.com/tidwall/btree"
)

// entryBytes is what a cached key costs besides its bytes: the entry, its map
// slot and the allocator's rounding.
const entryBytes = 144

// A Store is a task's view of a shard. It belongs to whichever goroutine runs
// the task.
//
// A write is undoable until Keep, then staged until Seal, then sealed until
// Settle. All that time it stays in the cache, so a read never depends on
// whether the commit in flight has reached the shard yet.
type Store struct {
	Shard *Shard

	entries map[string]*entry
	staged  []*entry
	sealed  []*entry
	undo    []undo
	// ordered holds the staged and sealed entries, from the first scan on.
	ordered *btree.Map[string, *entry]
	// Opening an iterator costs more than using it, so one is kept for the
	// next scan and one for lookups, until Settle outdates them.
	idle, lookup *pebble.Iterator
	lookupKey    []byte

	cachedBytes int64
	// meter counts the bytes staged or brought into the cache.
	meter *int64
}

// An entry's bytes are the truth, and are replaced but never changed.
type entry struct {
	key   string
	value []byte // nil if the key is absent
	time  int64
	// decoded is value as a Typed last saw it, or nil.
	decoded any

	staged, sealed bool
	used           bool // since the last Trim passed by
}

func (e *entry) bytes() int64 {
	n := entryBytes + len(e.key) + len(e.value)
	if e.decoded != nil {
		n += len(e.value) + 32 // an estimate: it is of the user's type
	}
	return int64(n)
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
	return &Store{Shard: shard, entries: make(map[string]*entry), meter: meter}
}

// Get returns what key holds. Its Value is nil if there is nothing, and must
// not be changed.
func (s *Store) Get(key []byte) (Write, error) {
	e, err := s.load(key)
	if err != nil {
		return Write{}, err
	}
	return Write{key, e.value, e.time}, nil
}

func (s *Store) load(key []byte) (*entry, error) {
	if e := s.entries[string(key)]; e != nil {
		e.used = true
		return e, nil
	}
	w, err := s.read(key)
	if err != nil {
		return nil, err
	}
	e := &entry{key: string(key), value: w.Value, time: w.Time}
	s.entries[e.key] = e
	s.cachedBytes += e.bytes()
	*s.meter += e.bytes()
	return e, nil
}

// read is Shard.Get for a key that is not in the cache.
func (s *Store) read(key []byte) (w Write, err error) {
	if s.lookup == nil {
		// Most misses are for new keys, which a filter can rule out.
		if s.lookup, err = s.Shard.db.NewIter(&pebble.IterOptions{UseL6Filters: true}); err != nil {
			return w, wrap(err)
		}
	}
	s.lookupKey = append(append(s.lookupKey[:0], s.Shard.prefix...), key...)
	if s.lookup.SeekPrefixGE(s.lookupKey) {
		w = parseStored(key, s.lookup.Value())
	}
	return w, wrap(s.lookup.Error())
}

// Put stages a write. The store keeps w.Value.
func (s *Store) Put(w Write) { s.put(w, nil) }

func (s *Store) put(w Write, decoded any) {
	e := s.entries[string(w.Key)]
	unread := e == nil
	if unread {
		e = &entry{key: string(w.Key)}
		s.entries[e.key] = e
		s.cachedBytes += e.bytes()
	}
	s.undo = append(s.undo, undo{e, e.value, e.time, e.staged, unread})
	if e.staged {
		*s.meter += int64(len(w.Value) - len(e.value))
	} else {
		e.staged = true
		s.staged = append(s.staged, e)
		*s.meter += int64(2*entryBytes + len(w.Key) + len(w.Value)) // with its changelog record
		if s.ordered != nil {
			s.ordered.Set(e.key, e)
		}
	}
	s.set(e, w.Value, w.Time, decoded)
}

func (s *Store) set(e *entry, value []byte, time int64, decoded any) {
	s.cachedBytes -= e.bytes()
	e.value, e.time, e.decoded = value, time, decoded
	s.cachedBytes += e.bytes()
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
			if !e.sealed && s.ordered != nil {
				s.ordered.Delete(e.key)
			}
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
func (s *Store) Seal() []Write {
	if len(s.sealed) > 0 {
		panic("state: Seal before Settle")
	}
	size := 0
	for _, e := range s.staged {
		size += len(e.key)
	}
	keys := make([]byte, 0, size)
	writes := make([]Write, len(s.staged))
	for i, e := range s.staged {
		e.staged, e.sealed = false, true
		keys = append(keys, e.key...)
		writes[i] = Write{keys[len(keys)-len(e.key) : len(keys) : len(keys)], e.value, e.time}
	}
	s.sealed, s.staged = s.staged, s.sealed
	return writes
}

// Settle notes that the sealed writes have reached the shard.
func (s *Store) Settle() {
	for _, e := range s.sealed {
		e.sealed = false
		if !e.staged && s.ordered != nil {
			s.ordered.Delete(e.key)
		}
	}
	clear(s.sealed)
	s.sealed = s.sealed[:0]
	s.Close()
}

// CachedBytes estimates the memory that the store holds.
func (s *Store) CachedBytes() int64 { return s.cachedBytes }

// Trim evicts committed entries until the cache is within limit. An entry used
// since Trim last passed it goes only if the others are not enough.
func (s *Store) Trim(limitBytes int64) {
	for range 2 {
		for _, e := range s.entries {
			switch {
			case s.cachedBytes <= limitBytes:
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

func (s *Store) evict(e *entry) {
	delete(s.entries, e.key)
	s.cachedBytes -= e.bytes()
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
