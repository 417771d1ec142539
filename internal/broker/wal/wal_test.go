package wal

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/disk"
)

// fixture is a log on a fake disk.
type fixture struct {
	*Log
	t          *testing.T
	fs         *disk.Mem
	opts       Options
	checkpoint Position
	warnings   strings.Builder
}

func newFixture(t *testing.T, fileBytes int64) *fixture {
	f := &fixture{t: t, fs: disk.NewMem()}
	f.opts = Options{FileBytes: fileBytes, Logger: slog.New(slog.NewTextHandler(&f.warnings, nil))}
	f.must(Create(f.fs, f.opts))
	f.must(f.reopen())
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) reopen() (err error) {
	f.Log, err = Open(f.fs, f.opts, f.checkpoint, false)
	return err
}

// write appends entries from an index on, and syncs them together.
func (f *fixture) write(term, index uint64, texts ...string) {
	f.t.Helper()
	var entries []*pb.Entry
	for i, text := range texts {
		entries = append(entries, &pb.Entry{Term: &term, Index: new(index + uint64(i)), Data: []byte(text)})
	}
	f.must(f.Append(entries))
	f.must(f.Sync())
}

func (f *fixture) wantEntries(want ...string) {
	f.t.Helper()
	entries, err := f.Entries(f.checkpoint.Index+1, f.Last()+1, math.MaxUint64)
	f.must(err)
	var got []string
	for _, e := range entries {
		got = append(got, string(e.GetData()))
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("got entries %.20q, want %.20q", got, want)
	}
}

// edit replaces the first occurrence of some bytes in a file.
func (f *fixture) edit(name, old, replacement string) {
	f.t.Helper()
	data, err := disk.ReadFile(f.fs, name)
	f.must(err)
	if !bytes.Contains(data, []byte(old)) {
		f.t.Fatalf("%s does not hold %q", name, old)
	}
	f.must(disk.ReplaceFile(f.fs, name, bytes.Replace(data, []byte(old), []byte(replacement), 1)))
}

func (f *fixture) wantCorrupt(reason string) {
	f.t.Helper()
	if err := f.reopen(); !errors.Is(err, disk.ErrCorrupt) || !strings.Contains(err.Error(), reason) {
		f.t.Fatalf("got %v, want corruption with %q", err, reason)
	}
}

func TestLaterEntriesReplaceEarlierOnes(t *testing.T) {
	f := newFixture(t, 128)
	large := strings.Repeat("x", directBytes)
	f.write(1, 1, "a", large, "c")
	f.write(1, 4, "d")
	f.SetState(HardState{Term: 2, Vote: 7, Commit: 2})
	f.write(2, 3, "C")
	f.wantEntries("a", large, "C")
	f.must(f.reopen())
	f.wantEntries("a", large, "C")
	if got := f.State(); got != (HardState{Term: 2, Vote: 7, Commit: 2}) {
		t.Errorf("got %+v", got)
	}
}

func TestTornTailIsTrimmedAndStaysGone(t *testing.T) {
	f := newFixture(t, 1<<20)
	f.write(1, 1, "first")
	f.write(1, 2, "torn", "whole")
	f.edit(f.active().name(), "torn", "\x00\x00\x00\x00")
	f.must(f.reopen())
	f.wantEntries("first")
	if !strings.Contains(f.warnings.String(), "trimmed") {
		t.Errorf("the log says %q", f.warnings.String())
	}
	// The same size as the torn frame, so the whole one would follow it in place.
	f.write(1, 2, "next")
	f.must(f.reopen())
	f.wantEntries("first", "next")
}

func TestDamageToWhatWasSyncedIsReported(t *testing.T) {
	prepare := func(t *testing.T, fileBytes int64) *fixture {
		f := newFixture(t, fileBytes)
		for i, text := range []string{"paid", "shipped", "closed"} {
			f.write(1, uint64(i+1), text)
		}
		return f
	}
	t.Run("by a later frame", func(t *testing.T) {
		f := prepare(t, 1<<20)
		f.edit(f.active().name(), "paid", "laid")
		f.wantCorrupt("a later one shows")
	})
	t.Run("by a later file", func(t *testing.T) {
		f := prepare(t, 1)
		f.edit(f.slots[1].file.name(), "shipped", "skipped")
		f.wantCorrupt("a later file shows")
	})
	t.Run("by the checkpoint", func(t *testing.T) {
		f := prepare(t, 1<<20)
		f.checkpoint = Position{3, 1}
		f.edit(f.active().name(), "closed", "cloned")
		f.wantCorrupt("do not continue the checkpoint")
	})
	t.Run("a missing file", func(t *testing.T) {
		f := prepare(t, 1)
		f.must(f.fs.Remove(f.slots[1].file.name()))
		f.wantCorrupt("the file before it is missing")
	})
	t.Run("no files", func(t *testing.T) {
		f := prepare(t, 1)
		f.must(disk.RemoveAll(f.fs, Dir))
		f.wantCorrupt("holds no log")
	})
	t.Run("while running", func(t *testing.T) {
		f := prepare(t, 1<<20)
		f.Uncache(3)
		_, err := f.active().handle.WriteAt([]byte("?"), int64(f.slots[0].pos+f.slots[0].size-1))
		f.must(err)
		if _, err := f.Entries(1, 2, 1); !errors.Is(err, disk.ErrCorrupt) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	f := newFixture(t, 1<<20)
	f.edit(f.active().name(), magic+"\x00\x00\x00\x01", magic+"\x00\x00\x00\x02")
	if err := f.reopen(); err == nil || !strings.Contains(err.Error(), "log format 2") {
		t.Fatalf("got %v", err)
	}
}

// Entries of one size line the old frames of a file up behind the new ones.
func TestRecycledFilesNeverShowTheirOldEntries(t *testing.T) {
	f := newFixture(t, 512)
	created := 0
	for index := uint64(1); index <= 300; index++ {
		f.fs.Before = func(op, _ string) error {
			if op == "create" {
				created++
			}
			return nil
		}
		text := fmt.Sprintf("entry %03d", index)
		f.write(1, index, text)
		f.checkpoint = Position{index - 1, min(1, index-1)}
		f.must(f.Compact(index-1, 0))

		crashed := &fixture{t: t, fs: f.fs.Crash(rand.New(rand.NewPCG(index, 0)), 0.5), opts: f.opts, checkpoint: f.checkpoint}
		f.must(crashed.reopen())
		crashed.wantEntries(text)
	}
	if f.active().number < 20 || created > 2 || f.warnings.Len() > 0 {
		t.Errorf("%d files were used and %d created; warnings: %s", f.active().number, created, &f.warnings)
	}
}

func TestCompactKeepsABoundedTail(t *testing.T) {
	f := newFixture(t, 1<<20)
	f.write(1, 1, slices.Repeat([]string{strings.Repeat("x", 10_000)}, 20)...)
	f.must(f.Compact(15, 50_000))
	if first, _ := f.FirstIndex(); first != 11 {
		t.Errorf("the log starts at %d, want 11", first)
	}
}
