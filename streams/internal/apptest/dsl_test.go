package apptest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

var _ = scenario("a join of unequal topics is refused at start", func(w *world) {
	left, right := w.texts("left", 2), w.texts("right", 3)
	b := streams.NewBuilder()
	streams.Join(streams.From(b, left), streams.From(b, right), streams.JoinWindow{Name: "j"},
		func(_, l, r string) (string, error) { return l + r, nil })
	w.wantError(w.start(b).failure(), `Join "j"`, "not co-partitioned", left.Name()+" has 2 partitions", right.Name()+" has 3")
})

var _ = scenario("windows and joins carry on from their changelogs", func(w *world) {
	views, clicks, out := w.texts("views", 1), w.texts("clicks", 1), w.texts("out", 1)
	build := func() *streams.Builder {
		b := streams.NewBuilder()
		seen := streams.From(b, views)
		counts := streams.CountWindows(seen, streams.NewWindowStore("n", serde.String(), serde.Int64(), streams.Sessions(10*time.Second, 0)))
		streams.Map(counts.Final(), func(k streams.Windowed[string], n int64) (string, string, error) {
			return "session", fmt.Sprint(k.Key, ":", n), nil
		}).To(out)
		streams.SelectKey(seen.LateFor(counts), func(string, string) (string, error) { return "late", nil }).To(out)
		streams.LeftJoin(seen, streams.From(b, clicks), streams.JoinWindow{Name: "j", After: 10 * time.Second},
			func(_, view string, click streams.Opt[string]) (string, error) {
				return view + ":" + click.String(), nil
			}).To(out)
		return b
	}
	base := time.Now().Add(-time.Hour)
	send := func(topic streams.Topic[string, string], key, value string, second time.Duration) {
		w.produce(&kgo.Record{Topic: topic.Name(), Key: []byte(key), Value: []byte(value), Timestamp: base.Add(second * time.Second)})
		w.awaitCommitted(topic.Name())
	}

	first := w.start(build())
	send(views, "ann", "home", 100)
	send(views, "bob", "cart", 105)
	first.stop()
	w.start(build(), inDir(w.TempDir()))
	send(views, "cyd", "old", 1)
	send(clicks, "ann", "buy", 106)
	send(views, "bob", "pay", 200)

	got := strings.Fields(w.list(out.Name()))
	if want := []string{"late=old", "cyd=old:null", "ann=home:buy", "session=ann:1", "session=bob:1", "bob=cart:null"}; !slices.Equal(got, want) {
		w.Errorf("the output is %v, want %v", got, want)
	}
})

var _ = scenario("an idle window closes and a misplaced key is counted", func(w *world) {
	in, out := w.texts("in", 2), w.texts("out", 1)
	b := streams.NewBuilder()
	windows := streams.Sessions(50*time.Millisecond, 0).CloseWhenIdle(50 * time.Millisecond)
	finals := streams.CountWindows(streams.From(b, in), streams.NewWindowStore("n", serde.String(), serde.Int64(), windows)).Final()
	streams.Map(finals, func(k streams.Windowed[string], n int64) (string, string, error) { return k.Key, fmt.Sprint(n), nil }).To(out)

	// Whichever partition is the key's, the other is not.
	client := w.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for partition := range int32(2) {
		w.must(client.ProduceSync(w.ctx(), &kgo.Record{Topic: in.Name(), Partition: partition, Key: []byte("k"), Value: []byte{}}).FirstErr())
	}
	app := w.start(b)
	w.await("both sessions close", func() bool { return w.list(out.Name()) == "k=1 k=1" })
	app.wantLog("wrong partition")
	app.awaitMetric("records_misplaced_total", 1)
})
