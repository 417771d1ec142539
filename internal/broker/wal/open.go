package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/semel-stream/semel/internal/broker/disk"
)

// Create makes an empty log, in place of any that is there.
func Create(fs disk.FS, opts Options) error {
	if err := disk.RemoveAll(fs, Dir); err != nil {
		return err
	}
	if err := fs.MkdirAll(Dir); err != nil {
		return err
	}
	l := &Log{fs: fs, opts: opts}
	return errors.Join(l.beginFile(), l.Close(), fs.SyncDir("."))
}

// Open recovers the log that goes with a checkpoint. If the checkpoint came
// from a peer, the log may be older than it.
//
// A bad frame is a torn tail, and is trimmed, unless something later shows
// that it had been synced. Then it is corruption, and is never skipped.
func Open(fs disk.FS, opts Options, checkpoint Position, fromPeer bool) (*Log, error) {
	l := &Log{fs: fs, opts: opts}
	if err := l.recover(checkpoint, fromPeer); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Log) recover(checkpoint Position, fromPeer bool) error {
	if err := l.openFiles(); err != nil {
		return err
	}
	var data []byte
	for _, f := range l.files {
		n := f.end
		if f == l.active() {
			n = f.size
		}
		data = slices.Grow(data[:0], int(n))[:n]
		if _, err := io.ReadFull(io.NewSectionReader(f.handle, 0, n), data); err != nil {
			return err
		}
		if err := l.replay(f, data); err != nil {
			return err
		}
	}
	joined := l.join(checkpoint)
	if !joined && (!fromPeer || l.state.Commit > checkpoint.Index) || joined && l.state.Commit > l.Last() {
		return l.corrupt(l.active(), l.active().end, fmt.Sprintf("the log holds entries %d to %d, which do not continue the checkpoint at %d to the commit at %d",
			l.base.Index+1, l.Last(), checkpoint.Index, l.state.Commit))
	}
	// A process that was killed may have left writes and names unsynced. And
	// the old file cannot be continued: behind a torn frame may lie good ones.
	if err := l.fs.SyncDir(Dir); err != nil {
		return err
	}
	l.written = l.state
	if err := l.beginFile(); err != nil {
		return err
	}
	if !joined {
		if err := l.Reset(checkpoint); err != nil {
			return err
		}
	}
	l.state.Commit = max(l.state.Commit, checkpoint.Index)
	// If the state frame was torn off its entries, no vote in their term was sent.
	if term, _ := l.Term(l.Last()); term > l.state.Term {
		l.state.Term, l.state.Vote = term, 0
	}
	return nil
}

// openFiles finds the files, with the salt of each and the end of all but the last.
func (l *Log) openFiles() error {
	entries, err := l.fs.List(Dir)
	if disk.IgnoreMissing(err) != nil {
		return err
	}
	for _, e := range entries {
		stem, extension, _ := strings.Cut(e.Name, ".")
		number, err := strconv.ParseUint(stem, 10, 64)
		switch {
		case err != nil:
		case extension == "spare":
			l.spares = append(l.spares, path.Join(Dir, e.Name))
		case extension == "wal":
			if err := l.openFile(&file{number: number, size: e.Size}); err != nil {
				return err
			}
		}
	}
	if len(l.files) == 0 {
		return fmt.Errorf("%s holds no log: %w; restore the data directory from a backup", l.fs.Path(Dir), disk.ErrCorrupt)
	}
	return nil
}

func (l *Log) openFile(f *file) (err error) {
	if f.handle, err = l.fs.Open(f.name()); err != nil {
		return err
	}
	l.files = append(l.files, f)
	head := make([]byte, int64(preambleBytes)+(&frame{kind: startFrame}).size())
	if _, err := f.handle.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	start, ok := parseFrame(head[preambleBytes:])
	isLog := bytes.HasPrefix(head, []byte(magic))
	switch version := be.Uint32(head[len(magic):]); {
	case isLog && version > format:
		return fmt.Errorf("%s is in log format %d, and this release reads only %d; upgrade Semel", l.fs.Path(f.name()), version, format)
	case !isLog || version != format || !ok || start.kind != startFrame || start.fields[0] != f.number:
		return l.corrupt(f, 0, "the file does not start as a log does")
	}
	f.salt = start.salt
	if n := len(l.files); n > 1 {
		previous := l.files[n-2]
		if previous.number+1 != f.number {
			return l.corrupt(f, 0, "the file before it is missing")
		}
		if start.fields[1] > uint64(previous.size) || start.fields[1] < uint64(len(head)) {
			return l.corrupt(previous, previous.size, "the file was cut short")
		}
		previous.end = int64(start.fields[1])
	}
	return nil
}

func (l *Log) replay(f *file, data []byte) error {
	pos := int64(preambleBytes)
	for {
		fr, ok := parseFrame(data[pos:])
		if !ok || fr.salt != f.salt {
			break
		}
		switch fr.kind {
		case stateFrame:
			l.state = HardState{fr.fields[0], fr.fields[1], fr.fields[2]}
		case resetFrame:
			l.slots = nil
		case entryFrame:
			switch index := fr.fields[1]; {
			case index == 0 || len(l.slots) > 0 && index > l.Last()+1:
				return l.corrupt(f, pos, fmt.Sprintf("entry %d follows entry %d", index, l.Last()))
			case len(l.slots) == 0 || index <= l.base.Index:
				l.base, l.slots = Position{Index: index - 1}, nil
			default:
				l.truncate(index)
			}
			l.index(&fr, f, pos)
		}
		pos += fr.size()
	}
	if pos < int64(preambleBytes)+(&frame{kind: startFrame}).size()+(&frame{kind: stateFrame}).size() {
		return l.corrupt(f, pos, "its first frames are damaged, and they were synced before it got its name")
	}
	if f != l.active() {
		if pos < f.end {
			return l.corrupt(f, pos, "a frame is damaged, and a later file shows that it had been synced")
		}
		return nil
	}
	f.end = pos
	return l.checkTail(f, data)
}

// checkTail looks for frames beyond the first bad one.
func (l *Log) checkTail(f *file, data []byte) error {
	salt := be.AppendUint64(nil, f.salt)
	torn := false
	for pos := int(f.end); pos+atSalt < len(data); pos++ {
		skip := bytes.Index(data[pos+atSalt:], salt)
		if skip < 0 {
			break
		}
		pos, torn = pos+skip, true
		if later, ok := parseFrame(data[pos:]); ok && later.synced > f.end {
			return l.corrupt(f, f.end, "a frame is damaged, and a later one shows that it had been synced")
		}
	}
	if torn {
		l.opts.Logger.Warn("trimmed an unfinished write from the end of the log", "file", l.fs.Path(f.name()), "byte", f.end)
	}
	return nil
}

// join fixes the log's base by the checkpoint, if the two belong together.
func (l *Log) join(checkpoint Position) bool {
	if len(l.slots) == 0 || l.base.Index == checkpoint.Index {
		l.base = checkpoint
		return true
	}
	if term, err := l.Term(checkpoint.Index); err != nil || term != checkpoint.Term {
		return false
	}
	// The term of the entry before the first has been recycled.
	l.base, l.slots = Position{l.base.Index + 1, l.slots[0].term}, l.slots[1:]
	return true
}

func (l *Log) corrupt(f *file, pos int64, reason string) error {
	return fmt.Errorf("%s, byte %d: %s: %w; restore the data directory from a backup, or in a cluster replace the node",
		l.fs.Path(f.name()), pos, reason, disk.ErrCorrupt)
}
