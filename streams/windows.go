package streams

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/internal/timeline"
	"github.com/semel-stream/semel/streams/serde"
)

// Windowed is a key within a window. Tumbling and hopping windows end just
// before End; sliding windows and sessions include it. Times are in UTC.
type Windowed[K any] struct {
	Key        K
	Start, End time.Time
}

// Windows divide time. A window stays open, and takes records that come out of
// order, until the step has seen a time that is grace past its end. That time
// is the largest among all keys of a partition, and it survives restarts.
type Windows struct {
	kind                 windowKind
	size, advance, grace int64 // ms; a session's size is its gap
	idle                 time.Duration
	err                  error
}

type windowKind int

const (
	hopping windowKind = iota + 1
	sliding
	session
)

// Tumbling windows follow each other without gaps, counted from 1970 in UTC.
func Tumbling(size, grace time.Duration) Windows { return Hopping(size, size, grace) }

// Hopping windows start at each multiple of advance, so they overlap.
func Hopping(size, advance, grace time.Duration) Windows {
	w := newWindows(hopping, "size", size, grace)
	w.advance = w.millis("advance", advance, time.Millisecond)
	if w.err == nil && advance > size {
		w.err = fmt.Errorf("advance, %v, is more than their size, %v, so records would fall between them", advance, size)
	}
	return w
}

// Sliding windows hold each distinct set of a key's records that lie at most
// size apart: one ends at each record, and one starts just after it.
func Sliding(size, grace time.Duration) Windows { return newWindows(sliding, "size", size, grace) }

// Sessions are runs of a key's records that lie at most gap apart. A session
// closes gap and grace after its last record.
func Sessions(gap, grace time.Duration) Windows { return newWindows(session, "gap", gap, grace) }

func newWindows(kind windowKind, sizeName string, size, grace time.Duration) Windows {
	w := Windows{kind: kind}
	w.size = w.millis(sizeName, size, time.Millisecond)
	w.grace = w.millis("grace", grace, 0)
	return w
}

// CloseWhenIdle returns windows that also close without input. Once a task has
// caught up and the step has had no record for idle, its time moves on with the
// wall clock. Records that were only delayed may then be late, so results
// depend on timing.
func (w Windows) CloseWhenIdle(idle time.Duration) Windows {
	w.millis("idle time", idle, time.Millisecond)
	w.idle = idle
	return w
}

func (w *Windows) millis(name string, d, least time.Duration) int64 {
	if w.err == nil {
		w.err = checkDuration(name, d, least)
	}
	return d.Milliseconds()
}

// checkDuration also catches a bare number, which Go takes for nanoseconds.
func checkDuration(name string, d, least time.Duration) error {
	if d < least || d%time.Millisecond != 0 {
		return fmt.Errorf("%s, %v, must be whole milliseconds and at least %v", name, d, least)
	}
	return nil
}

// A window is a start and an end, in Unix milliseconds.
type window struct{ start, end int64 }

func windowed[K any](key K, w window) Windowed[K] {
	return Windowed[K]{key, time.UnixMilli(w.start).UTC(), time.UnixMilli(w.end).UTC()}
}

func (w Windowed[K]) window() window { return window{w.Start.UnixMilli(), w.End.UnixMilli()} }

func (w Windows) layout() timeline.Layout {
	if w.kind == session {
		return timeline.Spanned
	}
	return timeline.Sequenced
}

// slot returns where a window is stored: under the time that decides when it
// closes, which is a session's end and any other window's start.
func (w Windows) slot(key []byte, win window) timeline.Slot {
	if w.kind == session {
		return timeline.Slot{Key: key, Time: win.end, Extra: win.start}
	}
	return timeline.Slot{Key: key, Time: win.start}
}

func (w Windows) window(s timeline.Slot) window {
	if w.kind == session {
		return window{s.Extra, s.Time}
	}
	return window{s.Time, s.Time + w.size}
}

// closed returns the latest slot time whose window is closed at now.
func (w Windows) closed(now int64) int64 {
	if w.kind == hopping {
		return now - w.grace - w.size
	}
	return now - w.grace - w.size - 1 // these include their ends
}

// WindowedSerde encodes windowed keys as Java does: the key, for sessions the
// end, and the start. They go to the partition of the key alone.
func WindowedSerde[K any](keys serde.Serde[K], windows Windows) serde.Serde[Windowed[K]] {
	if keys.IsZero() {
		return serde.Serde[Windowed[K]]{}
	}
	timesBytes := 8
	if windows.kind == session {
		timesBytes = 16
	}
	encode := func(w Windowed[K]) ([]byte, error) {
		data, err := keys.Encode(w.Key)
		if err == nil && data == nil {
			err = errors.New("the key in a window is null")
		}
		if windows.kind == session {
			data = binary.BigEndian.AppendUint64(data, uint64(w.End.UnixMilli()))
		}
		return binary.BigEndian.AppendUint64(data, uint64(w.Start.UnixMilli())), err
	}
	decode := func(data []byte) (Windowed[K], error) {
		if len(data) < timesBytes {
			return Windowed[K]{}, fmt.Errorf("a windowed key ends in %d bytes of time, but this is %.20q", timesBytes, data)
		}
		key, err := keys.Decode(data[:len(data)-timesBytes])
		times := data[len(data)-timesBytes:]
		slot := timeline.Slot{Time: int64(binary.BigEndian.Uint64(times)), Extra: int64(binary.BigEndian.Uint64(times[timesBytes-8:]))}
		return windowed(key, windows.window(slot)), err
	}
	return serde.New(encode, decode).WithPartitioner(func(data []byte, partitions int32) int32 {
		return task.Place(keys.Partitioner(), data[:max(len(data)-timesBytes, 0)], partitions)
	})
}
