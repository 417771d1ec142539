package state

import (
	"flag"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"pgregory.net/rapid"
)

func open(t rapid.TB, dir string) *DB {
	db, err := Open(Options{Dir: dir, MemoryBytes: 1 << 20, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func commit(t rapid.TB, s *Shard, c Changes, offset int64) {
	var b Batch
	b.Add(s, c, 1, &Checkpoint{Offset: offset})
	must(t, b.Commit())
}

type model map[string]Write

func (m model) scan(span Span) (list []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if w := m[key]; w.Value != nil && key >= string(span.From) && (span.To == nil || key < string(span.To)) {
			list = append(list, fmt.Sprint(w))
		}
	}
	if span.Reverse {
		slices.Reverse(list)
	}
	return list
}

func collect(t rapid.TB, entries iter.Seq2[Write, error]) (list []string) {
	for w, err := range entries {
		must(t, err)
		list = append(list, fmt.Sprint(w))
	}
	return list
}

// A store must read the same whichever layer holds a key, and its shard must
// show only what is committed.
func TestAStoreMatchesAMap(t *testing.T) {
	key := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 'a', 0xff}), 0, 2)
	span := rapid.Custom(func(t *rapid.T) Span {
		s := Span{From: key.Draw(t, "from"), Reverse: rapid.Bool().Draw(t, "reverse")}
		if rapid.Bool().Draw(t, "bounded") {
			s.To = key.Draw(t, "to")
		}
		return s
	})
	rapid.Check(t, func(t *rapid.T) {
		db := open(t, "")
		defer db.Close()
		spec := &Spec{Name: "s", Scanned: rapid.Bool().Draw(t, "scanned")}
		var neighbours Batch
		for _, other := range []*Shard{db.Shard(spec, 0), db.Shard(spec, 2), db.Shard(&Spec{Name: "s2"}, 1)} {
			neighbours.Add(other, Changes{Writes: []Write{{[]byte{}, []byte("other"), 0}, {[]byte{0xff}, []byte("other"), 0}}}, 1, new(Checkpoint))
		}
		must(t, neighbours.Commit())
		limit := rapid.SampledFrom([]int64{0, 3 * entryBytes, 2 * bucketBytes, 1 << 20})
		var s *Store
		begin := func(t *rapid.T) {
			s = NewStore(db.Shard(spec, 1), new(int64))
			s.packFrom = rapid.IntRange(0, 3).Draw(t, "pack from")
			must(t, s.Preload(limit.Draw(t, "limit")))
			s.ahead.every = rapid.IntRange(1, 3).Draw(t, "misses per scan")
		}
		begin(t)
		defer func() { s.Close() }()

		now, kept, sealed, committed := model{}, model{}, model{}, model{}
		var inFlight Changes
		land := func(t *rapid.T) {
			if inFlight.Writes != nil {
				commit(t, s.Shard, inFlight, 0)
			}
			inFlight, committed = Changes{}, maps.Clone(sealed)
		}
		keep := func(*rapid.T) { s.Keep(); kept = maps.Clone(now) }
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				w := Write{key.Draw(t, "key"), rapid.SampledFrom([][]byte{nil, {}, {1}, {2, 2}, make([]byte, maxItemBytes)}).Draw(t, "value"), rapid.Int64Range(0, 9).Draw(t, "time")}
				s.Put(w)
				now[string(w.Key)] = w
			},
			"get": func(t *rapid.T) {
				k := key.Draw(t, "key")
				got, err := s.Get(k)
				want := now[string(k)]
				if err != nil || (got.Value == nil) != (want.Value == nil) || got.Value != nil && fmt.Sprint(got) != fmt.Sprint(want) {
					t.Fatalf("got %v, %v, want %v", got, err, want)
				}
			},
			"scan": func(t *rapid.T) {
				span := span.Draw(t, "span")
				if got, want := collect(t, s.Scan(span)), now.scan(span); !slices.Equal(got, want) {
					t.Fatalf("the store has %v, want %v", got, want)
				}
			},
			"scan the shard": func(t *rapid.T) {
				span := span.Draw(t, "span")
				if got, want := collect(t, s.Shard.Scan(span)), committed.scan(span); !slices.Equal(got, want) {
					t.Fatalf("the shard has %v, want %v", got, want)
				}
			},
			"delete in a scan": func(t *rapid.T) {
				span := span.Draw(t, "span")
				for w, err := range s.Scan(span) {
					must(t, err)
					s.Put(Write{Key: w.Key})
					delete(now, string(w.Key))
				}
				if left := now.scan(span); left != nil {
					t.Fatalf("the scan missed %v", left)
				}
			},
			"keep": keep,
			"undo": func(*rapid.T) { s.Undo(); now = maps.Clone(kept) },
			"land": land,
			"seal": func(t *rapid.T) {
				keep(t)
				land(t)
				s.Settle()
				inFlight, sealed = s.Seal(), maps.Clone(now)
			},
			"fit": func(t *rapid.T) { keep(t); s.Fit(limit.Draw(t, "limit")) },
			"begin again": func(t *rapid.T) {
				land(t)
				s.Close()
				begin(t)
				now, kept = maps.Clone(committed), maps.Clone(committed)
			},
		})
		keep(t)
		for range 2 {
			land(t)
			s.Settle()
			inFlight = s.Seal()
		}
		if s.Fit(0); s.CachedBytes() != 0 {
			t.Fatalf("an empty cache counts %d bytes", s.CachedBytes())
		}
	})
}

// The bytes are those in docs/streams-formats.md.
func TestTheFormatOnDisk(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	var b Batch
	for _, name := range []string{"s", "old"} {
		b.Add(db.Shard(&Spec{Name: name}, 3), Changes{Writes: []Write{{[]byte("k"), []byte("v"), 5}}}, 3, &Checkpoint{TopicID: [16]byte{15: 9}, Offset: 7, CaughtUp: 8})
	}
	must(t, b.Commit())
	must(t, db.DropOthers(func(store string) bool { return store == "s" }))
	must(t, db.Close())

	db = open(t, dir)
	it, err := db.disk.NewIter(nil)
	must(t, err)
	var got []string
	for ok := it.First(); ok; ok = it.Next() {
		got = append(got, fmt.Sprintf("%x=%x", it.Key(), it.Value()))
	}
	must(t, it.Close())
	want := []string{
		"00=01",
		"01" + "7300" + "00000003=" + "00000000000000000000000000000009" + "0000000000000007" + "0000000000000008" + "0000000000000005",
		"02" + "7300" + "00000003" + "6b=" + "0000000000000005" + "76",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	must(t, db.disk.Set([]byte{tagFormat}, []byte{formatVersion + 1}, pebble.NoSync))
	must(t, db.Close())
	if _, err := Open(Options{Dir: dir, MemoryBytes: 1 << 20, Log: slog.New(slog.DiscardHandler)}); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("opening a newer format gave %v", err)
	}
}

// The same cases run each time, unless -rapid.seed asks for others.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
