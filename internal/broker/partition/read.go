package partition

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/semel-stream/semel/internal/broker/batch"
)

// ErrOutOfRange is returned for an offset below a log's start or above its end.
var ErrOutOfRange = errors.New("offset is out of range")

// Query asks for batches.
type Query struct {
	Offset        int64
	MaxBytes      int64
	AtLeastOne    bool // even if it is above MaxBytes
	CommittedOnly bool
}

// Slice is a run of whole batches from one segment. It must be released.
type Slice struct {
	Offsets Offsets
	// Aborted lists, for a reader of committed records, exactly the aborted
	// transactions that reach into the slice, by first offset.
	Aborted []Aborted
	Size    int64
	// More says that the reader could be given more at once.
	More bool

	views []view // the segment read, then later ones that list aborts
	pos   int64
}

// Read finds the batches that a query asks for. Even with ErrOutOfRange the
// slice has the log's offsets.
func (l *Log) Read(q Query) (Slice, error) {
	s, err := l.pin(q)
	if len(s.views) == 0 {
		return s, err
	}
	visible := s.Offsets.Visible(q.CommittedOnly)
	var next int64
	s.pos, s.Size, next, err = s.views[0].span(q.Offset, visible, q.MaxBytes, q.AtLeastOne)
	if err == nil && q.CommittedOnly && s.Size > 0 {
		s.Aborted, err = abortedBetween(s.views, q.Offset, next)
		slices.SortFunc(s.Aborted, func(a, b Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	}
	if err != nil {
		s.Release()
		return Slice{Offsets: s.Offsets}, err
	}
	s.More = s.Size > 0 && next < visible
	return s, nil
}

func (l *Log) pin(q Query) (Slice, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Slice{Offsets: l.offsets()}
	switch {
	case l.deleted.Load():
		return s, ErrClosed
	case q.Offset < l.start || q.Offset > l.end:
		return s, ErrOutOfRange
	case q.Offset >= s.Offsets.Visible(q.CommittedOnly):
		return s, nil
	}
	for i, seg := range l.segments[l.locate(q.Offset):] {
		if i == 0 || q.CommittedOnly && seg.sizes[abortedFile] > 0 {
			s.views = append(s.views, seg.view())
		}
	}
	return s, nil
}

// abortedBetween lists the aborted transactions that begin below offset to and
// whose marker is not below offset from.
func abortedBetween(views []view, from, to int64) (found []Aborted, err error) {
	for _, v := range views {
		index := aborts(v.extents[abortedFile])
		skip, _, err := index.search(func(a Aborted) bool { return a.marker < from })
		if err != nil {
			return nil, err
		}
		complete := false
		err = index.scan(skip, 128, func(a Aborted) bool {
			if a.FirstOffset < to {
				found = append(found, a)
			}
			complete = a.stable >= to
			return !complete
		})
		if err != nil || complete {
			return found, err
		}
	}
	return found, nil
}

// Bytes returns the batches, which the caller must not change.
func (s *Slice) Bytes() ([]byte, error) {
	if s.Size == 0 {
		return nil, nil
	}
	return s.views[0].extents[logFile].read(s.pos, s.Size)
}

// Send writes the batches to w, where it can without copying them.
func (s *Slice) Send(w io.Writer) error {
	if s.Size == 0 {
		return nil
	}
	return s.views[0].extents[logFile].send(w, s.pos, s.Size)
}

// Release lets the slice's files be removed.
func (s *Slice) Release() {
	release(s.views)
	s.views = nil
}

// Match is a record found by its time.
type Match struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// FindTime returns the first record whose timestamp is at least the one given.
func (l *Log) FindTime(timestamp int64) (m Match, ok bool, err error) {
	img := l.Image()
	defer img.Release()
	return img.findTime(timestamp)
}

// FindLatestTime returns the first record that has the largest timestamp.
func (l *Log) FindLatestTime() (m Match, ok bool, err error) {
	img := l.Image()
	defer img.Release()
	latest := int64(0)
	for _, v := range img.views {
		latest = max(latest, v.maxTimestamp)
	}
	return img.findTime(latest)
}

func (img *Image) findTime(timestamp int64) (m Match, ok bool, err error) {
	for _, v := range img.views {
		// A batch can look right and hold no match: its late records may have
		// been compacted away, or lie below the start.
		for from := img.start; v.maxTimestamp >= timestamp; {
			pos, header, err := v.seek(
				func(m mark) bool { return m.timestamp < timestamp || m.offset <= from },
				func(_ int64, h batch.Batch) bool { return h.MaxTimestamp() >= timestamp && h.LastOffset() >= from })
			if err != nil {
				return m, false, err
			} else if header == nil {
				break
			}
			data, err := v.extents[logFile].read(pos, header.Size())
			if err != nil {
				return m, false, err
			}
			err = batch.Batch(data).Each(func(r *batch.Record) error {
				if !ok && r.Timestamp >= timestamp && r.Offset >= from {
					m, ok = Match{r.Offset, r.Timestamp, header.LeaderEpoch()}, true
				}
				return nil
			})
			if ok || err != nil {
				return m, ok, err
			}
			from = header.LastOffset() + 1
		}
	}
	return m, false, nil
}
