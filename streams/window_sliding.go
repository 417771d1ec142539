package streams

import (
	"slices"

	"github.com/semel-stream/semel/streams/internal/timeline"
)

// A slide adds one record to sliding windows (KIP-450). No record is kept, only
// results, each stamped with its latest record's time. A new window takes its
// result from the neighbour that holds the same other records.
type slide[K, A any] struct {
	*windower[K, A]
	record Record[K, adder[A]]
	key    []byte
	at     int64
	added  bool
	err    error // the first; it stops the rest

	// near are the key's windows as they were before the record, latest first:
	// from the one that starts just after it to the last that ended before it.
	near []timeline.Entry
}

func (a *windower[K, A]) addSliding(r Record[K, adder[A]], key []byte) (added bool, err error) {
	s := slide[K, A]{windower: a, record: r, key: key, at: r.Time.UnixMilli()}
	if !a.isOpen(s.from(s.at)) {
		return false, nil
	}
	span := timeline.Span(key, s.at-2*a.size, s.at+1)
	span.Reverse = true
	for e, err := range a.line.Scan(span) {
		if err != nil {
			return false, err
		}
		if s.near = append(s.near, e); e.Time+a.size < s.at {
			break
		}
	}
	if s.at < a.size {
		s.addEarly()
	} else {
		s.addRecord()
	}
	return s.added, s.err
}

func (s *slide[K, A]) addRecord() {
	var holder, before timeline.Entry // the latest that holds the record, and that ends before it
	previous := int64(-1)             // the time of the record before this one
	for _, e := range s.near {
		switch end := e.Time + s.size; {
		case e.Time > s.at:
		case end < s.at:
			before, previous = e, e.Stamp
		case end > s.at:
			if holder.Value == nil {
				holder = e
			}
			s.addTo(e.Time, s.record.Value)
		default:
			if s.addTo(e.Time, s.record.Value); e.Stamp >= s.at {
				return // a record with the same time has made all the windows
			}
			previous = e.Stamp
		}
	}
	s.startAfter(previous)
	if start := s.at - s.size; !s.exists(start) {
		if previous < start {
			before.Value = nil
		}
		// It may be the window that startAfter has just made, so it starts afresh.
		s.addTo(start, func(Opt[A]) (Opt[A], error) {
			sum, err := s.decode(before)
			if err != nil {
				return sum, err
			}
			return s.record.Value(sum)
		})
	}
	s.splitOff(holder)
}

// addEarly is for a record whose own window would start before 1970. The window
// that starts at 0 stands in for it.
func (s *slide[K, A]) addEarly() {
	var holder timeline.Entry
	previous := int64(-1)
	for _, e := range slices.Backward(s.near) {
		switch {
		case e.Time > s.at:
		case e.Time > 0:
			holder = e
			s.addTo(e.Time, s.record.Value)
		case e.Stamp < s.at:
			previous = e.Stamp
		default:
			holder = e
		}
	}
	s.splitOff(holder)
	s.startAfter(previous)
	s.addTo(0, s.record.Value)
}

func (s *slide[K, A]) from(start int64) window { return window{start, start + s.size} }

func (s *slide[K, A]) exists(start int64) bool {
	return slices.ContainsFunc(s.near, func(e timeline.Entry) bool { return e.Time == start })
}

// startAfter makes the window just after the previous record, if this record is
// the first to fall in it.
func (s *slide[K, A]) startAfter(previous int64) {
	if start := previous + 1; previous >= 0 && start+s.size >= s.at && !s.exists(start) {
		s.addTo(start, s.record.Value)
	}
}

// splitOff makes the window just after the record, if holder shows that later
// records have come already.
func (s *slide[K, A]) splitOff(holder timeline.Entry) {
	if s.err != nil || holder.Value == nil || holder.Stamp <= s.at || s.exists(s.at+1) {
		return
	}
	s.err = s.add(s.record, s.key, s.from(s.at+1), func(Opt[A]) (Opt[A], error) { return s.decode(holder) }, holder.Stamp)
}

func (s *slide[K, A]) decode(e timeline.Entry) (sum Opt[A], err error) {
	if sum.Valid = e.Value != nil; sum.Valid {
		sum.Value, err = s.values.Decode(e.Value)
	}
	return sum, err
}

// addTo applies add to a window, if that is open.
func (s *slide[K, A]) addTo(start int64, add adder[A]) {
	if s.err == nil && s.isOpen(s.from(start)) {
		s.added, s.err = true, s.add(s.record, s.key, s.from(start), add, s.at)
	}
}
