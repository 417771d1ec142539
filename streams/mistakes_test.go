package streams_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

func TestAMistakeNamesTheStepAndItsLine(t *testing.T) {
	length := func(_, v text) (int, error) { return len(v.Value), nil }
	lengths := func(b builder) streams.Stream[text, int] { return streams.MapValues(from(b, "a"), length) }
	rowLengths := func(b builder) streams.Table[text, int] {
		return streams.MapTableValues(table(b, "a"), func(_ text, v string) (int, error) { return len(v), nil })
	}
	counted := func(b builder) { streams.Count(from(b, "a"), countStore("n")) }
	windows := func(b builder, w streams.Windows) { countWindows(b, w) }
	shared, bare := countStore("n"), streams.NewStore("n", nullableText, serde.Serde[int64]{})
	brief := streams.JoinWindow{Name: "j", Before: 5}

	// Each mistake is made on the line of its call or, if step ends in a
	// parenthesis, in a helper.
	check := func(step, cause string, build func(builder)) {
		t.Helper()
		_, _, line, _ := runtime.Caller(1)
		b := streams.NewBuilder()
		build(b)
		_, err := streams.New(b, streams.Config{ApplicationID: "app", Brokers: []string{"127.0.0.1:1"}})
		wantErrorWith(t, err, cause)
		place := fmt.Sprintf("%s (mistakes_test.go:%d)", step, line)
		if strings.HasSuffix(step, "(") {
			place = step + "oracle_cases_test.go:"
		}
		if err == nil || !strings.HasPrefix(err.Error(), place) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got error %v, want one line that starts with %s", err, place)
		}
	}
	check(`Count "n"`, "has another store named", func(b builder) { counted(b); streams.Count(from(b, "b"), countStore("n")) })
	check(`Count "n"`, "already filled by", func(b builder) { streams.Count(from(b, "a"), shared); streams.Count(from(b, "b"), shared) })
	check(`Count "a b"`, "letters, digits", func(b builder) { streams.Count(from(b, "a"), countStore("a b")) })
	check(`Count "n"`, "lacks a serde", func(b builder) { streams.Count(from(b, "a"), bare) })
	check(`Count "b"`, "global store named", func(b builder) { global(b, "b"); streams.Count(from(b, "a"), countStore("b")) })
	check(`FromGlobal "c"`, "global store named", func(b builder) { global(b, "b"); streams.FromGlobal(b, rowTopic("c"), textStore("b")) })
	check(`From "a"`, "lacks a serde", func(b builder) { streams.From(b, streams.NewTopic("a", nullableText, serde.Serde[int]{})) })
	check(`Repartition "r"`, "WithValueSerde", func(b builder) { lengths(b).Repartition("r", 0) })
	check(`Repartition "r"`, "WithKeySerde", func(b builder) { streams.SelectKey(from(b, "a"), length).Repartition("r", 0) })
	check(`Repartition "r"`, "also used by", func(b builder) { from(b, "a").Repartition("r", 0).Repartition("r", 0) })
	check(`Join "join"`, "WithValueSerde", func(b builder) { streams.Join(from(b, "b"), lengths(b), near, pair) })
	check(`Join`, "JoinWindow.Name", func(b builder) { streams.Join(from(b, "a"), from(b, "b"), streams.JoinWindow{}, pair) })
	check(`Join "j"`, "Before, 5ns", func(b builder) { streams.Join(from(b, "a"), from(b, "b"), brief, pair) })
	check(`Join "join"`, "different builders", func(b builder) { streams.Join(from(b, "a"), from(streams.NewBuilder(), "b"), near, pair) })
	check(`JoinTable`, "its name", func(b builder) { streams.JoinTable(from(b, "a"), table(b, "b"), "", pair) })
	check(`JoinGlobal "b"`, "different builders", func(b builder) { streams.JoinGlobal(from(b, "a"), global(streams.NewBuilder(), "b"), foreignKey, pair) })
	check(`Suppress "s"`, "WithValueSerde", func(b builder) { rowLengths(b).Suppress("s", time.Second) })
	check(`Suppress "s"`, "lose versions", func(b builder) { versioned(b, "a").Suppress("s", time.Second) })
	check(`Reorder "r"`, "grace, -1s", func(b builder) { from(b, "a").Reorder("r", -time.Second) })
	check(`LateFor`, "this very stream", func(b builder) { from(b, "b").LateFor(aggregateWindows(b, tumbling)) })
	check(`AggregateWindows "w"`, "AggregateSessions", func(b builder) { streams.AggregateWindows(from(b, "a"), windowStore("w", sessions), add) })
	check(`AggregateSessions "w"`, "not Sessions", func(b builder) { streams.AggregateSessions(from(b, "a"), windowStore("w", sliding), add, merge) })
	check(`CountWindows "sums" (`, "has no windows", func(b builder) { windows(b, streams.Windows{}) })
	check(`CountWindows "sums" (`, "size, 60ns", func(b builder) { windows(b, streams.Tumbling(60, 0)) })
	check(`CountWindows "sums" (`, "fall between", func(b builder) { windows(b, streams.Hopping(time.Second, time.Minute, 0)) })
	check(`Regroup "g" (`, "call Materialize", func(b builder) { a := table(b, "a"); regroup(streams.JoinTables(a, a.Filter(lowRow), pair), "g") })
}

func TestInputsThatAreNotCopartitionedAreRefused(t *testing.T) {
	refusal := func(build func(builder)) (text string) {
		defer func() {
			if err := recover(); err != nil {
				text = fmt.Sprint(err)
			}
		}()
		b := streams.NewBuilder()
		build(b)
		streamstest.New(nil, b, streamstest.WithPartitions(2, "a"), streamstest.WithPartitions(3, "b")).Close()
		return ""
	}
	for _, name := range []string{"join", "outer-join", "join-table", "join-tables", "cogroup", "cogroup-session"} {
		if got := refusal(oracleCases[name]); !strings.Contains(got, "not co-partitioned: topic a has 2 partitions and b has 3") {
			t.Errorf("case %s gave the error %q", name, got)
		}
	}
	for _, name := range []string{"merge", "left-join-rekeyed", "left-join-table", "join-global", "foreign-key"} {
		if got := refusal(oracleCases[name]); got != "" {
			t.Errorf("case %s gave the error %q", name, got)
		}
	}
}
