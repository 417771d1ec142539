// Package partition keeps each partition's batches in segment files.
//
// Nothing here is synced as it is written, because the Raft log already holds
// it. A checkpoint takes an Image of each Log, syncs it, and records its files
// and their lengths; recovery goes back to exactly that.
package partition

import (
	"container/list"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/semel-stream/semel/internal/broker/disk"
)

// Root is the directory that holds every partition.
const Root = "topics"

// maxIdleFiles bounds the files kept open while nobody uses them.
const maxIdleFiles = 512

// ErrClosed is returned for a log that was deleted, or whose store was closed.
var ErrClosed = errors.New("partition is closed")

// Store is what the logs of one node share: open files, buffer space, and the
// files that wait to be removed.
type Store struct {
	fs            disk.FS
	bufferedBytes atomic.Int64
	failure       atomic.Pointer[error]

	changing sync.RWMutex // shared by changes to the disk, so that Close can wait for them
	closed   bool         // set under both locks

	mu      sync.Mutex // guards what follows, and each file's handle
	idle    list.List  // of *file, least recently used first
	retired []*segment // no longer part of a log, oldest first
}

// NewStore returns a store on the given data directory.
func NewStore(fs disk.FS) *Store { return &Store{fs: fs} }

// Err returns the first write or sync that failed. After one, the files cannot
// be trusted and the node must stop.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) fail(err error) error {
	if err != nil && !errors.Is(err, ErrClosed) {
		s.failure.CompareAndSwap(nil, &err)
	}
	return err
}

// use lends f's handle to do, opening or creating the file if need be.
func (s *Store) use(f *file, do func(disk.File) error) error {
	handle, err := s.acquire(f)
	if err != nil {
		return err
	}
	defer s.release(f)
	return do(handle)
}

// change runs something that alters the disk, unless the store is closed.
func (s *Store) change(do func() error) error {
	s.changing.RLock()
	defer s.changing.RUnlock()
	if s.closed {
		return ErrClosed
	}
	return s.fail(do())
}

func (s *Store) acquire(f *file) (_ disk.File, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed || f.removed:
		return nil, ErrClosed
	case f.idle != nil:
		s.idle.Remove(f.idle)
		f.idle = nil
	case f.handle != nil:
	case f.exists:
		f.handle, err = s.fs.Open(f.name)
	default:
		if err = s.fs.MkdirAll(path.Dir(f.name)); err == nil {
			f.handle, err = s.fs.Create(f.name)
		}
	}
	if err != nil {
		f.handle = nil
		return nil, err
	}
	f.exists = true
	f.users++
	return f.handle, nil
}

func (s *Store) release(f *file) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.users--; f.users == 0 {
		f.idle = s.idle.PushBack(f)
	}
	s.trimIdle()
}

func (s *Store) trimIdle() {
	for s.idle.Len() > maxIdleFiles || s.closed && s.idle.Len() > 0 {
		s.shut(s.idle.Front().Value.(*file))
	}
}

// shut closes f's handle if it is idle.
func (s *Store) shut(f *file) {
	if f.idle != nil {
		s.idle.Remove(f.idle)
		_ = s.fail(f.handle.Close())
		f.idle, f.handle = nil, nil
	}
}

// Close waits for the changes under way, and refuses all later use. It does
// not wait for reads, which go at a client's pace.
func (s *Store) Close() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.trimIdle()
}

func (s *Store) retire(segments ...*segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = append(s.retired, segments...)
}

// Retired counts the segments that wait to be removed. A checkpoint notes the
// count before it takes its images, and passes it to RemoveRetired once it is
// on disk: until then recovery may need them.
func (s *Store) Retired() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.retired)
}

// CanFreeSpace reports whether a checkpoint would let a segment be removed.
func (s *Store) CanFreeSpace() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.retired, func(seg *segment) bool { return seg.pins.Load() == 0 })
}

// RemoveRetired removes the n segments retired first. Those still being read
// wait for a later call.
func (s *Store) RemoveRetired(n int) error {
	s.mu.Lock()
	segments := s.retired[:n:n]
	s.retired = s.retired[n:]
	s.mu.Unlock()
	for _, seg := range segments {
		if seg.pins.Load() > 0 {
			s.retire(seg)
		} else if err := s.remove(seg); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) remove(seg *segment) error {
	for _, f := range seg.files {
		f.discard()
	}
	return s.change(func() (err error) {
		for _, f := range seg.files {
			s.mu.Lock()
			s.shut(f)
			f.removed = true
			s.mu.Unlock()
			if f.exists {
				err = errors.Join(err, s.fs.Remove(f.name))
			}
		}
		if seg.log.deleted.Load() {
			s.mu.Lock()
			defer s.mu.Unlock()
			// These fail until the last file in them has gone.
			_ = s.fs.Remove(seg.log.dir)
			_ = s.fs.Remove(path.Dir(seg.log.dir))
		}
		return err
	})
}

// Recover cuts the files back to the lengths listed, and deletes all others.
func (s *Store) Recover(listed []File) error {
	sizes := make(map[string]int64, len(listed))
	dirs := map[string]bool{}
	for _, f := range listed {
		sizes[f.Name] = f.Size
		dirs[path.Dir(f.Name)], dirs[path.Dir(path.Dir(f.Name))] = true, true
	}
	// Nothing is touched until all is known to be there.
	found := map[string]int64{}
	var strays []string
	err := disk.Walk(s.fs, Root, func(name string, e disk.Entry) error {
		if _, ok := sizes[name]; ok {
			found[name] = e.Size
		} else if !dirs[name] {
			strays = append(strays, name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, f := range listed {
		if size := found[f.Name]; size < f.Size {
			return fmt.Errorf("%s should hold %d bytes and has %d: %w; restore the data directory from a backup",
				s.fs.Path(f.Name), f.Size, size, disk.ErrCorrupt)
		}
	}
	for _, name := range strays {
		if err := s.fs.Remove(name); err != nil {
			return err
		}
	}
	for _, f := range listed {
		if found[f.Name] > f.Size {
			handle, err := s.fs.Open(f.Name)
			if err != nil {
				return err
			}
			if err := errors.Join(handle.Truncate(f.Size), handle.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}
