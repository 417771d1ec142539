package apptest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

func deadLetters(topic string) option { return func(c *streams.Config) { c.DeadLetterTopic = topic } }

func header(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if h.Key == "__streams.errors."+name {
			return string(h.Value)
		}
	}
	return ""
}

var _ = scenario("a failing record stops the application just before it", func(w *world) {
	l := w.newLedger(1, 1)
	w.send(l.payments, "ann=1", "ann=two", "ann=3")
	err := w.start(balancesApp(w.id)).failure()
	failed, ok := errors.AsType[*streams.RecordError](err)
	if !ok || failed.Position != (streams.Position{Topic: l.payments, Offset: 1}) || failed.Stage != streams.Decoding || !errors.Is(err, strconv.ErrSyntax) {
		w.Fatalf("got %#v", err)
	}
	w.wantError(err, "topic "+l.payments+", partition 0, offset 1: decoding in From", "ledger_test.go:")
	w.wantList(l.balances, "ann=1")

	w.start(balancesApp(w.id), skipErrors)
	w.awaitCommitted(l.payments)
	w.wantList(l.balances, "ann=1 ann=4")
})

var _ = scenario("a dead letter is part of the transaction", func(w *world) {
	l, letters := w.newLedger(1, 1), w.create("letters", 1)
	in := w.start(balancesApp(w.id), deadLetters(letters), oldTransactions).awaitActive(1)
	in.proxy.SetRule(faultproxy.Once(kmsg.EndTxn, faultproxy.DropRequest))
	w.send(l.payments, "ann=two", "ann=3")
	w.awaitCommitted(l.payments)
	in.wantMetric("records_dead_lettered_total", 2) // once aborted
	w.wantList(letters, "ann=two")
	w.wantList(l.balances, "ann=3")
})

// refusedApp counts its input, and writes each value with its count. The broker
// refuses the null key that "bad" gets, as the output is compacted.
func (w *world) refusedApp() (b *streams.Builder, from, to string) {
	in := w.texts("in", 2)
	out := streams.NewTopic(w.create("out", 1, "cleanup.policy", "compact", "max.message.bytes", "2000"), serde.Nullable(serde.String()), serde.String())
	seen := streams.NewStore("seen", serde.String(), decimal)
	b = streams.NewBuilder()
	streams.Process(streams.From(b, in), func(t *streams.Task, emit streams.Emit[streams.Opt[string], string]) (streams.Handler[string, string], error) {
		kv := seen.In(t)
		return func(_ context.Context, r streams.Record[string, string]) error {
			n, _, err := kv.Get(r.Key)
			key := streams.Opt[string]{Value: fmt.Sprint(r.Key, "#", n+1), Valid: r.Value != "bad"}
			return errors.Join(err, kv.Put(r.Key, n+1), emit(streams.Record[streams.Opt[string], string]{Key: key, Value: r.Value}))
		}, nil
	}, seen).To(out)
	return b, in.Name(), out.Name()
}

var _ = eachProtocol("a record that the broker refuses is found and dead-lettered alone", func(w *world, protocol option) {
	b, from, to := w.refusedApp()
	letters := w.create("letters", 1)
	var pairs []string
	for i := range 12 {
		pairs = append(pairs, "a=ok", "d=ok")
		switch i {
		case 3:
			pairs = append(pairs, "a=bad")
		case 9:
			pairs = append(pairs, "d="+strings.Repeat("large", 1000))
		}
	}
	w.send(from, pairs...)
	w.start(b, deadLetters(letters), protocol)
	w.awaitCommitted(from)

	got := make(map[string]bool)
	for _, r := range w.read(to) {
		if got[string(r.Key)] || string(r.Value) != "ok" {
			w.Errorf("the output has %s=%.20s, or has it twice", r.Key, r.Value)
		}
		got[string(r.Key)] = true
	}
	if len(got) != 24 || !got["a#12"] || !got["d#12"] {
		w.Errorf("the output is %v, want each key counted to 12", got)
	}
	dead := make(map[string]string)
	for _, r := range w.read(letters) {
		dead[string(r.Key)] += header(r, "exception") + " at " + header(r, "offset")
	}
	if len(dead) != 2 || dead["a"] != "producing at 4" || dead["d"] != "producing at 10" {
		w.Errorf("the dead letters are %v", dead)
	}
})

var _ = scenario("a record that the broker refuses is named, and its offset is not committed", func(w *world) {
	b, from, to := w.refusedApp()
	w.send(from, "a=ok", "a=ok", "a=bad", "a=ok")
	w.wantError(w.start(b).failure(), "topic "+from, "offset 2: producing", to, "INVALID_RECORD")
	w.wantList(to, "a#1=ok a#2=ok")
	if n := sum(w.committed(from)); n != 2 {
		w.Errorf("offset %d is committed, want 2", n)
	}
})

var _ = scenario("a step that fails because of the shutdown loses no record", func(w *world) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	var blocked atomic.Bool
	b := streams.NewBuilder()
	streams.Process(streams.From(b, from), func(_ *streams.Task, emit streams.Emit[string, string]) (streams.Handler[string, string], error) {
		return func(ctx context.Context, r streams.Record[string, string]) error {
			if r.Key == "b" && !blocked.Swap(true) {
				<-ctx.Done()
				return ctx.Err()
			}
			return emit(r)
		}, nil
	}).To(to)
	w.send(from.Name(), "a=1", "b=2")
	first := w.start(b, skipErrors)
	first.await("it blocks", blocked.Load)
	first.stop()
	w.wantList(to.Name(), "a=1")
	w.start(b, skipErrors)
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "a=1 b=2")
})

var _ = eachProtocol("a transaction that times out is done again", func(w *world, protocol option) {
	l := w.newLedger(1, 3)
	in := w.start(balancesApp(w.id), protocol, func(c *streams.Config) { c.TransactionTimeout = time.Second }).awaitActive(1)
	g := w.newGate(kmsg.TxnOffsetCommit)
	in.proxy.SetRule(g.rule)
	l.pay(10)
	in.await("it commits", g.reached.Load)
	w.wantList(l.balances, "") // waits for the broker's abort
	g.open()
	l.verify()
})

var _ = scenario("at least once sends output ahead of its commits, and loses none", func(w *world) {
	l := w.newLedger(2, 10)
	atLeastOnce := func(c *streams.Config) {
		c.Guarantee, c.TransactionTimeout, c.CommitInterval = streams.AtLeastOnce, 0, time.Hour
	}
	first := w.prepare(balancesApp(w.id), atLeastOnce)
	first.proxy.SetRule(func(r faultproxy.Request) faultproxy.Action {
		if r.Key == kmsg.EndTxn {
			w.Error("it used a transaction")
		}
		return faultproxy.Action{}
	})
	first.run()
	l.pay(100)
	w.await("the output is there", func() bool { return sum(w.ends(l.balances)) == 100 })
	if n := sum(w.committed(l.payments)) + sum(w.ends(l.changelog)); n != 0 {
		w.Errorf("offsets or state were written before the interval")
	}
	second := w.start(balancesApp(w.id), atLeastOnce).awaitActive(1)
	l.pay(100)
	w.await("the output is there", func() bool { return sum(w.ends(l.balances)) >= 200 })
	first.stop()
	second.stop()
	l.verify() // with no failure, nothing is repeated either
})

var _ = scenario("the limit on staged bytes, or a step, forces a commit", func(w *world) {
	l := w.newLedger(1, 1000)
	l.pay(1000)
	in := w.start(balancesApp(w.id), func(c *streams.Config) { c.CommitInterval, c.MaxStagedBytes = time.Hour, 64<<10 })
	w.await("most is committed", func() bool { return sum(w.committed(l.payments)) > 500 })
	in.awaitMetric("records_processed_total", 1000)
	in.stop()
	l.verify()

	from := w.texts("in", 1)
	b := streams.NewBuilder()
	streams.Process(streams.From(b, from), func(t *streams.Task, _ streams.Emit[string, string]) (streams.Handler[string, string], error) {
		return func(context.Context, streams.Record[string, string]) error { t.RequestCommit(); return nil }, nil
	})
	w.start(b, func(c *streams.Config) { c.CommitInterval = time.Hour })
	w.send(from.Name(), "a=1")
	w.awaitCommitted(from.Name())
})
