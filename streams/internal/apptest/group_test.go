package apptest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

func oneStandby(c *streams.Config) { c.Standbys = 1 }

func acceptLag(n int64) option { return func(c *streams.Config) { c.AcceptableRecoveryLag = n } }

var _ = scenario("scaling out and in under load aborts nothing", func(w *world) {
	l := w.newLedger(6, 200)
	stop := l.keepPaying()
	first := w.start(balancesApp(w.id)).awaitActive(6)
	l.awaitProgress()
	second := w.start(balancesApp(w.id), func(c *streams.Config) { c.DynamicMembership = true }).awaitActive(3)
	third := w.start(balancesApp(w.id)).awaitActive(2)
	l.awaitProgress()
	first.stop()
	second.awaitActive(3).stop()
	third.awaitActive(6)
	l.awaitProgress()
	stop()
	l.verify()
	for _, in := range []*instance{first, second, third} {
		in.wantMetric("commit_failures_total", 0)
	}
})

var _ = scenario("tasks that do not move keep running", func(w *world) {
	from := w.texts("in", 4)
	var opened, closed atomic.Int64
	b := streams.NewBuilder()
	streams.Process(streams.From(b, from), func(t *streams.Task, _ streams.Emit[string, string]) (streams.Handler[string, string], error) {
		opened.Add(1)
		t.OnClose(func() { closed.Add(1) })
		return func(context.Context, streams.Record[string, string]) error { return nil }, nil
	})
	first := w.start(b).awaitActive(4)
	w.start(b).awaitActive(2)
	first.awaitActive(2)
	if opened.Load() != 6 || closed.Load() != 2 {
		w.Errorf("%d tasks were opened and %d closed, want 6 and 2", opened.Load(), closed.Load())
	}
})

var _ = scenario("a task stays with its state until a warm-up has caught up", func(w *world) {
	l := w.newLedger(6, 6000)
	first := w.start(balancesApp(w.id), acceptLag(100))
	l.pay(6000)
	w.awaitCommitted(l.payments)

	second := w.prepare(balancesApp(w.id), acceptLag(100))
	g := w.newGate(kmsg.Fetch)
	var joined atomic.Bool
	second.proxy.SetRule(func(r faultproxy.Request) faultproxy.Action {
		if joined.CompareAndSwap(false, r.Key == kmsg.JoinGroup); !joined.Load() {
			return faultproxy.Action{}
		}
		return g.rule(r)
	})
	second.run().await("it warms up", func() bool { return second.count(streams.Warmup) == 2 })
	l.pay(60)
	w.awaitCommitted(l.payments)
	if active := first.count(streams.Active); active != 6 || len(second.Status().Tasks) != 2 {
		w.Errorf("the warm instance runs %d tasks and the cold one has %v, want 6 and two warm-ups", active, second.Status().Tasks)
	}

	// The probing interval is ten minutes, so the warm-ups must ask.
	g.open()
	second.awaitActive(3)
	l.pay(6000)
	l.verify()
	if n := second.metric("records_restored_total"); n > 3*100 {
		w.Errorf("the new instance restored %d records with a task waiting, want at most the acceptable lag", n)
	}
})

var _ = scenario("a standby takes over, not a cold instance", func(w *world) {
	l := w.newLedger(1, 20_000)
	owner := w.start(balancesApp(w.id), oneStandby, shortSession).awaitActive(1)
	standby := w.start(balancesApp(w.id), oneStandby)
	l.pay(20_000)
	w.awaitCommitted(l.payments)
	standby.awaitMetric("records_followed_total", 20_000)
	// Its id sorts first, which breaks any tie in its favour.
	cold := w.start(balancesApp(w.id), oneStandby, func(c *streams.Config) { c.InstanceID = "0" }).awaitActive(0)

	owner.proxy.SetRule(mute)
	standby.awaitActive(1)
	l.pay(1000)
	l.verify()
	if n, all := standby.metric("records_restored_total"), sum(w.ends(l.changelog)); n*100 >= all {
		w.Errorf("the standby replayed %d of %d changelog records, want under 1%%", n, all)
	}
	cold.wantMetric("records_processed_total", 0)
	cold.awaitStandbys(1)
})

// numberingApp gives each new key the next number of its partition.
func numberingApp(from streams.Topic[string, string], to streams.Topic[string, int64]) *streams.Builder {
	numbers := streams.NewStore("numbers", serde.String(), decimal)
	b := streams.NewBuilder()
	streams.Process(streams.From(b, from), func(t *streams.Task, emit streams.Emit[string, int64]) (streams.Handler[string, string], error) {
		kv := numbers.In(t)
		return func(_ context.Context, r streams.Record[string, string]) error {
			n, known, err := kv.Get(r.Key)
			if err == nil && !known {
				n, _, err = kv.Get("counter")
				n++
				err = errors.Join(err, kv.Put("counter", n), kv.Put(r.Key, n))
			}
			return errors.Join(err, emit(streams.Record[string, int64]{Key: r.Key, Value: n*10 + int64(t.Partition())}))
		}, nil
	}, numbers).To(to)
	return b
}

var _ = scenario("a stored counter survives moves between active and standby", func(w *world) {
	from, to := w.texts("in", 4), streams.NewTopic(w.create("out", 1), serde.String(), decimal)
	var sent atomic.Int64
	stop := w.repeat(func() error {
		n := sent.Add(1)
		return w.client.ProduceSync(w.Context(), record(from.Name(), fmt.Sprint("key", n)), record(from.Name(), fmt.Sprint("key", n/2))).FirstErr()
	})
	stayer := w.start(numberingApp(from, to), oneStandby).awaitActive(4)
	dir := w.TempDir()
	for range 3 {
		visitor := w.start(numberingApp(from, to), oneStandby, inDir(dir)).awaitActive(2)
		visitor.awaitMetric("records_processed_total", 10)
		stayer.await("it has standbys", func() bool { return stayer.count(streams.Standby) == 2 })
		visitor.stop()
		stayer.awaitActive(4).awaitMetric("records_processed_total", stayer.metric("records_processed_total")+10)
	}
	stop()
	w.awaitCommitted(from.Name())

	records := w.read(to.Name())
	numberOf, keyOf := make(map[string]string), make(map[string]string)
	for _, r := range records {
		key, number := string(r.Key), string(r.Value)
		if numberOf[key] != "" && numberOf[key] != number || keyOf[number] != "" && keyOf[number] != key {
			w.Fatalf("%s got %s, but it had %q and that number was %q's", key, number, numberOf[key], keyOf[number])
		}
		numberOf[key], keyOf[number] = number, key
	}
	if len(records) != 2*int(sent.Load()) {
		w.Errorf("%d records came out of %d", len(records), 2*sent.Load())
	}
})

var _ = scenario("revoking an idle task commits the busy one's offsets with its output", func(w *world) {
	from, to := w.texts("in", 2), w.texts("out", 1)
	first := w.start(copyApp(from, to), shortSession, func(c *streams.Config) { c.CommitInterval = time.Hour }).awaitActive(2)
	// Of two tasks that are alike, the first moves. This key is the second's.
	w.send(from.Name(), "d=1")
	first.awaitMetric("records_processed_total", 1)
	second := w.start(copyApp(from, to)).awaitActive(1)
	if busy := second.Status().Tasks[0].Partition; w.ends(from.Name())[busy] != 0 {
		w.Fatal("the busy task moved")
	}
	w.awaitCommitted(from.Name())

	first.proxy.SetRule(func(faultproxy.Request) faultproxy.Action { return faultproxy.Action{Fault: faultproxy.DropRequest} })
	second.awaitActive(2)
	w.send(from.Name(), "d=2")
	w.awaitCommitted(from.Name())
	w.wantList(to.Name(), "d=1 d=2")
})

var _ = scenario("a task is committed before it moves", func(w *world) {
	l := w.newLedger(2, 10)
	first := w.start(balancesApp(w.id), func(c *streams.Config) { c.CommitInterval = time.Hour })
	l.pay(100)
	first.awaitMetric("records_processed_total", 100)
	second := w.start(balancesApp(w.id)).awaitActive(1)
	l.verify()
	second.wantMetric("records_processed_total", 0)
})

var _ = scenario("an instance that stays in the group gets its tasks back", func(w *world) {
	l := w.newLedger(4, 20)
	stay := func(c *streams.Config) { c.StayInGroup = true }
	first := w.start(balancesApp(w.id), stay).awaitActive(4)
	second := w.start(balancesApp(w.id)).awaitActive(2)
	l.pay(100)
	w.awaitCommitted(l.payments)
	first.stop()
	l.pay(100)
	again := w.start(balancesApp(w.id), inDir(first.dir)).awaitActive(2)
	l.verify()
	again.wantMetric("records_restored_total", 0)
	again.awaitMetric("rebalances_total", 2) // its old assignment, then the one it asks for
	if got := second.metric("records_processed_total") + first.metric("records_processed_total") + again.metric("records_processed_total"); got != 200 || second.count(streams.Active) != 2 {
		w.Errorf("%d records were processed, and the other instance has %v", got, second.Status().Tasks)
	}
})

var _ = scenario("a second process with an instance's id or directory is refused", func(w *world) {
	l := w.newLedger(1, 5)
	first := w.start(balancesApp(w.id)).awaitActive(1)
	w.wantError(w.start(balancesApp(w.id), inDir(first.dir)).failure(), "in use by another instance", first.dir)

	stop := l.keepPaying()
	l.awaitProgress()
	w.start(balancesApp(w.id), func(c *streams.Config) { c.InstanceID = first.Status().InstanceID })
	w.wantError(first.failure(), "another process has joined with instance id")
	l.awaitProgress()
	stop()
	l.verify()
})

var _ = scenario("a query names the owner of a key held elsewhere", func(w *world) {
	l := w.newLedger(2, 10)
	at := func(address string) option { return func(c *streams.Config) { c.Address = address } }
	first := w.prepare(balancesApp(w.id), at("first:80"))
	if _, _, err := balance.Query(first.App).Get("account-0"); !errors.Is(err, streams.ErrNotReady) {
		w.Errorf("before Run a query gave %v", err)
	}
	second := w.start(balancesApp(w.id), at("second:80"))
	first.run().awaitActive(1)
	second.awaitActive(1)
	l.pay(10)

	byAddress := map[string]*instance{"first:80": first, "second:80": second}
	asked := make(map[string]int)
	for i := range 10 {
		account, cents := l.payment(i)
		w.await("a query gives the balance", func() bool {
			n, _, err := balance.Query(first.App).Get(account)
			if elsewhere, ok := errors.AsType[*streams.NotOwnerError](err); ok {
				asked[elsewhere.InstanceID]++
				n, _, err = balance.Query(byAddress[elsewhere.Address].App).Get(account)
			}
			return err == nil && n == cents
		})
	}
	if len(asked) != 1 || asked[second.Status().InstanceID] == 0 {
		w.Errorf("the owners named were %v", asked)
	}
	local := 0
	for _, in := range byAddress {
		for _, err := range balance.Query(in.App).Prefix("account-") {
			w.must(err)
			local++
		}
	}
	if local != 10 {
		w.Errorf("the instances hold %d accounts, want 10", local)
	}
	first.stop()
	if _, _, err := balance.Query(first.App).Get("account-0"); !errors.Is(err, streams.ErrNotReady) {
		w.Errorf("after Run a query gave %v", err)
	}
})

var _ = scenario("the state of a task that has moved is deleted after a delay", func(w *world) {
	l := w.newLedger(2, 10)
	first := w.start(balancesApp(w.id), func(c *streams.Config) { c.StateCleanupDelay = 20 * time.Millisecond })
	l.pay(10)
	w.awaitCommitted(l.payments)
	second := w.start(balancesApp(w.id)).awaitActive(1)
	first.await("it deletes the state", func() bool { return first.logged("deleting the state") })
	second.stop()
	l.pay(10)
	l.verify()
	if first.metric("records_restored_total") == 0 {
		w.Error("the task came back without a restore")
	}
})

var _ = scenario("hooks, health and the group's description follow the instance", func(w *world) {
	l := w.newLedger(2, 10)
	var mu sync.Mutex
	var states []string
	in := w.prepare(balancesApp(w.id), func(c *streams.Config) {
		c.OnStateChange = func(from, to streams.State) {
			mu.Lock()
			defer mu.Unlock()
			states = append(states, from.String()+">"+to.String())
		}
	})
	w.wantError(in.Health(), "created")
	g := w.newGate(kmsg.OffsetFetch)
	in.proxy.SetRule(g.rule)
	in.run().await("it restores", func() bool { return in.Status().State == streams.Restoring })
	g.open()
	w.must(in.awaitActive(2).Health())
	in.wantMetric("tasks", 2)

	groups, err := w.admin.DescribeGroups(w.ctx(), w.id)
	w.must(err)
	if got := groups.AssignedPartitions(); len(got) != 1 || len(got[l.payments]) != 2 {
		w.Errorf("tools see the assignment %v", got)
	}
	id, err := os.ReadFile(filepath.Join(in.dir, w.id, "instance-id"))
	if err != nil || string(id) != in.Status().InstanceID+"\n" {
		w.Errorf("the state directory holds the id %s, %v", strconv.Quote(string(id)), err)
	}
	in.stop()
	w.wantError(in.Health(), "stopped")
	w.wantError(in.Run(w.Context()), "only once")
	if want := []string{"created>starting", "starting>restoring", "restoring>running", "running>stopping", "stopping>stopped"}; !slices.Equal(states, want) {
		w.Errorf("the states were %v, want %v", states, want)
	}
})
