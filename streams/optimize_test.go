package streams_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

var eachOptimization = []streams.Optimization{streams.ReuseSourceTopics, streams.MergeRepartitions, streams.SingleStoreSelfJoin}

// A randomTopology grows a tree of steps from topic a, and joins it with tables
// read from b and c. Branches never meet again, for then the results would
// depend on which internal topic is read first.
type randomTopology struct {
	random  *rand.Rand
	tables  []textTable
	names   int
	outputs []string
}

func newRandomTopology(b builder, seed uint64) *randomTopology {
	g := &randomTopology{random: rand.New(rand.NewPCG(seed, 1)), tables: []textTable{table(b, "b"), table(b, "c").Filter(lowRow)}}
	showAt(streams.Changes(regroup(g.tables[0], g.name())), g.output())
	g.grow(from(b, "a"), 0)
	g.grow(rekey(from(b, "a")), 0)
	return g
}

func (g *randomTopology) name() string {
	g.names++
	return fmt.Sprint("n", g.names)
}

func (g *randomTopology) output() string {
	g.outputs = append(g.outputs, "out-"+g.name())
	return g.outputs[len(g.outputs)-1]
}

func (g *randomTopology) grow(s textStream, depth int) {
	if g.random.IntN(3) == 0 || depth == 3 {
		showAt(s, g.output())
	}
	for range min(3-depth, 1+g.random.IntN(3)) {
		for _, next := range g.step(s) {
			g.grow(next, depth+1)
		}
	}
}

func (g *randomTopology) step(s textStream) []textStream {
	asText := func(s streams.Stream[text, string]) []textStream {
		// A letter that depends on all of the value.
		return []textStream{streams.MapValues(s, func(_ text, v string) (text, error) {
			sum := 0
			for i := range len(v) {
				sum = (sum*7 + int(v[i])) % 26
			}
			return serde.Some(string(rune('a' + sum))), nil
		}).WithValueSerde(nullableText)}
	}
	limit := string(rune('c' + g.random.IntN(22)))
	below := func(_, v text) (bool, error) { return v.Value < limit, nil }
	switch g.random.IntN(10) {
	case 0, 1:
		return []textStream{s.Filter(below)}
	case 2:
		yes, no := s.Split(below)
		return []textStream{yes, no}
	case 3:
		return []textStream{rekey(s)}
	case 4:
		return asText(streams.Aggregate(s, textStore(g.name()), add).Updates())
	case 5:
		w := []streams.Windows{tumbling, hopping, sliding, sessions}[g.random.IntN(4)]
		sums := streams.ReduceWindows(s, streams.NewWindowStore(g.name(), nullableText, nullableText, w), reduce)
		showAt(sums.Final(), g.output())
		return []textStream{s.LateFor(sums)}
	case 6:
		return asText(streams.JoinTable(s, g.tables[g.random.IntN(2)], g.name(), pair))
	case 7:
		return asText(streams.LeftJoinTable(s, g.tables[g.random.IntN(2)], g.name(), pair))
	case 8:
		w := streams.JoinWindow{Name: g.name(), After: 2 * milli, Grace: 3 * milli}
		return asText(streams.Join(s, s, w, pair))
	default:
		w := streams.JoinWindow{Name: g.name(), Before: 1 * milli, Grace: 3 * milli}
		showAt(streams.OuterJoin(s, s, w, pair), g.output())
		return nil
	}
}

func randomEvents(random *rand.Rand, topics string, n int) (events []event) {
	pick := func(letters string) text {
		if random.IntN(9) == 0 {
			return text{}
		}
		return serde.Some(string(letters[random.IntN(len(letters))]))
	}
	clock := int64(20)
	for range n {
		clock += random.Int64N(4)
		at := clock - random.Int64N(2)*random.Int64N(20)
		r := streams.Record[text, text]{Key: pick("ABC"), Value: pick("abcdefghijklmnopqrstuvwxyz"), Time: ms(at)}
		events = append(events, event{string(topics[random.IntN(len(topics))]), r})
	}
	return events
}

func TestOptimizationsChangeNoResult(t *testing.T) {
	saved := make(map[streams.Optimization]int)
	for seed := range uint64(40) {
		events := randomEvents(rand.New(rand.NewPCG(seed, 2)), "aaabc", 40)
		run := func(o streams.Optimization) (results []string, topics int) {
			b := streams.NewBuilder()
			g := newRandomTopology(b, seed)
			d := streamstest.New(t, b, optimized(o))
			defer d.Close()
			for i, e := range events {
				if commit(t, d, e); i == len(events)/2 {
					d.Restart()
				}
			}
			for _, topic := range g.outputs {
				results = append(results, topic+": "+strings.Join(readOutput(d, topic, ""), " "))
			}
			return results, len(d.App().Describe().InternalTopics())
		}
		want, plainTopics := run(0)
		for _, o := range append(eachOptimization, streams.AllOptimizations) {
			got, topics := run(o)
			saved[o] += plainTopics - topics
			for i := range want {
				if got[i] != want[i] {
					t.Fatalf("seed %d, optimizations %d:\n got %s\nwant %s", seed, o, got[i], want[i])
				}
			}
		}
	}
	for _, o := range eachOptimization {
		if saved[o] < 40 {
			t.Errorf("optimization %d saved only %d topics, so it was hardly tested", o, saved[o])
		}
	}
}

// optimizable has one chance for each optimization.
func optimizable(b builder) {
	table(b, "b").To(rowTopic("rows"))
	versioned(b, "c").To(rowTopic("rows"))
	lows, rest := rekey(from(b, "a")).Filter(hasValue).Split(func(_, v text) (bool, error) { return low(v), nil })
	streams.Count(lows, countStore("lows"))
	streams.Count(rest, countStore("rest"))
	s := from(b, "a")
	show(streams.Join(s, s, near, pair))
}

func TestEachOptimizationRemovesItsTopicsAndStores(t *testing.T) {
	all := []string{
		"test-b-changelog", "test-c-changelog", "test-join-left-changelog", "test-join-right-changelog",
		"test-lows-changelog", "test-lows-repartition", "test-rest-changelog", "test-rest-repartition",
	}
	for o, removed := range map[streams.Optimization][]string{
		0:                           nil,
		streams.ReuseSourceTopics:   {"test-b-changelog"},
		streams.MergeRepartitions:   {"test-rest-repartition"},
		streams.SingleStoreSelfJoin: {"test-join-right-changelog"},
		streams.AllOptimizations:    {"test-b-changelog", "test-rest-repartition", "test-join-right-changelog"},
	} {
		d := start(t, optimizable, optimized(o))
		for _, e := range randomEvents(rand.New(rand.NewPCG(1, 1)), "abc", 30) {
			commit(t, d, e)
		}
		want := slices.DeleteFunc(slices.Clone(all), func(topic string) bool { return slices.Contains(removed, topic) })
		if got := d.App().Describe().InternalTopics(); !slices.Equal(got, want) {
			t.Errorf("optimizations %d plan the topics %v, want %v", o, got, want)
		}
		written := slices.DeleteFunc(slices.Clone(all), func(topic string) bool { return len(readOutput(d, topic, "")) == 0 })
		if !slices.Equal(written, want) {
			t.Errorf("optimizations %d wrote to %v, want %v", o, written, want)
		}
		_, _, err := textStore("join-right").Query(d.App()).Get(serde.Some("A"))
		if gone := o&streams.SingleStoreSelfJoin != 0; gone != (err != nil) {
			t.Errorf("with optimizations %d, a query of the join's second store gave the error %v", o, err)
		}
	}
}

func TestMergingLeavesOtherStepsAheadOfTheShuffle(t *testing.T) {
	d := start(t, func(b builder) {
		s := rekey(from(b, "a"))
		some := s.Filter(hasValue)
		show(some)
		streams.Count(some, countStore("some"))
		streams.Count(s, countStore("all"))
	}, optimized(streams.MergeRepartitions))
	// The new key of this value is null, so a repartition would drop it.
	if got := commit(t, d, event{"a", streams.Record[text, text]{Value: serde.Some("a"), Time: ms(1)}}); got != "null=a@1" {
		t.Errorf("the output is %q", got)
	}
}

func TestAReusedTopicIsDecodedOnRestore(t *testing.T) {
	// The topic and the store differ in their bytes, and the time is in the value.
	in := streams.NewTopic("in", serde.String(), serde.JSON[int64]()).WithTime(func(r streams.Record[string, int64]) (time.Time, error) {
		return ms(r.Value), nil
	})
	store, out := numberStore("rows"), numberTopic("out")
	b := streams.NewBuilder()
	other := streams.FromTable(b, numberTopic("other"), numberStore("other"))
	streams.JoinTables(streams.FromTable(b, in, store), other, func(_ string, l, r int64) (int64, error) { return l + r, nil }).To(out)
	d := streamstest.New(t, b, streamstest.WithConfig(streams.Config{
		Optimizations: streams.ReuseSourceTopics,
		OnError:       func(*streams.RecordError) streams.Action { return streams.Skip },
	}))
	streamstest.SendAt(d, in, "a", 70, ms(1))
	streamstest.SendAt(d, textTopic("in"), "a", "not a number", ms(2))
	streamstest.SendAt(d, in, "b", 5, ms(3))
	streamstest.SendAt(d, nullableTopic("in"), serde.Some("b"), text{}, ms(4))
	d.Restart()
	if got := listEntries(store.Query(d.App()).All()); got != "a=70" {
		t.Errorf("the store holds %q", got)
	}
	streamstest.SendAt(d, numberTopic("other"), "a", 1, ms(5))
	wantOutput(t, d, out, "a=71@70")
}

func TestARecordThatARestoreWouldBringBackIsNotSkipped(t *testing.T) {
	d := start(t, func(b builder) {
		table(b, "a").Updates().Peek(func(text, string) error { return errors.New("no") })
	}, streamstest.WithConfig(streams.Config{Optimizations: streams.ReuseSourceTopics, DeadLetterTopic: "dead"}))
	wantErrorWith(t, streamstest.TrySend(d, textTopic("a"), streams.Record[string, string]{}), "offset 0", "cannot be left out", "reuse.ktable.source.topics")
}

func TestAStoreThatAProcessorSharesKeepsItsChangelog(t *testing.T) {
	d := start(t, func(b builder) {
		store := textStore("a")
		rows := streams.FromTable(b, rowTopic("a"), store).Updates()
		streams.Process(rows, func(*streams.Task, streams.Emit[text, string]) (streams.Handler[text, string], error) {
			return func(context.Context, streams.Record[text, string]) error { return nil }, nil
		}, store)
	}, optimized(streams.ReuseSourceTopics))
	if got := d.App().Describe().InternalTopics(); !slices.Equal(got, []string{"test-a-changelog"}) {
		t.Errorf("the internal topics are %v", got)
	}
}

func TestOnlyRepartitionsWithTheSameBytesAreMerged(t *testing.T) {
	quoted := serde.Nullable(serde.JSON[string]())
	blank := serde.Nullable(serde.New(func(string) ([]byte, error) { return nil, nil }, func([]byte) (string, error) { return "", nil }))
	for name, first := range map[string]func(textStream){
		"keys":   func(s textStream) { streams.Count(s, streams.NewStore("n", quoted, serde.Int64())) },
		"values": func(s textStream) { streams.Count(s.WithValueSerde(blank), countStore("n")) },
	} {
		t.Run(name, func(t *testing.T) {
			d := start(t, func(b builder) {
				s := rekey(from(b, "a"))
				first(s)
				show(streams.JoinTable(s, table(b, "b"), "join", pair))
			}, optimized(streams.MergeRepartitions), streamstest.WithPartitions(5))
			play(t, d, "A=b,x@2 B=c,y@2 C=d,z@2", "b A x 1", "b B y 1", "b C z 1", "a K b 2", "a K c 2", "a K d 2")
		})
	}
}
