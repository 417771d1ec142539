package wal

import (
	"hash/crc32"
	"log/slog"
	"math"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/testkit/alloc"
)

// reseal mends the checksums of a file's frames, so that damage gets past them.
func reseal(data []byte) {
	for pos := preambleBytes; pos+headerBytes <= len(data); {
		end := int64(pos) + headerBytes + int64(be.Uint32(data[pos+atLength:]))
		if end > int64(len(data)) {
			return
		}
		be.PutUint32(data[pos:], crc32.Checksum(data[pos+atSalt:end], castagnoli))
		pos = int(end)
	}
}

// FuzzOpen recovers a log of two files with any content. It is refused, or it
// can be read to its end, written and opened again.
func FuzzOpen(f *testing.F) {
	opts := Options{FileBytes: 200, Logger: slog.New(slog.DiscardHandler)}
	must := func(t testing.TB, err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	entry := func(term, index uint64) []*pb.Entry {
		return []*pb.Entry{{Term: &term, Index: &index, Data: []byte("paid")}}
	}
	seed := &Log{fs: disk.NewMem(), opts: opts}
	must(f, seed.fs.MkdirAll(Dir))
	must(f, seed.beginFile())
	for _, at := range []Position{{1, 1}, {2, 1}, {2, 2}, {3, 2}} {
		seed.SetState(HardState{Term: at.Term, Vote: 1, Commit: 1})
		must(f, seed.Append(entry(at.Term, at.Index)))
		must(f, seed.Sync())
	}
	var contents [2][]byte
	for i, file := range seed.files {
		data, err := disk.ReadFile(seed.fs, file.name())
		must(f, err)
		contents[i] = data[:file.end]
	}
	f.Add(contents[0], contents[1], uint8(0), uint8(0), true, false)
	f.Add(contents[0], []byte{}, uint8(1), uint8(1), false, true)

	f.Fuzz(func(t *testing.T, first, second []byte, index, term uint8, sealed, fromPeer bool) {
		fs, checkpoint := disk.NewMem(), Position{uint64(index), uint64(term)}
		must(t, fs.MkdirAll(Dir))
		for i, data := range [][]byte{slices.Clone(first), slices.Clone(second)} {
			if sealed {
				reseal(data)
			}
			if len(data) > 0 {
				must(t, disk.ReplaceFile(fs, seed.files[i].name(), data))
			}
		}
		alloc.Within(t, 32<<20+64*(len(first)+len(second)), func() {
			l, err := Open(fs, opts, checkpoint, fromPeer)
			if err != nil {
				return
			}
			last := l.Last()
			if entries, err := l.Entries(l.base.Index+1, last+1, math.MaxUint64); err != nil || len(entries) != len(l.slots) {
				t.Fatalf("read %d of %d entries: %v", len(entries), len(l.slots), err)
			}
			must(t, l.Append(entry(l.State().Term, last+1)))
			must(t, l.Sync())
			must(t, l.Close())
			l, err = Open(fs, opts, checkpoint, fromPeer)
			if must(t, err); l.Last() != last+1 {
				t.Fatalf("entry %d was written, and the log ends at %d", last+1, l.Last())
			}
		})
	})
}
