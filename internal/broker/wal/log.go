// Package wal is the Raft log on disk: the one place where a write waits for
// fsync.
//
// Files are written once from front to back and then recycled, because syncing
// blocks that a file already owns needs no change to the file system's journal.
package wal

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/disk"
)

// Dir is the directory that holds the log.
const Dir = "wal"

// maxCacheBytes bounds the recent entries kept in memory.
const maxCacheBytes = 32 << 20

// Position names an entry.
type Position struct{ Index, Term uint64 }

// HardState is what Raft must remember apart from its entries.
type HardState struct{ Term, Vote, Commit uint64 }

// Options says how a log is kept.
type Options struct {
	// FileBytes is the size after which a new file is begun.
	FileBytes int64
	Logger    *slog.Logger
}

// Log is the entries after some position. It belongs to one goroutine. After
// an error, it must not be used again.
type Log struct {
	fs   disk.FS
	opts Options

	files  []*file // oldest first; the last is being written
	spares []string
	buf    []byte // frames not yet written

	state, written HardState // the latest, and the latest in a frame

	base       Position    // the entry before the first
	slots      []slot      // one for each entry
	cache      []*pb.Entry // of the last entries
	cacheBytes int
}

// slot is where an entry is.
type slot struct {
	term      uint64
	file      *file
	pos, size uint32
}

// State returns the hard state.
func (l *Log) State() HardState { return l.state }

// SetState takes a new hard state, which goes to disk with the next Append.
// A commit index alone is not worth a write: Raft can learn it again.
func (l *Log) SetState(s HardState) { l.state = s }

// Append writes entries, which replace any at or after the first's index, and
// the hard state.
func (l *Log) Append(entries []*pb.Entry) error {
	if l.active().end >= l.opts.FileBytes {
		if err := l.beginFile(); err != nil {
			return err
		}
	}
	if len(entries) > 0 {
		l.truncate(entries[0].GetIndex())
	}
	for _, e := range entries {
		f := frameOf(e)
		l.index(&f, l.active(), l.active().end+int64(len(l.buf)))
		if err := l.add(f); err != nil {
			return err
		}
		l.cache, l.cacheBytes = append(l.cache, e), l.cacheBytes+len(e.GetData())
	}
	for l.cacheBytes > maxCacheBytes {
		l.dropCached()
	}
	// The state comes last, since its commit index vouches for the entries.
	if l.state != l.written {
		l.written = l.state
		l.addState()
	}
	return l.flush()
}

func (l *Log) addState() {
	l.addHead(&frame{kind: stateFrame, fields: [3]uint64{l.written.Term, l.written.Vote, l.written.Commit}})
}

// truncate forgets the entries from an index on.
func (l *Log) truncate(index uint64) {
	keep := int(index - l.base.Index - 1)
	for n := len(l.slots) - keep; n > 0 && len(l.cache) > 0; n-- {
		last := len(l.cache) - 1
		l.cache, l.cacheBytes = l.cache[:last], l.cacheBytes-len(l.cache[last].GetData())
	}
	l.slots = l.slots[:keep]
}

func (l *Log) index(f *frame, in *file, pos int64) {
	l.slots = append(l.slots, slot{f.fields[0], in, uint32(pos), uint32(f.size())})
	in.maxIndex = max(in.maxIndex, f.fields[1])
}

// Reset durably empties the log, which goes on after a snapshot's position.
func (l *Log) Reset(to Position) error {
	l.base, l.slots, l.cache, l.cacheBytes = to, nil, nil, 0
	l.addHead(&frame{kind: resetFrame})
	if err := l.flush(); err != nil {
		return err
	}
	return l.Sync()
}

// Uncache frees the memory of the entries up to an index.
func (l *Log) Uncache(index uint64) {
	for len(l.cache) > 0 && l.cache[0].GetIndex() <= index {
		l.dropCached()
	}
}

func (l *Log) dropCached() {
	l.cacheBytes -= len(l.cache[0].GetData())
	l.cache[0], l.cache = nil, l.cache[1:]
}

// Compact drops the entries up to an index that a checkpoint covers, but for
// the last tailBytes of them, and recycles the files that held them.
func (l *Log) Compact(index uint64, tailBytes int64) error {
	const slotBytes = 256 // charged for each entry, which bounds their number too
	n := int(max(index, l.base.Index) - l.base.Index)
	for ; n > 0 && tailBytes > 0; n-- {
		tailBytes -= int64(l.slots[n-1].size) + slotBytes
	}
	if n > 0 {
		l.base = Position{l.base.Index + uint64(n), l.slots[n-1].term}
		l.slots = slices.Clone(l.slots[n:])
		l.Uncache(l.base.Index)
	}
	for len(l.files) > 1 && l.files[0].maxIndex <= l.base.Index {
		if err := l.recycleOldest(); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the files without syncing them.
func (l *Log) Close() (err error) {
	for _, f := range l.files {
		err = errors.Join(err, f.handle.Close())
	}
	return err
}

// The rest is raft.Storage, but for what the checkpoint knows.

func (l *Log) FirstIndex() (uint64, error) { return l.base.Index + 1, nil }
func (l *Log) LastIndex() (uint64, error)  { return l.Last(), nil }

// Last returns the index of the last entry.
func (l *Log) Last() uint64 { return l.base.Index + uint64(len(l.slots)) }

func (l *Log) Term(index uint64) (uint64, error) {
	switch {
	case index < l.base.Index:
		return 0, raft.ErrCompacted
	case index == l.base.Index:
		return l.base.Term, nil
	case index > l.Last():
		return 0, raft.ErrUnavailable
	}
	return l.slots[index-l.base.Index-1].term, nil
}

func (l *Log) Entries(lo, hi, maxBytes uint64) ([]*pb.Entry, error) {
	switch {
	case lo <= l.base.Index:
		return nil, raft.ErrCompacted
	case hi > l.Last()+1:
		return nil, raft.ErrUnavailable
	}
	var entries []*pb.Entry
	firstCached, bytes := l.Last()+1-uint64(len(l.cache)), uint64(0)
	for index := lo; index < hi; index++ {
		s := l.slots[index-l.base.Index-1]
		if bytes += uint64(s.size); bytes > maxBytes && index > lo {
			break
		}
		if index >= firstCached {
			entries = append(entries, l.cache[index-firstCached])
			continue
		}
		buf := make([]byte, s.size)
		if _, err := s.file.handle.ReadAt(buf, int64(s.pos)); err != nil {
			return nil, fmt.Errorf("read %s: %w", l.fs.Path(s.file.name()), err)
		}
		f, ok := parseFrame(buf)
		if !ok {
			return nil, l.corrupt(s.file, int64(s.pos), "an entry no longer matches its checksum")
		}
		entries = append(entries, f.entry())
	}
	return slices.Clip(entries), nil
}
