package state

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func wholeStore(t rapid.TB, db *DB) *Store {
	s := NewStore(db.Shard(&Spec{Name: "s", Scanned: true}, 1), new(int64))
	must(t, s.Preload(1<<20))
	return s
}

// inPebble returns the shard as a crash would leave it.
func inPebble(s *Shard) *Shard {
	return &Shard{Spec: &Spec{Name: s.Spec.Name}, owner: s.owner, db: s.db, prefix: s.prefix}
}

func offsetOf(t rapid.TB, s *Shard) int64 {
	cp, _, err := s.Checkpoint(1)
	must(t, err)
	return cp.Offset
}

func TestPebbleAlwaysHasTheStateThatItsCheckpointNames(t *testing.T) {
	key := rapid.SampledFrom([]string{"a", "b", "c"})
	rapid.Check(t, func(t *rapid.T) {
		db := open(t, "")
		defer db.Close()
		s := wholeStore(t, db)
		defer func() { s.Close() }()
		history := []model{{}}
		t.Repeat(map[string]func(*rapid.T){
			"commit": func(t *rapid.T) {
				now := maps.Clone(history[len(history)-1])
				for _, key := range rapid.SliceOfN(key, 0, 3).Draw(t, "keys") {
					now[key] = Write{[]byte(key), rapid.SampledFrom([][]byte{nil, {1}}).Draw(t, "value"), int64(len(history))}
					s.Put(now[key])
				}
				s.Keep()
				commit(t, s.Shard, s.Seal(), int64(len(history)))
				s.Settle()
				history = append(history, now)
			},
			"flush":       func(t *rapid.T) { must(t, s.Shard.flush()) },
			"outgrow":     func(*rapid.T) { s.Fit(0) },
			"begin again": func(t *rapid.T) { s.Close(); s = wholeStore(t, db) },
			"wipe": func(t *rapid.T) {
				s.Close()
				must(t, s.Shard.Wipe())
				s, history = wholeStore(t, db), []model{{}}
			},
			"": func(t *rapid.T) {
				if got, want := offsetOf(t, s.Shard), len(history)-1; got != int64(want) {
					t.Fatalf("the shard is at %d, want %d", got, want)
				}
				db.holding.Lock() // against the timer
				defer db.holding.Unlock()
				left := inPebble(s.Shard)
				if got, want := collect(t, left.Scan(Span{})), history[offsetOf(t, left)].scan(Span{}); !slices.Equal(got, want) {
					t.Fatalf("Pebble has %v, want %v", got, want)
				}
			},
		})
	})
}

func TestChangesAreHeldUntilTheirTimeIsUpOrTheDatabaseCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		db := open(t, dir)
		s := wholeStore(t, db)
		put := func(key string, value []byte, offset int64) {
			s.Put(Write{Key: []byte(key), Value: value})
			s.Keep()
			commit(t, s.Shard, s.Seal(), offset)
			s.Settle()
		}
		put("brief", []byte{1}, 1)
		put("lasting", []byte{1}, 2)
		put("brief", nil, 3)
		db.holding.Lock() // against the timer
		held := len(s.Shard.held.writes)
		db.holding.Unlock()
		if at := offsetOf(t, inPebble(s.Shard)); at != 0 || held != 1 {
			t.Errorf("Pebble is at %d with %d writes held, want 0 and 1", at, held)
		}
		time.Sleep(holdFor)
		synctest.Wait()
		if at := offsetOf(t, inPebble(s.Shard)); at != 3 {
			t.Errorf("once the time is up, Pebble is at %d, want 3", at)
		}
		put("last", []byte{1}, 4)
		must(t, db.Close())

		db = open(t, dir)
		shard := db.Shard(s.Shard.Spec, 1)
		if at, got := offsetOf(t, shard), collect(t, shard.Scan(Span{})); at != 4 || len(got) != 2 {
			t.Errorf("opened again, it is at %d with %v", at, got)
		}
		must(t, db.Close())
	})
}
