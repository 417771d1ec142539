package apptest

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

func (w *world) deleteRecords(topic string, before int64) {
	w.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, before, -1)
	deleted, err := w.admin.DeleteRecords(w.ctx(), offsets)
	w.must(err)
	w.must(deleted.Error())
}

// fillChangelog writes a balance of 1 for n accounts.
func (l *ledger) fillChangelog(n int) {
	l.w.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: l.changelog, Key: []byte("old-" + strconv.Itoa(i)), Value: []byte("1")}
	}
	l.w.produce(records...)
}

func (in *instance) accounts() (n int) {
	in.w.Helper()
	for _, err := range balance.Query(in.App).All() {
		in.w.must(err)
		n++
	}
	return n
}

var _ = scenario("a restart replays nothing, and a new directory everything", func(w *world) {
	l := w.newLedger(2, 100)
	l.pay(300)
	first := w.start(balancesApp(w.id))
	w.awaitCommitted(l.payments)
	first.stop()

	l.pay(100)
	again := w.start(balancesApp(w.id), inDir(first.dir))
	l.verify()
	again.stop()
	again.wantMetric("records_restored_total", 0)

	var mu sync.Mutex
	last := make(map[int32]streams.RestoreProgress)
	fresh := w.start(balancesApp(w.id), func(c *streams.Config) {
		c.OnRestore = func(p streams.RestoreProgress) {
			mu.Lock()
			defer mu.Unlock()
			last[p.Partition] = p
		}
	}).awaitActive(2)
	ends := w.ends(l.changelog)
	for partition, p := range last {
		if p.Store != "balance" || !p.Done || p.Start != 0 || p.Offset != ends[partition] || p.End != p.Offset {
			w.Errorf("the last report was %+v for a changelog that ends at %d", p, ends[partition])
		}
	}
	if got, want := last[0].Records+last[1].Records, int64(len(w.read(l.changelog))); got != want {
		w.Errorf("%d records were reported of %d", got, want)
	}
	fresh.wantMetric("store_rebuilds_total", 0)
	l.pay(100)
	l.verify()
})

var _ = scenario("an in-memory store is read back at each start", func(w *world) {
	from, to := w.texts("in", 1), streams.NewTopic(w.create("out", 1), serde.String(), decimal)
	b := streams.NewBuilder()
	streams.Count(streams.From(b, from), streams.NewStore("n", serde.String(), decimal).InMemory()).To(to)
	dir := w.TempDir()
	for i := range int64(3) {
		in := w.start(b, inDir(dir))
		w.send(from.Name(), "a=")
		w.awaitCommitted(from.Name())
		in.stop()
		in.wantMetric("records_restored_total", i)
	}
	w.wantList(to.Name(), "a=1 a=2 a=3")
})

var _ = scenario("state from another changelog is rebuilt, and a rebuild resumes where it stopped", func(w *world) {
	l := w.newLedger(1, 1)
	first := w.start(balancesApp(w.id))
	w.send(l.payments, "ann=5")
	w.awaitCommitted(l.payments)
	first.stop()

	// The new topic is longer, so only its id gives it away.
	const keys = 20_000
	w.delete(l.changelog)
	w.create("balance-changelog", 1, "cleanup.policy", "compact")
	l.fillChangelog(keys)
	var halfway *instance
	halfway = w.prepare(balancesApp(w.id), inDir(first.dir), func(c *streams.Config) {
		c.OnRestore = func(p streams.RestoreProgress) {
			if p.Records > 0 {
				halfway.cancel()
				for halfway.Status().State != streams.Stopping {
					time.Sleep(time.Millisecond)
				}
			}
		}
	})
	w.must(halfway.run().failure())
	halfway.wantMetric("store_rebuilds_total", 1)
	applied := halfway.metric("records_restored_total")
	if applied == 0 || applied == keys {
		w.Fatalf("it stopped after %d of %d records", applied, keys)
	}

	last := w.start(balancesApp(w.id), inDir(first.dir)).awaitActive(1)
	last.wantMetric("records_restored_total", keys-applied)
	if n := last.accounts(); n != keys {
		w.Errorf("the store has %d keys, want %d, without ann", n, keys)
	}
})

var _ = scenario("state older than the changelog's tombstones is rebuilt", func(w *world) {
	l := w.newLedger(1, 1)
	w.create("balance-changelog", 1, "cleanup.policy", "compact", "delete.retention.ms", "1")
	l.fillChangelog(10)
	first := w.start(balancesApp(w.id)).awaitActive(1)
	first.stop()
	l.fillChangelog(1)
	again := w.start(balancesApp(w.id), inDir(first.dir)).awaitActive(1)
	again.wantMetric("store_rebuilds_total", 1)
	again.wantLog("delete.retention.ms")
})

var _ = scenario("a restore ends although the changelog keeps growing", func(w *world) {
	l := w.newLedger(1, 1)
	w.create("balance-changelog", 1, "cleanup.policy", "compact")
	l.fillChangelog(10_000)
	// Each step of the restore adds more than it read.
	in := w.start(balancesApp(w.id), func(c *streams.Config) {
		c.OnRestore = func(streams.RestoreProgress) { l.fillChangelog(3000) }
	}).awaitActive(1)
	if n := in.accounts(); n != 10_000 {
		w.Errorf("the store has %d keys", n)
	}
})

var _ = scenario("a restore ends on a marker that has been cleaned away", func(w *world) {
	l := w.newLedger(1, 1)
	w.create("balance-changelog", 1, "cleanup.policy", "compact", "segment.ms", "50", "delete.retention.ms", "1",
		"min.cleanable.dirty.ratio", "0.0", "max.compaction.lag.ms", "50")
	first := w.start(balancesApp(w.id))
	w.send(l.payments, "ann=5")
	w.awaitCommitted(l.payments)
	first.stop()

	// The cleaner passes only what has a segment after it. Aborted writes
	// provide those, so that all there is after ann's record is markers, the
	// gaps that they leave, and records that no reader may see.
	wrong := func() *kgo.Record { return &kgo.Record{Topic: l.changelog, Key: []byte("ann"), Value: []byte("666")} }
	txn := w.begin(wrong())
	txn.abort()
	w.await("the first abort's marker is cleaned away", func() bool {
		txn.begin(wrong()).abort()
		return w.offsetAtOrAfter(l.changelog, 3) > 3
	})
	w.start(balancesApp(w.id))
	w.send(l.payments, "ann=1")
	w.awaitCommitted(l.payments)
	w.wantList(l.balances, "ann=5 ann=6")
})

// offsetAtOrAfter returns the first offset from there on that still holds a
// record or a marker.
func (w *world) offsetAtOrAfter(topic string, offset int64) int64 {
	client := w.newClient(kgo.KeepControlRecords(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(offset)}}))
	defer client.Close()
	for ctx := w.ctx(); ; {
		if records := client.PollFetches(ctx).Records(); len(records) > 0 {
			return records[0].Offset
		}
		w.must(ctx.Err())
	}
}

var _ = scenario("a restore ends when retention has emptied the changelog", func(w *world) {
	l := w.newLedger(1, 1)
	first := w.start(balancesApp(w.id))
	w.send(l.payments, "ann=5")
	w.awaitCommitted(l.payments)
	first.stop()
	w.read(l.changelog) // waits for the marker

	w.setPolicy(l.changelog, "compact,delete")
	w.deleteRecords(l.changelog, w.ends(l.changelog)[0])
	w.setPolicy(l.changelog, "compact")
	again := w.start(balancesApp(w.id), inDir(first.dir))
	w.send(l.payments, "ann=1")
	w.awaitCommitted(l.payments)
	w.wantList(l.balances, "ann=5 ann=1") // as on any other instance
	again.wantMetric("store_rebuilds_total", 1)
})

func (w *world) setPolicy(topic, policy string) {
	w.Helper()
	_, err := w.admin.AlterTopicConfigs(w.ctx(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: &policy}}, topic)
	w.must(err)
	w.await("the policy shows", func() bool { return w.setting(topic, "cleanup.policy") == policy })
}

func (w *world) setting(topic, name string) string {
	w.Helper()
	described, err := w.admin.DescribeTopicConfigs(w.ctx(), topic)
	w.must(err)
	for _, c := range described[0].Configs {
		if c.Key == name {
			return c.MaybeValue()
		}
	}
	return ""
}

var _ = scenario("input deleted past the committed offset is never passed over in silence", func(w *world) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	first := w.start(copyApp(from, to))
	w.send(from.Name(), "a=1")
	w.awaitCommitted(from.Name())
	first.stop()
	w.send(from.Name(), "b=2", "c=3")
	w.deleteRecords(from.Name(), 2)

	strict := w.start(copyApp(from, to), func(c *streams.Config) { c.OffsetReset = streams.ResetNone })
	w.wantError(strict.failure(), from.Name(), "the committed offset, 1, is outside the log, 2 to 3")
	lenient := w.start(copyApp(from, to))
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "a=1 c=3")
	lenient.wantMetric("offset_resets_total", 1)
	lenient.wantLog("records were deleted unread")
})

var _ = scenario("input deleted under a running task is noticed", func(w *world) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	in := w.start(copyApp(from, to))
	w.send(from.Name(), "a=1")
	w.awaitCommitted(from.Name())
	g := w.newGate(kmsg.Fetch)
	in.proxy.SetRule(g.rule)
	in.await("it fetches", g.reached.Load)
	w.send(from.Name(), "b=2", "c=3")
	w.deleteRecords(from.Name(), 2)
	g.open()
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "a=1 c=3")
	in.wantMetric("offset_resets_total", 1)
})

var _ = scenario("starting at the latest offset is committed at once", func(w *world) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	latest := func(c *streams.Config) { c.OffsetReset = streams.ResetLatest }
	w.send(from.Name(), "a=1")
	first := w.start(copyApp(from, to), latest)
	w.awaitCommitted(from.Name())
	first.stop()
	w.send(from.Name(), "b=2")
	w.start(copyApp(from, to), latest)
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "b=2")
})

var _ = scenario("aborted input is left out, and the offsets pass its markers", func(w *world) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	var n atomic.Int64
	next := func() *kgo.Record { return record(from.Name(), fmt.Sprint(n.Add(1))) }
	aborted, committed := w.begin(next()), w.begin(next())
	w.produce(next())
	aborted.abort()
	committed.commit()
	w.begin(next()).abort()
	w.start(copyApp(from, to))
	w.await("all markers are written", func() bool { return w.ends(from.Name())[0] == 7 })
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "2= 3=")
})
