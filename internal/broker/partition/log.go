package partition

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/config"
)

// Log is one partition. One goroutine appends to it; any may read.
type Log struct {
	store   *Store
	dir     string
	config  atomic.Pointer[config.Topic]
	deleted atomic.Bool

	mu sync.Mutex // guards what follows
	progress
	segments []*segment // in order of offset, none empty
	watchers map[*Watcher]struct{}
	idleAt   int64 // the end when FlushIfIdle last looked
}

// progress is a log's state apart from its segments.
type progress struct {
	start, end int64
	open       []openTxn // oldest first
	sealed     bool      // the last segment takes no more batches

	generation int64 // of the latest compaction
	compacted  int64 // no key below this offset has two records
	horizonMs  int64 // when a tombstone or marker may next be dropped; 0 is never
}

type openTxn struct{ producerID, firstOffset int64 }

// Offsets are a log's bounds. Start <= Stable <= End.
type Offsets struct {
	Start int64
	// Stable is held back by the oldest open transaction.
	Stable int64
	// End is also the high watermark, as only committed entries are applied.
	End int64
}

// Visible is the offset at which a reader must stop.
func (o Offsets) Visible(committedOnly bool) int64 {
	if committedOnly {
		return o.Stable
	}
	return o.End
}

func (p *progress) offsets() Offsets {
	o := Offsets{p.start, p.end, p.end}
	if len(p.open) > 0 {
		o.Stable = max(p.start, p.open[0].firstOffset)
	}
	return o
}

// Stamp is what a batch takes from the command that appends it.
type Stamp struct {
	LeaderEpoch int32
	WallMs      int64
}

// Configure sets the topic's settings.
func (l *Log) Configure(c *config.Topic) { l.config.Store(c) }

// Config returns the topic's settings.
func (l *Log) Config() *config.Topic { return l.config.Load() }

// Offsets returns the log's bounds.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets()
}

// Bytes returns the size of the log's batches.
func (l *Log) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return totalBytes(l.segments)
}

func totalBytes(segments []*segment) (n int64) {
	for _, s := range segments {
		n += s.sizes[logFile]
	}
	return n
}

// OpenTxn returns the first offset of the producer's open transaction.
func (l *Log) OpenTxn(producerID int64) (firstOffset int64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := l.findOpen(producerID); i >= 0 {
		return l.open[i].firstOffset, true
	}
	return -1, false
}

func (l *Log) findOpen(producerID int64) int {
	return slices.IndexFunc(l.open, func(t openTxn) bool { return t.producerID == producerID })
}

// Append adds a batch of records and returns its base offset. It does not
// change b. If the write fails, Store.Err says so.
func (l *Log) Append(b batch.Batch, stamp Stamp) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.notify(l.offsets())
	if id := b.Producer().ID; b.IsTransactional() && l.findOpen(id) < 0 {
		l.open = append(l.open, openTxn{id, l.end})
	}
	return l.append(b, stamp)
}

// AppendMarker ends the producer's transaction and returns the marker's offset.
func (l *Log) AppendMarker(p batch.Producer, commit bool, stamp Stamp) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.notify(l.offsets())
	offset := l.append(batch.Marker(p, commit, stamp.LeaderEpoch, stamp.WallMs), stamp)
	if i := l.findOpen(p.ID); i >= 0 {
		first := l.open[i].firstOffset
		l.open = slices.Delete(l.open, i, i+1)
		if !commit {
			l.last().write(abortedFile, Aborted{p.ID, first, offset, l.offsets().Stable}.encode())
		}
	}
	return offset
}

func (l *Log) append(b batch.Batch, stamp Stamp) int64 {
	c, s, offset := l.Config(), l.last(), l.end
	if s == nil || l.sealed || s.sizes[logFile]+b.Size() > c.SegmentBytes || stamp.WallMs-s.createdMs > c.SegmentMs {
		if s != nil {
			s.flush()
		}
		s = l.openSegment(outline{base: offset, createdMs: stamp.WallMs, maxTimestamp: -1})
		l.segments, l.sealed = append(l.segments, s), false
	}
	var header [batch.HeaderBytes]byte
	copy(header[:], b)
	batch.Batch(header[:]).Place(offset, stamp.LeaderEpoch)
	s.append(header[:], b[batch.HeaderBytes:])
	s.updatedMs, l.end = stamp.WallMs, s.end
	return offset
}

// FlushIfIdle writes out what is buffered, if nothing was appended since the
// last call. Only tools that read the files need that.
func (l *Log) FlushIfIdle() {
	l.mu.Lock()
	s, idle := l.last(), l.idleAt == l.end
	l.idleAt = l.end
	l.mu.Unlock()
	if s != nil && idle {
		s.flush()
	}
}

func (l *Log) last() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// locate returns the index of the first segment that ends above the offset.
func (l *Log) locate(offset int64) int {
	i, _ := slices.BinarySearchFunc(l.segments, offset, func(s *segment, offset int64) int {
		if s.end <= offset {
			return -1
		}
		return 1
	})
	return i
}

// AdvanceStart drops the records below the offset, which must not be above
// the log's end.
func (l *Log) AdvanceStart(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.notify(l.offsets())
	l.start = max(l.start, offset)
	n := l.locate(l.start)
	l.store.retire(l.segments[:n]...)
	l.segments = slices.Delete(l.segments, 0, n)
}

// RetainFrom returns the start offset that the topic's retention asks for.
// Whole segments go, oldest first, while they are too old or leave enough.
func (l *Log) RetainFrom(nowMs int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, start, bytes := l.Config(), l.start, totalBytes(l.segments)
	for _, s := range l.segments {
		bytes -= s.sizes[logFile]
		tooOld := c.RetentionMs >= 0 && nowMs-s.newestMs() > c.RetentionMs
		tooMuch := c.RetentionBytes >= 0 && bytes >= c.RetentionBytes
		if !c.Deletes() || !tooOld && !tooMuch {
			break
		}
		start = s.end
	}
	return start
}

// Delete ends the log. Its files go after the next checkpoint.
func (l *Log) Delete() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deleted.Store(true)
	l.store.retire(l.segments...)
	l.segments = nil
	for w := range l.watchers {
		w.wake()
	}
}
