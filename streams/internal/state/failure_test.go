package state

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fillable is a disk that can be made full.
type fillable struct {
	vfs.FS
	full atomic.Bool
}

type fillableFile struct {
	vfs.File
	full *atomic.Bool
}

func (d *fillable) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.FS.Create(name, category)
	if err == nil {
		f = fillableFile{f, &d.full}
	}
	return f, err
}

func (f fillableFile) Write(p []byte) (int, error) {
	if f.full.Load() {
		return 0, syscall.ENOSPC
	}
	return f.File.Write(p)
}

func TestAFullDiskIsAnErrorForEveryLaterWrite(t *testing.T) {
	disk := &fillable{FS: vfs.NewMem()}
	db, err := Open(Options{Dir: "state", MemoryBytes: 1 << 20, Log: slog.New(slog.DiscardHandler), fs: disk})
	must(t, err)
	shard := db.Shard(&Spec{Name: "s"}, 1)
	write := func() error {
		var b Batch
		b.Add(shard, Changes{Writes: []Write{{Key: []byte("k"), Value: make([]byte, 64<<10)}}}, 1, new(Checkpoint))
		return b.Commit()
	}
	disk.full.Store(true)
	// The log is written in the background, but no later than when a memtable fills.
	for tries := 0; err == nil && tries < 100; tries++ {
		err = write()
	}
	_, openErr := Open(Options{Dir: "other", MemoryBytes: 1 << 20, Log: slog.New(slog.DiscardHandler), fs: disk})
	for _, err := range []error{err, write(), shard.Wipe(), db.Close(), openErr} {
		if _, ok := errors.AsType[*Error](err); !ok || !errors.Is(err, errFull) {
			t.Errorf("got %v", err)
		}
	}
}
