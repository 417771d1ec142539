package streams

import (
	"slices"

	"github.com/semel-stream/semel/streams/internal/timeline"
	"github.com/semel-stream/semel/streams/serde"
)

func (a *windower[K, A]) addSession(r Record[K, adder[A]], key []byte) (added bool, err error) {
	at := r.Time.UnixMilli()
	touched, err := a.sessionsNear(key, at)
	if err != nil {
		return false, err
	}
	merged := window{at, at}
	for _, e := range touched {
		merged = window{min(merged.start, e.Extra), max(merged.end, e.Time)}
	}
	switch {
	case !a.isOpen(merged):
		return false, nil
	case merged.start == merged.end:
		return true, a.add(r, key, merged, r.Value, at)
	}

	var sum Opt[A]
	for _, e := range touched {
		if sum, err = a.absorb(r, sum, e); err != nil {
			return false, err
		}
	}
	return true, a.add(r, key, merged, func(Opt[A]) (Opt[A], error) { return r.Value(sum) }, merged.end)
}

// sessionsNear returns the open sessions within the gap of a time, earliest
// first. It scans backwards, because each record leaves a deleted session behind.
func (a *windower[K, A]) sessionsNear(key []byte, at int64) (near []timeline.Entry, _ error) {
	span := timeline.Span(key, max(at-a.size, a.closed(a.clock.Now())+1), timeline.Forever)
	span.Reverse = true
	for e, err := range a.line.Scan(span) {
		if err != nil {
			return nil, err
		}
		start := e.Extra
		if start <= at+a.size {
			near = append(near, e)
		}
		if start <= at {
			break // the session before it is more than a gap away
		}
	}
	slices.Reverse(near)
	return near, nil
}

// absorb deletes a session, and returns sum with its result merged in.
func (a *windower[K, A]) absorb(r Record[K, adder[A]], sum Opt[A], e timeline.Entry) (Opt[A], error) {
	var deletion change[A]
	result, err := a.values.Decode(e.Value)
	if err == nil && a.withOld {
		deletion.old.Valid = true
		deletion.old.Value, err = a.values.Decode(e.Value)
	}
	if err == nil && sum.Valid {
		result, err = a.merge(r.Key, sum.Value, result)
	}
	if err != nil {
		return sum, err
	}
	a.line.Delete(e.Slot, e.Time)
	return serde.Some(result), a.emit(with(r, windowed(r.Key, a.window(e.Slot)), deletion).at(e.Time))
}
