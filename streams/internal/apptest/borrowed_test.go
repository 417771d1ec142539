package apptest

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

var rates = streams.NewStore("rates", serde.String(), decimal)

func skipErrors(c *streams.Config) {
	c.OnError = func(*streams.RecordError) streams.Action { return streams.Skip }
}

func (in *instance) awaitRates(want string) {
	in.w.Helper()
	in.await("the store holds "+want, func() bool {
		got := ""
		for kv, err := range rates.Query(in.App).All() {
			if err != nil {
				return false
			}
			text, _ := decimal.Encode(kv.Value)
			got += kv.Key + string(text)
		}
		return got == want
	})
}

var _ = scenario("a global table loads past aborted and deleted records, before any task", func(w *world) {
	table, from, to := w.create("rates", 2), w.texts("in", 1), streams.NewTopic(w.create("out", 1), serde.String(), decimal)
	rate := func(partition int32, key, value string) *kgo.Record {
		return &kgo.Record{Topic: table, Partition: partition, Key: []byte(key), Value: []byte(value)}
	}
	txn := w.begin(rate(0, "z", "0"))
	txn.commit()
	w.deleteRecords(table, 1)
	txn.begin(rate(0, "x", "0"), rate(1, "y", "0")).abort()
	txn.begin(rate(0, "a", "1"), rate(1, "b", "2")).commit()
	w.send(from.Name(), "a=", "b=", "x=")

	b := streams.NewBuilder()
	streams.JoinGlobal(streams.From(b, from), streams.FromGlobal(b, streams.NewTopic(table, serde.String(), decimal), rates),
		func(key, _ string) (streams.Opt[string], error) { return serde.Some(key), nil },
		func(_, _ string, rate int64) (int64, error) { return rate, nil }).To(to)
	first := w.start(b)
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "a=1 b=2")

	txn.begin(rate(1, "c", "3")).commit()
	first.awaitRates("a1b2c3")
	first.stop()
	again := w.start(b, inDir(first.dir))
	again.awaitRates("a1b2c3")
	again.wantMetric("records_restored_total", 0)
	again.stop()

	w.delete(table)
	w.create("rates", 2)
	w.begin(rate(1, "d", "4")).commit()
	w.start(b, inDir(first.dir)).awaitRates("d4")
})

func reuse(c *streams.Config) { c.Optimizations = streams.ReuseSourceTopics }

func ratesApp(from, to string) *streams.Builder {
	b := streams.NewBuilder()
	streams.FromTable(b, streams.NewTopic(from, serde.String(), decimal), rates).To(streams.NewTopic(to, serde.String(), decimal))
	return b
}

var _ = scenario("a reused source restores up to the committed offset, without its bad records", func(w *world) {
	from, to := w.create("rates", 1, "cleanup.policy", "compact"), w.create("out", 1)
	w.send(from, "a=1", "b=two", "c=3")
	first := w.start(ratesApp(from, to), reuse, skipErrors)
	w.awaitCommitted(from)
	first.stop()

	w.send(from, "d=4")
	fresh := w.start(ratesApp(from, to), reuse, skipErrors, oneStandby)
	fresh.awaitRates("a1c3d4")
	fresh.wantMetric("records_restored_total", 3)
	w.wantList(to, "a=1 c=3 d=4")
	if w.ends(w.name("rates-changelog")) != nil {
		w.Error("it has a changelog of its own")
	}

	standby := w.start(ratesApp(from, to), reuse, skipErrors, oneStandby)
	w.send(from, "e=5")
	standby.awaitMetric("records_followed_total", 5)
	fresh.stop()
	standby.awaitRates("a1c3d4e5")
	standby.wantMetric("records_restored_total", 0)
	standby.stop()

	w.wantError(w.start(ratesApp(from, to)).failure(), `store "rates" is new, or has a new changelog`)
})

var _ = scenario("a source that is not compacted is not reused", func(w *world) {
	from, to := w.create("rates", 1), w.create("out", 1)
	w.wantError(w.start(ratesApp(from, to), reuse).failure(), from, "set it to compact")
})
