package wal

import (
	"crypto/rand"
	"fmt"

	"github.com/semel-stream/semel/internal/broker/disk"
)

const (
	// maxSpares bounds the files kept for recycling.
	maxSpares = 16
	// directBytes is the size from which data is written without being copied.
	directBytes = 64 << 10
	// growBytes is how far a new file is filled with zeros ahead of its frames,
	// so that most syncs change no size.
	growBytes = 256 << 10
)

var zeros [growBytes]byte

type file struct {
	number   uint64
	salt     uint64
	handle   disk.File
	end      int64 // of its frames
	synced   int64
	size     int64
	maxIndex uint64 // of any entry ever written to it
}

func (f *file) name() string { return fmt.Sprintf("%s/%020d.wal", Dir, f.number) }

func spareName(number uint64) string { return fmt.Sprintf("%s/%020d.spare", Dir, number) }

func (l *Log) active() *file { return l.files[len(l.files)-1] }

func (l *Log) addHead(f *frame) {
	f.salt, f.synced = l.active().salt, l.active().synced
	l.buf = f.appendHead(l.buf)
}

func (l *Log) add(f frame) error {
	l.addHead(&f)
	if len(f.data) < directBytes {
		l.buf = append(l.buf, f.data...)
		return nil
	}
	if err := l.writeBuffer(); err != nil {
		return err
	}
	return l.active().write(f.data)
}

func (f *file) write(p []byte) error {
	_, err := f.handle.WriteAt(p, f.end)
	f.end += int64(len(p))
	return err
}

func (l *Log) writeBuffer() error {
	if len(l.buf) == 0 {
		return nil
	}
	defer func() { l.buf = l.buf[:0] }()
	return l.active().write(l.buf)
}

func (l *Log) flush() error {
	f := l.active()
	if err := l.writeBuffer(); err != nil || f.end <= f.size {
		return err
	}
	grown := f.end - f.size
	if f.size = f.end; grown >= directBytes {
		return nil // large writes would only overtake the zeros
	}
	n, err := f.handle.WriteAt(zeros[:min(growBytes, l.opts.FileBytes/4)], f.end)
	f.size += int64(n)
	return err
}

// Sync makes all that was appended durable.
func (l *Log) Sync() error {
	f := l.active()
	if f.synced == f.end {
		return nil
	}
	f.synced = f.end
	return f.handle.Sync()
}

// beginFile goes on in a new file. It gets its name only once its first frames
// are durable, and they say where the file before it ends.
func (l *Log) beginFile() (err error) {
	previous := new(file)
	if len(l.files) > 0 {
		if previous, err = l.active(), l.Sync(); err != nil {
			return err
		}
	}
	var salt [8]byte
	rand.Read(salt[:])
	f := &file{number: previous.number + 1, salt: be.Uint64(salt[:])}
	draft := spareName(f.number)
	if n := len(l.spares); n > 0 {
		draft, l.spares = l.spares[n-1], l.spares[:n-1]
		f.handle, err = l.fs.Open(draft)
	} else {
		f.handle, err = l.fs.Create(draft)
	}
	if err != nil {
		return err
	}
	l.files = append(l.files, f)
	if f.size, err = f.handle.Size(); err != nil {
		return err
	}
	l.buf = be.AppendUint32(append(l.buf, magic...), format)
	l.addHead(&frame{kind: startFrame, fields: [3]uint64{f.number, uint64(previous.end)}})
	l.addState()
	if err := l.flush(); err != nil {
		return err
	}
	if err := l.Sync(); err != nil {
		return err
	}
	// Windows does not rename a file that is open.
	if err := f.handle.Close(); err != nil {
		return err
	}
	if err := l.fs.Rename(draft, f.name()); err != nil {
		return err
	}
	handle, err := l.fs.Open(f.name())
	if err != nil {
		return err
	}
	f.handle = handle
	return l.fs.SyncDir(Dir)
}

func (l *Log) recycleOldest() error {
	f := l.files[0]
	l.files = l.files[1:]
	err := f.handle.Close()
	switch {
	case err != nil:
	case len(l.spares) < maxSpares:
		l.spares = append(l.spares, spareName(f.number))
		err = l.fs.Rename(f.name(), spareName(f.number))
	default:
		err = l.fs.Remove(f.name())
	}
	if err != nil {
		return err
	}
	// One at a time, so that a crash leaves no gap in the numbers.
	return l.fs.SyncDir(Dir)
}
