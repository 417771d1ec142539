package apptest

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

// wordsApp counts values in the named store, after a repartition.
func wordsApp(from streams.Topic[string, string], to, store string) *streams.Builder {
	b := streams.NewBuilder()
	words := streams.SelectKey(streams.From(b, from), func(_, word string) (string, error) { return word, nil })
	streams.Count(words, streams.NewStore(store, serde.String(), decimal)).To(streams.NewTopic(to, serde.String(), decimal))
	return b
}

func (w *world) awaitSorted(topic, want string) {
	w.Helper()
	w.await("topic "+topic+" has "+want, func() bool {
		return strings.Join(slices.Sorted(strings.FieldsSeq(w.list(topic))), " ") == want
	})
}

var _ = scenario("internal topics are created and purged", func(w *world) {
	from, to := w.texts("in", 3), w.create("out", 1)
	w.start(wordsApp(from, to, "n"), func(c *streams.Config) {
		c.PurgeInterval, c.TopicConfig = 20*time.Millisecond, map[string]string{"max.message.bytes": "500000"}
	})
	w.send(from.Name(), "a=x", "b=y", "c=x", "d=x")
	w.awaitSorted(to, "x=1 x=2 x=3 y=1")

	shuffle, changelog := w.name("n-repartition"), w.name("n-changelog")
	w.await("the repartition topic is empty", func() bool { return sum(w.starts(shuffle)) == sum(w.ends(shuffle)) })
	got := []string{
		w.setting(shuffle, "cleanup.policy"), w.setting(shuffle, "retention.ms"),
		w.setting(changelog, "cleanup.policy"), w.setting(changelog, "max.message.bytes"),
	}
	if want := []string{"delete", "-1", "compact", "500000"}; !slices.Equal(got, want) || len(w.ends(shuffle)) != 3 || len(w.ends(changelog)) != 3 {
		w.Errorf("the settings are %v, want %v, with 3 partitions each", got, want)
	}
})

var _ = scenario("missing and unfit topics are refused by name", func(w *world) {
	refused := func(parts ...string) {
		w.Helper()
		w.wantError(w.start(balancesApp(w.id)).failure(), parts...)
	}
	refused("input topic " + w.name("payments") + " does not exist")
	w.create("payments", 2)
	refused("output topic " + w.name("balances") + " does not exist")
	w.create("balances", 1)
	changelog := w.create("balance-changelog", 3, "cleanup.policy", "compact")
	refused(changelog, "has 3 partitions", "needs 2", "semel streams reset")
	w.delete(changelog)
	w.create("balance-changelog", 2, "cleanup.policy", "delete")
	refused(changelog, "cleanup.policy=delete", "set it to compact")
})

// runAheadOf runs the instance, and creates a topic only once it has been told
// that there is none.
func (in *instance) runAheadOf(suffix string) {
	w := in.w
	w.Helper()
	second := w.newGate(kmsg.Metadata)
	var asked atomic.Int32
	isLate := func(t kmsg.MetadataRequestTopic) bool { return t.Topic != nil && *t.Topic == w.name(suffix) }
	in.proxy.SetRule(func(r faultproxy.Request) faultproxy.Action {
		decoded, _ := r.Decode()
		if request, ok := decoded.(*kmsg.MetadataRequest); ok && slices.ContainsFunc(request.Topics, isLate) && asked.Add(1) > 1 {
			return second.rule(r)
		}
		return faultproxy.Action{}
	})
	in.run()
	w.await("the instance asks again", second.reached.Load)
	w.create(suffix, 1)
	second.open()
}

var _ = scenario("a topic that the brokers hear of late is not taken for missing", func(w *world) {
	late := func(suffix string) streams.Topic[string, string] {
		return streams.NewTopic(w.name(suffix), serde.String(), serde.String())
	}
	from := w.texts("in", 1)
	copyThrough := func(suffix string, write func(streams.Stream[string, string])) {
		b := streams.NewBuilder()
		write(streams.From(b, from))
		w.send(from.Name(), "for="+suffix)
		in := w.prepare(b)
		in.runAheadOf(suffix)
		w.awaitSorted(w.name(suffix), "for="+suffix)
		in.stop()
	}
	copyThrough("named", func(s streams.Stream[string, string]) { s.To(late("named")) })
	copyThrough("chosen", func(s streams.Stream[string, string]) {
		s.Route(func(streams.Record[string, string]) (streams.Topic[string, string], error) {
			return late("chosen"), nil
		})
	})
})

var _ = scenario("a deleted changelog stops the application, then and at the next start", func(w *world) {
	l := w.newLedger(1, 1)
	in := w.start(balancesApp(w.id), func(c *streams.Config) { c.ShutdownTimeout = time.Second })
	l.pay(1)
	w.awaitCommitted(l.payments)
	w.delete(l.changelog)
	l.pay(1)
	w.wantError(in.failure(), l.changelog+" was deleted")
	w.wantError(w.start(balancesApp(w.id)).failure(), `store "balance" would start empty`)
})

var _ = scenario("a changed plan that would lose records or state is refused", func(w *world) {
	from, to := w.texts("in", 1), w.create("out", 1)
	first := w.start(wordsApp(from, to, "old"))
	w.send(from.Name(), "a=x")
	w.awaitSorted(to, "x=1")
	first.stop()

	// The repartition topic holds nothing unread but a marker.
	err := w.start(wordsApp(from, to, "new")).failure()
	if w.wantError(err, `store "new" is new`, "AllowPlanChange", "semel streams reset "+w.id); strings.Contains(err.Error(), "never read") {
		w.Errorf("a drained topic was reported: %v", err)
	}
	w.send(w.name("old-repartition"), "x=x")
	w.wantError(w.start(copyApp(from, streams.NewTopic(to, serde.String(), serde.String()))).failure(), w.name("old-repartition"), "never read")

	allowed := w.start(wordsApp(from, to, "new"), func(c *streams.Config) { c.AllowPlanChange = true })
	w.send(from.Name(), "a=x")
	w.awaitSorted(to, "x=1 x=1")
	allowed.stop()
	w.start(wordsApp(from, to, "new")).awaitActive(2)
})

var _ = scenario("instances with different plans never read a partition together", func(w *world) {
	extra, from, to := w.texts("a", 1), w.texts("in", 1), w.texts("out", 1)
	old := w.start(copyApp(from, to)).awaitActive(1)
	g := w.newGate(kmsg.TxnOffsetCommit)
	old.proxy.SetRule(g.rule)
	w.send(from.Name(), "k=1")
	old.await("it commits", g.reached.Load)

	// The new plan's task is named after its new input.
	b := streams.NewBuilder()
	streams.From(b, from).Merge(streams.From(b, extra)).To(to)
	next := w.start(b).awaitActive(0)
	g.open()
	next.awaitActive(1)
	w.send(from.Name(), "k=2")
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "k=1 k=2")
	old.awaitActive(0).wantLog("runs another plan")
})

var _ = scenario("new input partitions get tasks, and state keeps its own", func(w *world) {
	from, to := w.texts("in", 1), w.create("out", 1)
	first := w.start(wordsApp(from, to, "n")).awaitActive(2)
	w.send(from.Name(), "a=x")
	w.awaitSorted(to, "x=1")
	_, err := w.admin.UpdatePartitions(w.ctx(), 2, from.Name())
	w.must(err)
	w.await("the partition shows", func() bool { return len(w.ends(from.Name())) == 2 })
	manual := w.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	w.must(manual.ProduceSync(w.ctx(), &kgo.Record{Topic: from.Name(), Partition: 1, Key: []byte("b"), Value: []byte("x")}).FirstErr())
	// A failed commit has it look at the topics ahead of time.
	first.proxy.SetRule(drop(kmsg.EndTxn))
	w.send(from.Name(), "a=y")
	first.awaitMetric("commit_failures_total", 1)
	first.proxy.SetRule(nil)
	w.awaitSorted(to, "x=1 x=2 y=1")
	first.awaitActive(3)
})
