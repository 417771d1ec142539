package state

import (
	"iter"

	"github.com/tidwall/btree"
)

// Scan yields the entries in span, uncommitted writes included. The caller may
// write during the scan, and sees such writes to keys that it has yet to reach.
// It must not change the values.
func (s *Store) Scan(span Span) iter.Seq2[Write, error] {
	return func(yield func(Write, error) bool) {
		if span.empty() {
			return
		}
		s.order()
		it := s.idle
		s.idle = nil
		if it == nil {
			var err error
			if it, err = s.Shard.db.NewIter(nil); err != nil {
				yield(Write{}, wrap(err))
				return
			}
		}
		defer func() {
			closeIterator(&s.idle)
			s.idle = it
		}()

		stored := s.Shard.seek(it, span)
		var last []byte
		for {
			if err := it.Error(); err != nil {
				yield(Write{}, wrap(err))
				return
			}
			var w Write
			switch e := s.uncommittedAfter(span, last); {
			case e == nil && !stored.valid:
				return
			case e != nil && stored.valid && e.key == string(stored.key()):
				stored.next()
				w = Write{[]byte(e.key), e.value, e.time}
			case e != nil && (!stored.valid || (e.key < string(stored.key())) != span.Reverse):
				w = Write{[]byte(e.key), e.value, e.time}
			default:
				w = stored.write()
				stored.next()
			}
			last = w.Key
			if w.Value != nil && !yield(w, nil) {
				return
			}
		}
	}
}

// order starts keeping uncommitted writes sorted. Stores that are never
// scanned do not pay for that.
func (s *Store) order() {
	if s.ordered != nil {
		return
	}
	s.ordered = new(btree.Map[string, *entry])
	for _, list := range [][]*entry{s.sealed, s.staged} {
		for _, e := range list {
			s.ordered.Set(e.key, e)
		}
	}
}

// uncommittedAfter returns the span's next uncommitted entry after the key
// last, or its first if last is nil. It searches afresh each time, since the
// tree may have changed.
func (s *Store) uncommittedAfter(span Span, last []byte) (found *entry) {
	if span.Reverse && last == nil {
		last = span.To
	}
	visit := func(key string, e *entry) bool {
		if last != nil && key == string(last) {
			return true
		}
		if key >= string(span.From) && (span.To == nil || key < string(span.To)) {
			found = e
		}
		return false
	}
	switch {
	case span.Reverse && last == nil:
		s.ordered.Reverse(visit)
	case span.Reverse:
		s.ordered.Descend(string(last), visit)
	case last == nil:
		s.ordered.Ascend(string(span.From), visit)
	default:
		s.ordered.Ascend(string(last), visit)
	}
	return found
}
