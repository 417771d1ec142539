package partition

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/disk"
)

// fixture is a log on a fake disk, with a clock.
type fixture struct {
	*Log
	t     *testing.T
	fs    *disk.Mem
	nowMs int64
}

func newFixture(t *testing.T, settings map[string]string) *fixture {
	f := &fixture{t: t, fs: disk.NewMem(), nowMs: 1}
	f.Log = NewStore(f.fs).Open(Root+"/t/0", new(Image))
	f.Configure(config.Layers{Topic: settings}.Resolve())
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// put appends a batch of one record. An empty value is a tombstone.
func (f *fixture) put(key, value string) { f.putAs(batch.NoProducer, key, value) }

func (f *fixture) putAs(p batch.Producer, key, value string) {
	r := batch.Record{Key: []byte(key)}
	if value != "" {
		r.Value = []byte(value)
	}
	f.Append(batch.Build(batch.Header{Producer: p, Transactional: p.ID >= 0, Timestamp: f.nowMs}, r), Stamp{WallMs: f.nowMs})
}

// checkpoint syncs the log and removes what it no longer needs.
func (f *fixture) checkpoint() {
	retired, img := f.store.Retired(), f.Image()
	f.must(f.store.Sync(img.Files()))
	img.Release()
	f.must(f.store.RemoveRetired(retired))
}

func (f *fixture) files() (names []string) {
	f.must(disk.Walk(f.fs, Root, func(name string, e disk.Entry) error {
		if !e.IsDir {
			names = append(names, strings.TrimLeft(path.Base(name), "0"))
		}
		return nil
	}))
	return names
}

// want checks the whole log: "offset:key=value", a marker's type, or an empty header.
func (f *fixture) want(want string) {
	f.t.Helper()
	var got []string
	for from := f.Offsets().Start; from < f.Offsets().End; {
		slice, err := f.Read(Query{Offset: from, AtLeastOne: true})
		f.must(err)
		data, err := slice.Bytes()
		f.must(err)
		slice.Release()
		b := batch.Batch(data)
		if from = b.LastOffset() + 1; b.Count() == 0 {
			got = append(got, fmt.Sprint(b.BaseOffset(), ":empty"))
		}
		f.must(b.Each(func(r *batch.Record) error {
			if b.IsControl() {
				got = append(got, fmt.Sprint(r.Offset, []string{":abort", ":commit"}[r.Key[3]]))
			} else {
				got = append(got, fmt.Sprintf("%d:%s=%.8s", r.Offset, r.Key, r.Value))
			}
			return nil
		}))
	}
	if got := strings.Join(got, " "); got != want {
		f.t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func TestFindTimeAgreesWithAScan(t *testing.T) {
	f, random := newFixture(t, map[string]string{"segment.bytes": "30000"}), rand.New(rand.NewPCG(1, 0))
	var times []int64
	for i := range int64(600) {
		f.nowMs = 100 + 10*i + random.Int64N(200) // out of order, and rising
		f.put("k", strings.Repeat("x", 1+random.IntN(300)))
		if times = append(times, f.nowMs); i%50 == 0 {
			f.checkpoint()
		}
	}
	for _, start := range []int64{0, 333} {
		f.AdvanceStart(start)
		for timestamp := int64(0); timestamp < 6400; timestamp += 7 {
			got, ok, err := f.FindTime(timestamp)
			f.must(err)
			want := int64(slices.IndexFunc(times[start:], func(t int64) bool { return t >= timestamp }))
			if ok != (want >= 0) || ok && got.Offset != start+want {
				t.Fatalf("from %d, time %d: got %+v, %v; want offset %d", start, timestamp, got, ok, start+want)
			}
		}
	}
	if got, _, err := f.FindLatestTime(); err != nil || got.Offset != int64(slices.Index(times, slices.Max(times))) {
		t.Errorf("the latest time is at %+v, %v", got, err)
	}
}

func TestRetention(t *testing.T) {
	for _, c := range []struct {
		setting, value string
		want           int64
	}{
		{"retention.ms", "-1", 0},
		{"retention.ms", "250", 2},
		{"retention.ms", "50", 4},
		{"retention.bytes", "1500", 2},
		{"retention.bytes", "0", 4},
		{"cleanup.policy", "compact", 0},
	} {
		settings := map[string]string{"segment.bytes": "1024", "retention.ms": "1"}
		if c.setting == "retention.bytes" {
			settings["retention.ms"] = "-1"
		}
		settings[c.setting] = c.value
		f := newFixture(t, settings)
		for f.nowMs = 100; f.nowMs < 500; f.nowMs += 100 {
			f.put("k", strings.Repeat("x", 900)) // a segment each
		}
		if got := f.RetainFrom(500); got != c.want {
			t.Errorf("%s=%s: start at %d, want %d", c.setting, c.value, got, c.want)
		}
	}
}

func TestFilesOutliveTheirReadersAndTheLastCheckpoint(t *testing.T) {
	f := newFixture(t, map[string]string{"segment.bytes": "1024"})
	f.put("a", strings.Repeat("1", 900))
	f.put("b", strings.Repeat("2", 900))
	f.checkpoint()
	slice, err := f.Read(Query{AtLeastOne: true})
	f.must(err)
	f.AdvanceStart(1)
	if got := f.files(); len(got) != 2 {
		t.Fatalf("before a checkpoint: %q", got)
	}
	f.checkpoint()
	if data, err := slice.Bytes(); err != nil || !batch.Batch(data).IsIntact() {
		t.Fatalf("a read under way got %v", err)
	}
	slice.Release()
	f.checkpoint()
	if got := f.files(); !slices.Equal(got, []string{"1.0.log"}) {
		t.Fatalf("got %q", got)
	}
	f.Delete()
	f.checkpoint()
	if left, err := f.fs.List(Root); err != nil || len(left) > 0 {
		t.Fatalf("a deleted log left %v, %v", left, err)
	}
}

func TestOpenFilesAndBuffersAreBounded(t *testing.T) {
	f := newFixture(t, nil)
	big := batch.Build(batch.Header{Producer: batch.NoProducer}, batch.Record{Value: make([]byte, maxTailBytes-1000)})
	var logs []*Log
	for i := range 3 * maxIdleFiles {
		l := f.store.Open(fmt.Sprint(Root, "/t/", i), new(Image))
		l.Configure(f.Config())
		l.Append(big, Stamp{})
		logs = append(logs, l)
	}
	for _, l := range logs {
		slice, err := l.Read(Query{AtLeastOne: true})
		f.must(err)
		if data, err := slice.Bytes(); err != nil || !batch.Batch(data).IsIntact() {
			t.Fatalf("%s: %v", l.dir, err)
		}
	}
	if open, buffered := f.store.idle.Len(), f.store.bufferedBytes.Load(); open != maxIdleFiles || buffered > maxBufferedBytes {
		t.Errorf("%d files are open, and %d bytes buffered", open, buffered)
	}
}

// A reader that trusted a damaged list of aborts would deliver aborted records.
func TestDamagedIndexIsReported(t *testing.T) {
	f := newFixture(t, nil)
	f.putAs(batch.Producer{ID: 1}, "k", "v")
	f.AppendMarker(batch.Producer{ID: 1}, false, Stamp{})
	f.checkpoint()
	file, err := f.fs.Open(f.last().files[abortedFile].name)
	f.must(err)
	_, err = file.WriteAt([]byte{9}, 7)
	f.must(err)
	if _, err := f.Read(Query{AtLeastOne: true, CommittedOnly: true}); !errors.Is(err, disk.ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
}

func TestAQuietLogReachesItsFile(t *testing.T) {
	f := newFixture(t, nil)
	f.put("k", "v")
	for calls, want := range []int{0, 1} {
		if f.FlushIfIdle(); len(f.files()) != want {
			t.Fatalf("after %d calls the files are %q", calls+1, f.files())
		}
	}
}

// A snapshot closes the store on Raft's goroutine.
func TestCloseDoesNotWaitForAStalledReader(t *testing.T) {
	f := newFixture(t, nil)
	f.put("k", "v")
	f.checkpoint()
	slice, err := f.Read(Query{AtLeastOne: true})
	f.must(err)
	client, socket := io.Pipe()
	sent := make(chan error)
	go func() { sent <- slice.Send(socket) }()
	_, err = client.Read(make([]byte, 1))
	f.must(err)
	f.store.Close()
	client.Close()
	if err := <-sent; !errors.Is(err, io.ErrClosedPipe) || f.last().files[logFile].handle != nil {
		t.Errorf("the read ended with %v, or its file is still open", err)
	}
}
