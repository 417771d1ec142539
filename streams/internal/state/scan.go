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
		var stored cursor
		if !s.whole {
			it := s.idle
			if s.idle = nil; it == nil {
				var err error
				if it, err = s.Shard.newIterator(nil); err != nil {
					yield(Write{}, err)
					return
				}
			}
			defer func() {
				closeIterator(&s.idle)
				s.idle = it
			}()
			stored = s.Shard.seek(it, span)
		}

		listed := listCursor{store: s, span: span}
		var last []byte
		for {
			if err := stored.err(); err != nil {
				yield(Write{}, wrap(err))
				return
			}
			var w Write
			switch e := listed.after(last); {
			case e == nil && !stored.valid:
				return
			case e != nil && stored.valid && e.key == string(stored.key()):
				stored.next()
				w = listed.take()
			case e != nil && (!stored.valid || (e.key < string(stored.key())) != span.Reverse):
				w = listed.take()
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
			s.list(e)
		}
	}
}

func (s *Store) list(e *entry) {
	if s.ordered != nil && !e.listed {
		s.ordered.Set(e.key, e)
		e.listed = true
		s.reorders++
	}
}

func (s *Store) unlist(e *entry) {
	if e.listed {
		s.ordered.Delete(e.key)
		e.listed = false
		s.reorders++
	}
}

// A listCursor walks a span of Store.ordered. It reads a few entries with each
// search, and searches again if the tree has changed.
type listCursor struct {
	store    *Store
	span     Span
	reorders int
	ahead    [8]*entry
	at, end  int
	finished bool // the span has nothing beyond ahead
}

// after returns the next entry, if any. Last is the key that the scan has
// reached, or nil at its start.
func (c *listCursor) after(last []byte) *entry {
	if c.reorders != c.store.reorders || c.at == c.end && !c.finished {
		c.search(last)
	}
	if c.at == c.end {
		return nil
	}
	return c.ahead[c.at]
}

// take passes the entry that after returned.
func (c *listCursor) take() Write {
	e := c.ahead[c.at]
	c.at++
	return Write{[]byte(e.key), e.value, e.time}
}

func (c *listCursor) search(last []byte) {
	span, tree := c.span, c.store.ordered
	c.reorders, c.at, c.end = c.store.reorders, 0, 0
	if span.Reverse && last == nil {
		last = span.To
	}
	visit := func(key string, e *entry) bool {
		if c.end == 0 && last != nil && key == string(last) {
			return true
		}
		if span.Reverse && key < string(span.From) || !span.Reverse && span.To != nil && key >= string(span.To) {
			return false
		}
		c.ahead[c.end] = e
		c.end++
		return c.end < len(c.ahead)
	}
	switch {
	case span.Reverse && last == nil:
		tree.Reverse(visit)
	case span.Reverse:
		tree.Descend(string(last), visit)
	case last == nil:
		tree.Ascend(string(span.From), visit)
	default:
		tree.Ascend(string(last), visit)
	}
	c.finished = c.end < len(c.ahead)
}
