package apptest

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

// crashAtEachStep kills one instance at every step of a commit in turn. Its
// session and its transactions never time out, so each restart also shows that
// it waits for neither.
func crashAtEachStep(old bool, keys ...kmsg.Key) func(*world) {
	return func(w *world) {
		l := w.newLedger(3, 50)
		stop := l.keepPaying()
		spec := childSpec{Dir: w.TempDir(), OldTransactions: old}
		for _, key := range keys {
			for _, answered := range []bool{false, true} {
				spec.Crash = &crashPoint{Key: key, Answered: answered}
				c := w.spawn(spec)
				w.await(fmt.Sprint("it crashes at ", key.Name()), c.ended)
				w.wantError(c.Wait(w.ctx()), "killed")
			}
		}
		stop()
		spec.Crash = nil
		w.spawn(spec)
		l.verify()
	}
}

var (
	_ = scenario("a kill at each step of the commit/v1", crashAtEachStep(true, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn))
	_ = scenario("a kill at each step of the commit/v2", crashAtEachStep(false, kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn))
)

func TestFaultsOnSemel(t *testing.T) {
	t.Parallel()
	b, err := semelproc.Start(t.Context(), semelproc.Config{Settings: map[string]string{
		"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "10",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	testFaults(t, b)
}

// testFaults puts three instances under load through every kind of fault.
func testFaults(t *testing.T, broker testkit.Broker) {
	w := newWorld(t, broker.Addr())
	l := w.newLedger(6, 300)
	stop := l.keepPaying()
	spec := childSpec{Standbys: 1, Timeout: 2 * time.Second}
	all := []*child{w.spawn(spec).awaitActive(6)}
	settle := func() {
		t.Helper()
		for _, c := range all {
			c.awaitActive(6 / len(all))
		}
		l.awaitProgress()
	}
	for range 2 {
		all = append(all, w.spawn(spec))
		settle()
	}

	t.Log("a kill, and a restart at once")
	all[0].Kill()
	all[0] = w.spawn(all[0].spec)
	settle()

	t.Log("a pause past the session timeout")
	w.must(all[1].Pause())
	all[0].awaitActive(3)
	l.awaitProgress()
	w.must(all[1].Resume())
	settle()

	t.Log("a broker kill")
	w.must(broker.Restart(w.ctx()))
	settle()

	t.Log("an instance's kill together with the broker's, and a new one in its place")
	all[2].Kill()
	w.must(broker.Restart(w.ctx()))
	all[2] = w.spawn(spec)
	settle()

	stop()
	l.verify()
	for _, c := range all {
		w.must(c.Stop(w.ctx()))
	}
}
