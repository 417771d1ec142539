package apptest

// These scenarios each fail without one of the rules in docs/streams.md, under
// "What keeps it exact".

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

// timerApp emits "tick" from a wall-clock timer whenever due says so.
func timerApp(from, to streams.Topic[string, string], due func() bool) *streams.Builder {
	b := streams.NewBuilder()
	streams.Process(streams.From(b, from), func(t *streams.Task, emit streams.Emit[string, string]) (streams.Handler[string, string], error) {
		t.Every(10*time.Millisecond, func(context.Context, time.Time) error {
			if !due() {
				return nil
			}
			return emit(streams.Record[string, string]{Key: "tick"})
		})
		return func(_ context.Context, r streams.Record[string, string]) error { return emit(r) }, nil
	}).To(to)
	return b
}

var _ = eachProtocol("rule 1: an expelled owner's timer cannot commit", func(w *world, protocol option) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	var fire atomic.Bool
	old := w.start(timerApp(from, to, func() bool { return fire.Swap(false) }), protocol, shortSession).awaitActive(1)
	old.proxy.SetRule(mute)
	w.start(timerApp(from, to, func() bool { return false })).awaitActive(1)

	fire.Store(true)
	old.await("its commit ends", func() bool { return old.metric("commit_failures_total")+old.metric("commit_seconds") > 0 })
	w.send(from.Name(), "a=1")
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "a=1")
})

var _ = eachProtocol("rule 2: a late commit of offsets alone rewinds nothing", func(w *world, protocol option) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	b := streams.NewBuilder()
	streams.From(b, from).Filter(func(_, v string) (bool, error) { return v == "keep", nil }).To(to)
	in := w.start(b, protocol).awaitActive(1)
	var held atomic.Bool
	in.proxy.SetRule(func(r faultproxy.Request) (a faultproxy.Action) {
		if (r.Key == kmsg.OffsetCommit || r.Key == kmsg.TxnOffsetCommit) && !held.Swap(true) {
			a.Fault = faultproxy.Hold
		}
		return a
	})
	w.send(from.Name(), "a=drop")
	late, err := in.proxy.NextHeld(w.ctx())
	w.must(err)
	w.awaitCommitted(from.Name())
	w.send(from.Name(), "b=keep")
	w.awaitCommitted(from.Name())

	_, err = late.Release(w.ctx())
	w.must(err)
	in.stop()
	w.start(b)
	w.send(from.Name(), "c=keep")
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "b=keep c=keep")
})

var _ = eachProtocol("rule 3: a commit that a rebalance overtakes is not aborted", func(w *world, protocol option) {
	l := w.newLedger(2, 10)
	first := w.start(balancesApp(w.id), protocol).awaitActive(2)
	g := w.newGate(kmsg.TxnOffsetCommit)
	first.proxy.SetRule(g.rule)
	l.pay(100)
	first.await("it commits", g.reached.Load)

	rebalances := first.metric("rebalances_total")
	second := w.start(balancesApp(w.id))
	first.awaitMetric("rebalances_total", rebalances+1)
	g.open()
	second.awaitActive(1)
	l.pay(100)
	l.verify()
	first.wantMetric("commit_failures_total", 0)
})

var _ = eachProtocol("rule 3: a commit is not retried for a task that left and came back", func(w *world, protocol option) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	first := w.start(copyApp(from, to), protocol, shortSession).awaitActive(1)
	g := w.newGate(kmsg.Produce)
	first.proxy.SetRule(g.rule)
	w.send(from.Name(), "a=1")
	first.await("it produces", g.reached.Load)
	first.proxy.SetRule(func(r faultproxy.Request) faultproxy.Action { g.rule(r); return mute(r) })

	second := w.start(copyApp(from, to))
	w.awaitCommitted(from.Name())
	second.stop()
	rebalances := first.metric("rebalances_total")
	first.proxy.SetRule(g.rule)
	first.awaitMetric("rebalances_total", rebalances+1)

	g.open()
	w.send(from.Name(), "b=2")
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "a=1 b=2")
})

// failCommit makes one commit fail: every request of a kind meets the fault,
// until the instance starts a new producer.
func failCommit(key kmsg.Key, fault faultproxy.Fault) func(*world, option) {
	return func(w *world, protocol option) {
		l := w.newLedger(2, 10)
		in := w.start(balancesApp(w.id), protocol)
		l.pay(100)
		w.awaitCommitted(l.payments)
		in.awaitMetric("commit_seconds", 1)
		var failed, replaced atomic.Bool
		in.proxy.SetRule(func(r faultproxy.Request) (a faultproxy.Action) {
			if r.Key == kmsg.InitProducerID && failed.Load() {
				replaced.Store(true)
			}
			if r.Key == key && !replaced.Load() {
				failed.Store(true)
				a.Fault = fault
			}
			return a
		})
		l.pay(100)
		in.awaitMetric("commit_failures_total", 1)
		l.pay(100)
		l.verify()
		in.wantMetric("store_rebuilds_total", 0)
	}
}

var (
	_ = eachProtocol("rule 4: a commit succeeds unknown to the instance", failCommit(kmsg.EndTxn, faultproxy.DropResponse))
	_ = eachProtocol("rule 4: a commit never reaches the broker", failCommit(kmsg.EndTxn, faultproxy.DropRequest))
	_ = eachProtocol("rule 4: the offsets' answer is lost", failCommit(kmsg.TxnOffsetCommit, faultproxy.DropResponse))
)

var _ = eachProtocol("rule 4: a late EndTxn cannot end the next transaction", func(w *world, protocol option) {
	l := w.newLedger(1, 5)
	in := w.start(balancesApp(w.id), protocol).awaitActive(1)
	in.proxy.SetRule(faultproxy.Once(kmsg.EndTxn, faultproxy.Hold))
	l.pay(20)
	late, err := in.proxy.NextHeld(w.ctx())
	w.must(err)
	l.verify()

	// The next transaction has its records, but will never get its offsets.
	g := w.newGate(kmsg.TxnOffsetCommit)
	var failed atomic.Bool
	in.proxy.SetRule(func(r faultproxy.Request) (a faultproxy.Action) {
		if g.rule(r); r.Key == kmsg.InitProducerID {
			failed.Store(true)
		} else if r.Key == kmsg.TxnOffsetCommit && !failed.Load() {
			a.Fault = faultproxy.DropRequest
		}
		return a
	})
	l.pay(20)
	in.await("it commits", g.reached.Load)
	_, err = late.Release(w.ctx())
	w.must(err)
	g.open()
	l.verify()
})

var _ = scenario("rule 4: a restore waits for an open transaction and reads past it", func(w *world) {
	l := w.newLedger(1, 1)
	w.create("balance-changelog", 1, "cleanup.policy", "compact")
	entry := func(cents string) *kgo.Record {
		return &kgo.Record{Topic: l.changelog, Key: []byte("ann"), Value: []byte(cents)}
	}
	w.begin(entry("1")).commit()
	crashed := w.begin(entry("666"))
	w.begin(entry("100")).commit()
	w.send(l.payments, "ann=5")

	var reports atomic.Int64
	in := w.start(balancesApp(w.id), func(c *streams.Config) {
		c.OnRestore = func(p streams.RestoreProgress) {
			if p.Records > 0 {
				reports.Add(1)
			}
		}
	})
	in.await("it has read up to the open transaction", func() bool { return reports.Load() >= 2 || in.count(streams.Active) > 0 })
	if state := in.Status().State; state != streams.Restoring {
		w.Errorf("the instance is %v, want restoring", state)
	}
	crashed.abort()
	w.awaitCommitted(l.payments)
	w.wantList(l.balances, "ann=105")
})

var _ = scenario("rule 5: a value changed in place reaches neither a commit in flight nor a query", func(w *world) {
	from := w.texts("in", 1)
	bags := serde.JSON[map[string]int]()
	to, store := streams.NewTopic(w.create("out", 1), serde.String(), bags), streams.NewStore("bag", serde.String(), bags)
	b := streams.NewBuilder()
	streams.Aggregate(streams.From(b, from), store, func(_, item string, bag map[string]int) (map[string]int, error) {
		if bag == nil {
			bag = make(map[string]int)
		}
		if bag[item]++; item == "bad" {
			panic("no room")
		}
		return bag, nil
	}).To(to)
	in := w.start(b, skipErrors)
	w.send(from.Name(), "k=a")
	in.awaitMetric("commit_seconds", 1)

	g := w.newGate(kmsg.Produce)
	in.proxy.SetRule(g.rule)
	w.send(from.Name(), "k=b")
	in.await("it produces", g.reached.Load)
	w.send(from.Name(), "k=bad", "k=c")
	in.awaitMetric("records_processed_total", 4)
	if bag, _, err := store.Query(in.App).Get("k"); err != nil || len(bag) != 1 {
		w.Errorf("a query gave %v, %v, want only the committed item", bag, err)
	}
	g.open()
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), `k={"a":1} k={"a":1,"b":1} k={"a":1,"b":1,"c":1}`)
	w.wantList(w.name("bag-changelog"), `k={"a":1} k={"a":1,"b":1} k={"a":1,"b":1,"c":1}`)
})
