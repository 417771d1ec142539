package partition

import (
	"fmt"
	"path"
	"sync/atomic"

	"github.com/semel-stream/semel/internal/broker/batch"
)

// The files of a segment.
const (
	logFile = iota
	indexFile
	abortedFile
	fileKinds
)

var extensions = [fileKinds]string{"log", "index", "aborted"}

// outline is all that is known of a segment without reading it.
type outline struct {
	base, end    int64 // it holds no offset outside [base, end)
	generation   int64 // 0, or the number of the compaction that wrote it
	createdMs    int64
	updatedMs    int64
	maxTimestamp int64
	markedPos    int64 // of the last batch in the index
	sizes        [fileKinds]int64
}

func (o outline) fileName(dir string, kind int) string {
	return path.Join(dir, fmt.Sprintf("%020d.%d.%s", o.base, o.generation, extensions[kind]))
}

// newestMs is the time from which the segment ages.
func (o outline) newestMs() int64 {
	if o.maxTimestamp < 0 {
		return o.updatedMs
	}
	return o.maxTimestamp
}

type segment struct {
	outline // guarded by log.mu, once the log lists the segment
	log     *Log
	files   [fileKinds]*file
	pins    atomic.Int32 // views, which keep the files from being removed
}

// openSegment returns a segment whose files are synced to the outline's sizes.
func (l *Log) openSegment(o outline) *segment {
	s := &segment{outline: o, log: l}
	for kind, size := range o.sizes {
		s.files[kind] = &file{store: l.store, name: o.fileName(l.dir, kind), written: size, synced: size, exists: size > 0}
	}
	return s
}

func (s *segment) write(kind int, parts ...[]byte) {
	s.files[kind].append(parts...)
	for _, p := range parts {
		s.sizes[kind] += int64(len(p))
	}
}

func (s *segment) flush() {
	for _, f := range s.files {
		f.mu.Lock()
		f.flush()
		f.mu.Unlock()
	}
}

// append adds a batch that has its offset. The records come apart from the
// header so that the caller need not copy them to change it.
func (s *segment) append(header batch.Batch, records []byte) {
	if pos := s.sizes[logFile]; pos-s.markedPos >= indexIntervalBytes {
		s.write(indexFile, mark{header.BaseOffset(), pos, s.maxTimestamp}.encode())
		s.markedPos = pos
	}
	s.write(logFile, header, records)
	s.end = header.LastOffset() + 1
	s.maxTimestamp = max(s.maxTimestamp, header.MaxTimestamp())
}

// view is a segment as it was at one moment. It must be released.
type view struct {
	outline
	segment *segment
	extents [fileKinds]extent
}

// view needs log.mu.
func (s *segment) view() view {
	s.pins.Add(1)
	v := view{outline: s.outline, segment: s}
	for kind, f := range s.files {
		v.extents[kind] = f.extent()
	}
	return v
}

func release(views []view) {
	for _, v := range views {
		v.segment.pins.Add(-1)
	}
}

// seek returns the position and header of the first batch that is wanted,
// looking from the last mark that is early. Without one, it returns the size
// and nil.
func (v view) seek(early func(mark) bool, wanted func(pos int64, header batch.Batch) bool) (int64, batch.Batch, error) {
	_, from, err := marks(v.extents[indexFile]).search(early)
	if err != nil {
		return 0, nil, err
	}
	log := v.extents[logFile]
	var ahead []byte
	for pos := from.pos; pos < log.size(); {
		if len(ahead) < batch.HeaderBytes {
			// One read holds every header up to the next mark.
			n := max(batch.HeaderBytes, min(indexIntervalBytes+batch.HeaderBytes, log.size()-pos))
			if ahead, err = log.read(pos, n); err != nil {
				return 0, nil, err
			}
		}
		header := batch.Batch(ahead[:batch.HeaderBytes])
		size := header.Size()
		if size < batch.HeaderBytes || pos+size > log.size() || header.BaseOffset() < v.base || header.LastOffset() >= v.end {
			return 0, nil, log.corrupt(pos)
		}
		if wanted(pos, header) {
			return pos, header, nil
		}
		pos += size
		ahead = ahead[min(size, int64(len(ahead))):]
	}
	return log.size(), nil, nil
}

// seekOffset finds the batch that holds the offset, or else the next one.
func (v view) seekOffset(offset int64) (int64, batch.Batch, error) {
	return v.seek(
		func(m mark) bool { return m.offset <= offset },
		func(_ int64, header batch.Batch) bool { return header.LastOffset() >= offset })
}

// span returns the whole batches from offset from and below offset to that fit
// in maxBytes. With atLeastOne, the first need not fit.
func (v view) span(from, to, maxBytes int64, atLeastOne bool) (pos, size, next int64, err error) {
	pos, first, err := v.seekOffset(from)
	if err != nil || first == nil || first.LastOffset() >= to || first.Size() > maxBytes && !atLeastOne {
		return 0, 0, from, err
	}
	limit := pos + max(maxBytes, first.Size())
	if v.end <= to && v.sizes[logFile] <= limit {
		return pos, v.sizes[logFile] - pos, v.end, nil
	}
	stop, beyond, err := v.seek(
		func(m mark) bool { return m.offset <= to && m.pos <= limit },
		func(at int64, header batch.Batch) bool { return header.LastOffset() >= to || at+header.Size() > limit })
	if err != nil || beyond == nil {
		return pos, stop - pos, v.end, err
	}
	return pos, stop - pos, beyond.BaseOffset(), nil
}
