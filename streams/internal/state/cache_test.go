package state

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Few buckets and many keys, so that buckets overflow.
func TestPackedValuesAreTheLastPutOrUnknown(t *testing.T) {
	key := rapid.SliceOfN(rapid.ByteRange(0, 5), 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		var p packed
		p.resize(bucketBytes)
		last := model{}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				w := Write{Key: key.Draw(t, "key"), Time: rapid.Int64().Draw(t, "time")}
				if size := rapid.IntRange(-1, maxItemBytes-atKey-len(w.Key)).Draw(t, "size"); size >= 0 {
					w.Value = slices.Repeat([]byte{rapid.Byte().Draw(t, "value")}, size)
				}
				p.put(w)
				last[string(w.Key)] = w
				if _, known := p.get(w.Key); !known {
					t.Fatal("what was just put is unknown")
				}
			},
			"forget": func(t *rapid.T) {
				k := key.Draw(t, "key")
				p.forget(k)
				delete(last, string(k))
				if got, known := p.get(k); known {
					t.Fatalf("%v is not forgotten", got)
				}
			},
			"resize": func(t *rapid.T) { p.resize(rapid.Int64Range(1, 3).Draw(t, "buckets") * bucketBytes) },
			"": func(t *rapid.T) {
				var held int
				for _, want := range last {
					if got, known := p.get(want.Key); known {
						held += atKey + len(got.Key) + len(got.Value)
						if fmt.Sprint(got) != fmt.Sprint(want) || (got.Value == nil) != (want.Value == nil) {
							t.Fatalf("got %#v, want %#v", got, want)
						}
					}
				}
				if int64(held) != p.itemBytes {
					t.Fatalf("it counts %d bytes and holds %d", p.itemBytes, held)
				}
			},
		})
	})
}

// fill commits n small keys, a thousand at a time.
func fill(t *testing.T, s *Store, n int, limitBytes int64) {
	for i := range n + 1 {
		if i < n {
			s.Put(Write{Key: fmt.Append(nil, "key-", i), Value: []byte("8 bytes.")})
			s.Keep()
		}
		if i%1000 == 0 || i == n {
			commit(t, s.Shard, s.Seal(), 0)
			s.Settle()
			s.Fit(limitBytes)
		}
	}
}

// cached counts the keys that the store can read once its shard is empty.
func cached(t *testing.T, s *Store, n int) (found int) {
	must(t, s.Shard.Wipe())
	s.Close()
	s.packFrom = n * n // so that a miss displaces nothing
	for i := range n {
		w, err := s.Get(fmt.Append(nil, "key-", i))
		if must(t, err); w.Value != nil {
			found++
		}
	}
	s.Close()
	return found
}

func TestSmallKeysAreCachedInLittleMemory(t *testing.T) {
	const keys, limitBytes = 40_000, 40_000 * entryBytes / 2
	db := open(t, "")
	defer db.Close()
	s := NewStore(db.Shard(&Spec{Name: "s"}, 0), new(int64))
	fill(t, s, keys, limitBytes)
	if held, found := s.CachedBytes(), cached(t, s, keys); held > limitBytes || found < keys*9/10 {
		t.Errorf("%d bytes hold %d of %d keys", held, found, keys)
	}
}

func TestAScannedStoreIsPreloadedOnlyIfItFits(t *testing.T) {
	const keys = 100
	for limitBytes, want := range map[int64]int{3 * keys * entryBytes: keys, keys * entryBytes / 2: 0} {
		db := open(t, "")
		shard := db.Shard(&Spec{Name: "s", Scanned: true}, 0)
		fill(t, NewStore(shard, new(int64)), keys, 0)
		s := NewStore(shard, new(int64))
		must(t, s.Preload(limitBytes))
		if got := cached(t, s, keys); got != want {
			t.Errorf("within %d bytes it loaded %d keys, want %d", limitBytes, got, want)
		}
		must(t, db.Close())
	}
}

func TestSmallKeysAreReadAheadOfMissesWithinTheLimit(t *testing.T) {
	const keys, limitBytes = 5000, 5000 * entryBytes / 2
	db := open(t, "")
	defer db.Close()
	shard := db.Shard(&Spec{Name: "s"}, 0)
	fill(t, NewStore(shard, new(int64)), keys, 0)
	small, s := NewStore(shard, new(int64)), NewStore(shard, new(int64))
	must(t, errors.Join(small.Preload(limitBytes/8), s.Preload(limitBytes)))
	if held := s.CachedBytes(); held > 0 {
		t.Errorf("the first record waits for %d bytes to be loaded", held)
	}
	small.packFrom, s.packFrom = 0, 0
	for i := range 2 * missesPerScan {
		_, smallErr := small.Get(fmt.Append(nil, "absent-", i))
		_, err := s.Get(fmt.Append(nil, "absent-", i))
		must(t, errors.Join(smallErr, err))
	}
	small.Close()
	if held := small.CachedBytes(); held > limitBytes/8 {
		t.Errorf("it loaded %d bytes with a limit of %d", held, limitBytes/8)
	}
	if found := cached(t, s, keys); found < keys*9/10 {
		t.Errorf("it loaded %d of %d keys", found, keys)
	}
}

func TestTheLargestStoresGiveWay(t *testing.T) {
	for _, c := range []struct{ held, want []int64 }{
		{[]int64{10, 40}, []int64{20, 80}},
		{[]int64{500, 10, 60}, []int64{45, 10, 45}},
		{[]int64{0, 100}, []int64{0, 100}},
	} {
		limit := Share(100, slices.Clone(c.held))
		for i, n := range c.held {
			if got := limit(n); got != c.want[i] {
				t.Errorf("of %v, the store with %d may hold %d, want %d", c.held, n, got, c.want[i])
			}
		}
	}
}
