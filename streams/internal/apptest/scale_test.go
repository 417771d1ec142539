//go:build interop

package apptest

// These tests need only Go, but take too long for every run.

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

func TestAMillionKeysAreNotReplayed(t *testing.T) {
	t.Parallel()
	const keys = 1_000_000
	w := newWorld(t, brokertest.Start(t).Addr())
	l := w.newLedger(1, keys)
	spec := childSpec{Standbys: 1, MemoryBytes: 512 << 20, CommitInterval: 100 * time.Millisecond}
	owner := w.spawn(spec).awaitActive(1)
	standby := w.spawn(spec).awaitActive(0)
	l.pay(keys)
	w.awaitCommitted(l.payments)
	stop := l.keepPaying()
	wantReplayed := func(c *child, who string, percent int64) {
		t.Helper()
		n, all := c.awaitActive(1).last.Load().Restored, sum(w.ends(l.changelog))
		t.Logf("%s replayed %d of %d changelog records", who, n, all)
		if n*100 >= all*percent {
			t.Errorf("want under %d%%", percent)
		}
	}

	// With no warm standby to lose it to, the task stays with the restart.
	w.must(standby.Pause())
	l.awaitProgress()
	owner.Kill()
	owner = w.spawn(owner.spec)
	wantReplayed(owner, "the restarted instance", 5)
	w.must(standby.Resume())

	l.awaitProgress()
	standby.await("the standby has caught up", func(_, warm int) bool { return warm == 1 })
	owner.Kill()
	w.expel(owner.last.Load().Status.InstanceID)
	wantReplayed(standby, "the standby", 1)
	l.awaitProgress()
	stop()
	l.verify()
}

// expel does what a killed instance's timeouts would, without the wait.
func (w *world) expel(instanceID string) {
	w.Helper()
	_, _, err := w.newClient(kgo.TransactionalID(w.id + "-" + instanceID)).ProducerID(w.ctx())
	w.must(err)
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.Members = w.id, []kmsg.LeaveGroupRequestMember{{InstanceID: &instanceID}}
	_, err = req.RequestWith(w.ctx(), w.client)
	w.must(err)
}

const (
	budgetBytes = 64 << 20
	blobBytes   = 8 << 10
)

// blob returns bytes that do not compress.
func blob(key string) []byte {
	var seed [32]byte
	copy(seed[:], key)
	data := make([]byte, blobBytes)
	_, _ = rand.NewChaCha8(seed).Read(data) // it cannot fail
	return data
}

func init() {
	// For each payment, it stores a blob or checks the one it has.
	childApps["blobs"] = func(spec childSpec, _ *streams.Config) *streams.Builder {
		blobs := streams.NewStore("blobs", serde.String(), serde.Bytes())
		b := streams.NewBuilder()
		payments := streams.From(b, streams.NewTopic(spec.ID+"-payments", serde.String(), decimal))
		streams.Process(payments, func(t *streams.Task, emit streams.Emit[string, int64]) (streams.Handler[string, int64], error) {
			kv := blobs.In(t)
			return func(_ context.Context, r streams.Record[string, int64]) error {
				stored, ok, err := kv.Get(r.Key)
				if err != nil || !ok {
					return errors.Join(err, kv.Put(r.Key, blob(r.Key)))
				}
				if string(stored) != string(blob(r.Key)) {
					return errors.New("the blob has changed")
				}
				return emit(r)
			}, nil
		}, blobs).To(streams.NewTopic(spec.ID+"-balances", serde.String(), decimal))
		return b
	}
	// For each payment, it writes a blob to a broker that is slow to take it.
	childApps["slow output"] = func(spec childSpec, config *streams.Config) *streams.Builder {
		proxy := faultproxy.New()
		proxy.SetRule(func(r faultproxy.Request) (a faultproxy.Action) {
			if r.Key == kmsg.TxnOffsetCommit {
				a.Delay = 100 * time.Millisecond
			}
			return a
		})
		config.ClientOptions = append(config.ClientOptions, kgo.Dialer(proxy.Dial))
		b := streams.NewBuilder()
		payments := streams.From(b, streams.NewTopic(spec.ID+"-payments", serde.String(), decimal))
		streams.MapValues(payments, func(key string, _ int64) ([]byte, error) { return blob(key), nil }).
			To(streams.NewTopic(spec.ID+"-balances", serde.String(), serde.Bytes()))
		return b
	}
}

var anonymousMemory = regexp.MustCompile(`RssAnon:\s*(\d+) kB`)

// residentBytes is the memory that the process holds, apart from its program.
func (c *child) residentBytes() int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID()))
	c.w.must(err)
	match := anonymousMemory.FindSubmatch(status)
	if match == nil {
		c.w.Fatal("the instance has ended")
	}
	kB, err := strconv.ParseInt(string(match[1]), 10, 64)
	c.w.must(err)
	return kB << 10
}

// wantWithinBudget watches a child's memory until there is nothing left to do.
func (c *child) wantWithinBudget(what string, idleBytes int64, left func() int64) {
	c.w.Helper()
	var resident, live int64
	c.w.awaitZero(what, func() int64 {
		resident, live = max(resident, c.residentBytes()), max(live, c.last.Load().LiveBytes)
		return left()
	})
	c.w.Logf("until %s: at most %d MiB resident, %d of it when idle; %d MiB of live heap; the budget is %d",
		what, resident>>20, idleBytes>>20, live>>20, budgetBytes>>20)
	if resident-idleBytes > budgetBytes {
		c.w.Error("the instance went over its budget")
	}
}

func TestMemoryStaysWithinItsBudget(t *testing.T) {
	t.Parallel()
	addr := brokertest.Start(t).Addr()
	t.Run("with state ten times the size", func(t *testing.T) {
		const keys = 10 * budgetBytes / blobBytes
		w := newWorld(t, addr)
		l := w.newLedger(4, keys)
		spec := childSpec{App: "blobs", MemoryBytes: budgetBytes, CommitInterval: 100 * time.Millisecond}
		c := w.spawn(spec).awaitActive(4)
		idle := c.residentBytes()
		l.pay(keys + keys/4)
		c.wantWithinBudget("the state is written and read", idle, func() int64 { return keys + keys/4 - sum(w.committed(l.payments)) })
		if n := len(w.read(l.balances)); n != keys/4 {
			t.Errorf("%d blobs were found again, want %d", n, keys/4)
		}
		w.must(c.Stop(w.ctx()))
		c = w.spawn(spec)
		c.wantWithinBudget("the state is restored", idle, func() (left int64) {
			report := c.last.Load()
			for _, task := range report.Status.Tasks {
				left += max(task.Lag, 0)
			}
			return left + keys - report.Restored
		})
	})
	t.Run("under a slow output", func(t *testing.T) {
		const records = 2 * budgetBytes / blobBytes
		w := newWorld(t, addr)
		l := w.newLedger(4, records)
		c := w.spawn(childSpec{App: "slow output", MemoryBytes: budgetBytes}).awaitActive(4)
		idle := c.residentBytes()
		l.pay(records)
		c.wantWithinBudget("the output is written", idle, func() int64 { return records - sum(w.committed(l.payments)) })
	})
}
