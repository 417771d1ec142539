package streams_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

// rowsOf applies changes to a map.
func rowsOf(rows map[string]string, changes ...streams.Record[text, text]) map[string]string {
	for _, r := range changes {
		if r.Key.Valid && r.Value.Valid {
			rows[r.Key.Value] = r.Value.Value
		} else if r.Key.Valid {
			delete(rows, r.Key.Value)
		}
	}
	return rows
}

// Java's driver settles each record before the next, so it cannot show this:
// changes in one commit overtake each other's replies.
func TestAForeignKeyJoinEndsRightWhateverOvertakes(t *testing.T) {
	for seed := range uint64(30) {
		random, left := rand.New(rand.NewPCG(seed, 3)), seed%2 == 1
		d := start(t, func(b builder) {
			if left {
				streams.LeftJoinForeignKey(table(b, "a"), table(b, "b"), textStore("j"), rowForeignKey, pair).To(rowTopic("joined"))
			} else {
				streams.JoinForeignKey(table(b, "a"), table(b, "b"), textStore("j"), rowForeignKey, pair).To(rowTopic("joined"))
			}
		}, streamstest.WithPartitions(2, "a"), streamstest.WithPartitions(3, "b"))
		inputs, got := map[string]map[string]string{"a": {}, "b": {}}, make(map[string]string)
		for _, batch := range batches(random, randomEvents(random, "aaaaab", 150)) {
			commit(t, d, batch...)
			for _, e := range batch {
				rowsOf(inputs[e.topic], e.record)
			}
			want := make(map[string]string)
			for key, value := range inputs["a"] {
				if row, found := inputs["b"][keyOf(serde.Some(value)).Value]; found {
					want[key] = value + "," + row
				} else if left {
					want[key] = value + ",null"
				}
			}
			if rowsOf(got, streamstest.Read(d, nullableTopic("joined"))...); !maps.Equal(got, want) {
				t.Fatalf("seed %d, after %v: the join holds %v, want %v", seed, batch, got, want)
			}
		}
	}
}

// A regrouping stays right only if each old value is the last new one.
func TestEveryTableRetractsWhatItSent(t *testing.T) {
	checkRetractions(t, "sliding", func(b builder) streams.Table[streams.Windowed[text], string] {
		return aggregateWindows(b, sliding).Table
	})
	checkRetractions(t, "sessions", func(b builder) streams.Table[streams.Windowed[text], string] {
		return streams.AggregateSessions(from(b, "a"), windowStore("sums", sessions), add, merge).Table
	})
	for name, build := range map[string]func(builder) textTable{
		"aggregate":  func(b builder) textTable { return streams.Aggregate(from(b, "a"), textStore("sums"), add) },
		"filter":     func(b builder) textTable { return table(b, "a").Filter(lowRow) },
		"suppress":   func(b builder) textTable { return table(b, "a").Suppress("s", 5*milli) },
		"merge":      func(b builder) textTable { return table(b, "a").MergeUpdates() },
		"outer join": func(b builder) textTable { return streams.OuterJoinTables(table(b, "a"), table(b, "b"), pair) },
		"held join": func(b builder) textTable {
			return streams.LeftJoinTables(table(b, "a").Suppress("s", 5*milli), table(b, "b").MergeUpdates(), pair)
		},
		"foreign key": func(b builder) textTable {
			return streams.JoinForeignKey(table(b, "a"), table(b, "b"), textStore("j"), rowForeignKey, pair)
		},
		"self join": func(b builder) textTable {
			a := table(b, "a")
			return streams.OuterJoinTables(a, a.Filter(lowRow), pair).Materialize(textStore("j"))
		},
	} {
		checkRetractions(t, name, build)
	}
}

func checkRetractions[K any](t *testing.T, name string, build func(builder) streams.Table[K, string]) {
	counts := streams.NewStore("counts", serde.String(), serde.Int64())
	d := start(t, func(b builder) {
		from(b, "b")
		rows := build(b)
		showAt(streams.Changes(rows), "rows")
		streams.Regroup(rows, counts, func(_ K, v string) (string, error) { return v, nil },
			func(_, _ string, n int64) (int64, error) { return n + 1, nil },
			func(_, _ string, n int64) (int64, error) { return n - 1, nil })
	})
	random := rand.New(rand.NewPCG(4, 4))
	for _, batch := range batches(random, randomEvents(random, "aab", 300)) {
		commit(t, d, batch...)
	}
	want := make(map[string]int64)
	for _, value := range rowsOf(make(map[string]string), streamstest.Read(d, nullableTopic("rows"))...) {
		if value != "null" {
			want[value]++
		}
	}
	groups := 0
	for e, err := range counts.Query(d.App()).All() {
		if groups++; err != nil || e.Value != want[e.Key] {
			t.Errorf("%s: group %q counts %d, want %d (error: %v)", name, e.Key, e.Value, want[e.Key], err)
		}
		delete(want, e.Key)
	}
	if groups == 0 || len(want) > 0 {
		t.Errorf("%s: %d groups lack %v", name, groups, want)
	}
}

func TestAnOldValueIsSafeFromChangesInPlace(t *testing.T) {
	type tags = map[string]bool
	out := numberTopic("out")
	d := start(t, func(b builder) {
		sets := streams.Aggregate(streams.From(b, textTopic("a")), streams.NewStore("sets", serde.String(), serde.JSON[tags]()),
			func(_, tag string, set tags) (tags, error) {
				if set == nil {
					set = make(tags)
				}
				set[tag] = true
				return set, nil
			})
		streams.Regroup(sets, numberStore("total"), func(string, tags) (string, error) { return "all", nil },
			func(_ string, set tags, n int64) (int64, error) { return n + int64(len(set)), nil },
			func(_ string, set tags, n int64) (int64, error) { return n - int64(len(set)), nil }).To(out)
	})
	for _, tag := range []string{"x", "y", "z"} {
		streamstest.SendAt(d, textTopic("a"), "k", tag, ms(1))
	}
	wantOutput(t, d, out, "all=1@1 all=2@1 all=3@1")
}

func TestMergedUpdatesLeaveOneForEachKeyAndCommit(t *testing.T) {
	d := start(t, func(b builder) { showTable(streams.Count(from(b, "a"), countStore("n")).MergeUpdates()) })
	a, b := parseEvent(t, "a A x 1"), parseEvent(t, "a B x 2")
	if got := commit(t, d, a, b, a, a); got != "A=3@1 B=1@2" {
		t.Errorf("the output is %q", got)
	}
	d.Restart()
	play(t, d, "A=4@3", "a A x 3")
}

func TestAVersionedStoreIsReadAsOfATime(t *testing.T) {
	store := streams.NewVersionedStore("prices", nullableText, serde.String(), 50*milli)
	d := start(t, func(b builder) {
		show(streams.Process(from(b, "a"), func(task *streams.Task, emit streams.Emit[text, bool]) (streams.Handler[text, text], error) {
			kv := store.In(task)
			return func(_ context.Context, r streams.Record[text, text]) (err error) {
				var kept bool
				if r.Value.Valid {
					kept, err = kv.Put(r.Key, r.Value.Value, r.Time)
				} else {
					kept, err = kv.Delete(r.Key, r.Time)
				}
				if err != nil || kept {
					return err
				}
				return emit(streams.Record[text, bool]{Key: r.Key})
			}, nil
		}, store))
	}, streamstest.WithPartitions(2))
	play(t, d, "A=false@29", "a A x 10", "a A z 80", "a A y 40", "a A null 60", "a A old 29")
	d.Restart()
	view := store.Query(d.App())
	for at, want := range map[int64]string{29: "none", 30: "x@10", 40: "y@40", 59: "y@40", 60: "none", 80: "z@80", 999: "z@80"} {
		r, ok, err := view.GetAt(serde.Some("A"), ms(at))
		got := "none"
		if ok {
			got = fmt.Sprintf("%s@%d", r.Value, r.Time.UnixMilli())
		}
		if got != want || err != nil {
			t.Errorf("at %d the store has %s, want %s (error: %v)", at, got, want, err)
		}
	}
}

func TestAGlobalTableAppliesTheErrorPolicy(t *testing.T) {
	build := func(b builder) { streams.FromGlobal(b, numberTopic("rates"), numberStore("rates")) }
	bad := streams.Record[string, string]{Key: "eur", Value: "many"}
	wantErrorWith(t, streamstest.TrySend(start(t, build), textTopic("rates"), bad), "topic rates", "offset 0", "decoding in FromGlobal")

	d := start(t, build, streamstest.WithConfig(streams.Config{DeadLetterTopic: "dead"}))
	streamstest.Send(d, numberTopic("rates"), "eur", 7)
	streamstest.Send(d, textTopic("rates"), bad.Key, bad.Value)
	if got := listEntries(numberStore("rates").Query(d.App()).All()); got != "eur=7" {
		t.Errorf("the table holds %q", got)
	}
}
