package streams_test

import (
	"strings"
	"testing"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

func TestStatelessStepsRunDepthFirstInOrder(t *testing.T) {
	in, out := textTopic("in"), textTopic("out")
	b := streams.NewBuilder()
	words := streams.FlatMapValues(streams.From(b, in), func(_, v string) ([]string, error) { return strings.Fields(v), nil })
	long, short := words.Split(func(_, v string) (bool, error) { return len(v) > 2, nil })
	upper := streams.MapValues(long, func(_, v string) (string, error) { return strings.ToUpper(v), nil })
	swapped := streams.Map(short, func(k, v string) (string, string, error) { return v, k, nil })
	upper.Merge(swapped).To(out)
	words.Filter(func(_, v string) (bool, error) { return v == "to", nil }).To(out)

	d := streamstest.New(t, b)
	streamstest.SendAt(d, in, "k", "one to three", ms(5))
	wantOutput(t, d, out, "k=ONE@5 to=k@5 k=to@5 k=THREE@5")
}

func TestCountAfterANewKeyRepartitions(t *testing.T) {
	in, out, counts := textTopic("in"), numberTopic("out"), numberStore("counts")
	b := streams.NewBuilder()
	byValue := streams.SelectKey(streams.From(b, in), func(_, v string) (string, error) { return v, nil })
	streams.Count(byValue, counts).To(out)

	d := streamstest.New(t, b, streamstest.WithPartitions(4))
	for i, key := range []string{"a", "b", "c", "d"} {
		streamstest.SendAt(d, in, key, "x", ms(int64(10-i)))
		d.Restart()
	}
	streamstest.SendAt(d, in, "a", "y", ms(1))
	wantOutput(t, d, out, "x=1@10 x=2@10 x=3@10 x=4@10 y=1@1")
	wantOutput(t, d, textTopic("test-counts-repartition"), "x=x@10 x=x@9 x=x@8 x=x@7 y=y@1")
	if n, ok, err := counts.Query(d.App()).Get("x"); n != 4 || !ok || err != nil {
		t.Errorf("query gave %v, %v, %v", n, ok, err)
	}
	if got := listEntries(counts.Query(d.App()).All()); got != "x=4 y=1" {
		t.Errorf("scan gave %q", got)
	}
}

func TestAggregationDropsNullsAndANullResultDeletes(t *testing.T) {
	text := serde.Nullable(serde.String())
	in, out := streams.NewTopic("in", text, text), streams.NewTopic("out", text, text)
	type opt = streams.Opt[string]
	b := streams.NewBuilder()
	streams.Reduce(streams.From(b, in), streams.NewStore("joined", text, text), func(_, v, sum opt) (opt, error) {
		if v.Value == "clear" {
			return opt{}, nil
		}
		return serde.Some(sum.Value + v.Value), nil
	}).To(out)

	d := streamstest.New(t, b)
	k := serde.Some("k")
	for i, r := range [][2]opt{{k, serde.Some("a")}, {{}, serde.Some("b")}, {k, {}}, {k, serde.Some("")}, {k, serde.Some("clear")}, {k, serde.Some("c")}} {
		streamstest.SendAt(d, in, r[0], r[1], ms(int64(i)))
	}
	wantOutput(t, d, out, "k=a@0 k=a@3 k=null@4 k=c@5")
}

func TestAChangelogGetsEachKeyOncePerCommit(t *testing.T) {
	in, out := textTopic("in"), numberTopic("out")
	b := streams.NewBuilder()
	streams.Count(streams.From(b, in), numberStore("n")).To(out)
	d := streamstest.New(t, b)
	a := streams.Record[string, string]{Key: "a", Time: ms(1)}
	if err := streamstest.TrySend(d, in, a, a, a); err != nil {
		t.Fatal(err)
	}
	wantOutput(t, d, out, "a=1@1 a=2@1 a=3@1")
	wantOutput(t, d, numberTopic("test-n-changelog"), "a=3@1")
}

func TestATimeExtractorSetsTheTime(t *testing.T) {
	in := numberTopic("in").WithTime(func(r streams.Record[string, int64]) (time.Time, error) { return ms(r.Value), nil })
	out := numberTopic("out")
	b := streams.NewBuilder()
	streams.From(b, in).To(out)
	d := streamstest.New(t, b)
	streamstest.Send(d, in, "k", 77)
	wantOutput(t, d, out, "k=77@77")
	wantErrorWith(t, streamstest.TrySend(d, in, streams.Record[string, int64]{Value: -1}), "offset 1", "before 1970")
}
