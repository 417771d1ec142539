package partition

import (
	"container/list"
	"fmt"
	"io"
	"sync"

	"github.com/semel-stream/semel/internal/broker/disk"
)

// Small appends gather in memory, so that a commit over many partitions costs
// no system call for each, and readers at the end of a log need none either.
const (
	maxTailBytes     = 32 << 10 // of one file
	maxBufferedBytes = 16 << 20 // of all files
)

// file is a file that only grows. It is created by its first write.
type file struct {
	store *Store
	name  string

	mu      sync.Mutex // guards the next three
	written int64
	tail    []byte // follows what is written; never overwritten, as extents share it
	synced  int64

	// Guarded by store.mu.
	exists, removed bool
	handle          disk.File
	users           int
	idle            *list.Element
}

// append adds the parts to the file. A failure goes to the store.
func (f *file) append(parts ...[]byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range parts {
		if len(p) >= maxTailBytes {
			f.flush()
			f.write(p)
		} else {
			f.tail = append(f.tail, p...)
			f.store.bufferedBytes.Add(int64(len(p)))
		}
	}
	if len(f.tail) >= maxTailBytes || f.store.bufferedBytes.Load() > maxBufferedBytes {
		f.flush()
	}
}

func (f *file) write(p []byte) {
	_ = f.change(func(handle disk.File) error {
		_, err := handle.WriteAt(p, f.written)
		return err
	})
	f.written += int64(len(p))
}

func (f *file) change(do func(disk.File) error) error {
	return f.store.change(func() error { return f.store.use(f, do) })
}

func (f *file) flush() {
	if len(f.tail) > 0 {
		f.write(f.tail)
		f.dropTail()
	}
}

func (f *file) dropTail() {
	f.store.bufferedBytes.Add(-int64(len(f.tail)))
	f.tail = nil
}

func (f *file) discard() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dropTail()
}

// sync makes at least size bytes durable. It reports whether they are the
// first, in which case the file's name is not durable yet.
func (f *file) sync(size int64) (first bool, err error) {
	f.mu.Lock()
	before := f.synced
	if before < size {
		f.flush()
	}
	written := f.written
	f.mu.Unlock()
	if before >= size {
		return false, nil
	}
	if err := f.change(disk.File.Sync); err != nil {
		return false, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.synced = written
	return before == 0, f.store.Err()
}

func (f *file) extent() extent {
	f.mu.Lock()
	defer f.mu.Unlock()
	return extent{f, f.written, f.tail}
}

// extent is a file as it was at one moment. Reading it takes none of the locks
// that a writer needs, so a slow disk read holds up no commit.
type extent struct {
	file    *file
	written int64
	tail    []byte
}

func (e extent) size() int64 { return e.written + int64(len(e.tail)) }

// read returns n bytes from pos, which the caller must not change.
func (e extent) read(pos, n int64) ([]byte, error) {
	if pos+n > e.size() {
		return nil, e.corrupt(pos)
	}
	if pos >= e.written {
		return e.tail[pos-e.written:][:n], nil
	}
	buf := make([]byte, n)
	stored := min(n, e.written-pos)
	copy(buf[stored:], e.tail)
	return buf, e.file.store.use(e.file, func(handle disk.File) error {
		_, err := io.ReadFull(io.NewSectionReader(handle, pos, stored), buf[:stored])
		return err
	})
}

// send writes n bytes from pos to w.
func (e extent) send(w io.Writer, pos, n int64) error {
	stored := max(0, min(n, e.written-pos))
	if stored > 0 {
		err := e.file.store.use(e.file, func(handle disk.File) error { return disk.Send(w, handle, pos, stored) })
		if err != nil {
			return err
		}
	}
	if stored == n {
		return nil
	}
	_, err := w.Write(e.tail[pos+stored-e.written:][:n-stored])
	return err
}

func (e extent) corrupt(pos int64) error {
	return fmt.Errorf("%s, byte %d: %w", e.file.store.fs.Path(e.file.name), pos, disk.ErrCorrupt)
}
