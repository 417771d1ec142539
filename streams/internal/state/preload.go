package state

const (
	// A key costs several times less in a scan than in a lookup. So for each
	// miss a store reads keysPerMiss others, in one scan for missesPerScan.
	keysPerMiss   = 16
	missesPerScan = 256
)

// readAhead packs a shard bit by bit, so that a task's first record does not
// wait for it.
type readAhead struct {
	from          []byte
	leftBytes     int64
	misses, every int
}

// Preload gives a new store its limit, and has it read its shard if that may
// fit. A store for scanning does so now; if it does fit, no scan needs the shard
// until it outgrows a limit.
func (s *Store) Preload(limitBytes int64) error {
	s.limitBytes = limitBytes
	onDisk, err := s.Shard.db.EstimateDiskUsage(s.Shard.prefix, PrefixEnd(s.Shard.prefix))
	switch {
	case err != nil || onDisk > uint64(limitBytes) || len(s.entries) > 0:
		return wrap(err)
	case s.Shard.Spec.Scanned:
		return s.preloadWhole()
	}
	s.ahead = readAhead{leftBytes: limitBytes * 3 / 4, every: missesPerScan}
	return nil
}

func (s *Store) preloadWhole() error {
	s.order()
	s.whole = true
	for w, err := range s.Shard.Scan(Span{}) {
		if err != nil || s.CachedBytes() > s.limitBytes {
			s.whole, s.ordered, s.entries, s.entriesBytes = false, nil, make(map[string]*entry), 0
			return err
		}
		s.list(s.admit(w))
	}
	return nil
}

// noteMiss reads ahead if it is time to.
func (s *Store) noteMiss() error {
	a := &s.ahead
	if a.misses++; a.leftBytes <= 0 || a.misses < a.every {
		return nil
	}
	keys := a.misses * keysPerMiss
	a.misses = 0
	for w, err := range s.Shard.Scan(Span{From: a.from}) {
		if err != nil {
			return err
		}
		if keys--; keys < 0 || a.leftBytes <= 0 {
			a.from = w.Key
			return nil
		}
		a.leftBytes -= int64(atKey + len(w.Key) + len(w.Value))
		// The shard is behind only for keys that have an entry.
		if packs(len(w.Key), w.Value) && s.entries[string(w.Key)] == nil {
			s.pack(w)
		}
	}
	a.leftBytes = 0
	return nil
}
