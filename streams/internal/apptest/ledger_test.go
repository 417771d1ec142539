package apptest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

var (
	decimal = serde.New(
		func(n int64) ([]byte, error) { return strconv.AppendInt(nil, n, 10), nil },
		func(data []byte) (int64, error) { return strconv.ParseInt(string(data), 10, 64) })
	balance = streams.NewStore("balance", serde.String(), decimal)
)

// balancesApp writes each account's every new balance.
func balancesApp(id string) *streams.Builder {
	b := streams.NewBuilder()
	payments := streams.From(b, streams.NewTopic(id+"-payments", serde.String(), decimal))
	streams.Aggregate(payments, balance, func(_ string, cents, sum int64) (int64, error) { return sum + cents, nil }).
		To(streams.NewTopic(id+"-balances", serde.String(), decimal))
	return b
}

// copyApp copies one topic to another.
func copyApp(from, to streams.Topic[string, string]) *streams.Builder {
	b := streams.NewBuilder()
	streams.From(b, from).To(to)
	return b
}

// A ledger makes payments, and knows the balances that must follow.
type ledger struct {
	w                             *world
	payments, balances, changelog string
	accounts                      int

	mu   sync.Mutex
	paid int
}

func (w *world) newLedger(partitions int32, accounts int) *ledger {
	w.Helper()
	return &ledger{
		w: w, payments: w.create("payments", partitions), balances: w.create("balances", partitions),
		changelog: w.name("balance-changelog"), accounts: accounts,
	}
}

// payment returns the ith. All are positive, so no balance comes twice.
func (l *ledger) payment(i int) (account string, cents int64) {
	return "account-" + strconv.Itoa(i%l.accounts), int64(1 + i%997)
}

func (l *ledger) tryPay(ctx context.Context, n int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n > 0 {
		records := make([]*kgo.Record, min(n, 20_000))
		for i := range records {
			account, cents := l.payment(l.paid + i)
			records[i] = &kgo.Record{Topic: l.payments, Key: []byte(account), Value: strconv.AppendInt(nil, cents, 10)}
		}
		if err := l.w.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		l.paid, n = l.paid+len(records), n-len(records)
	}
	return nil
}

func (l *ledger) pay(n int) {
	l.w.Helper()
	l.w.must(l.tryPay(l.w.ctx(), n))
}

// keepPaying pays in the background until stop is called.
func (l *ledger) keepPaying() (stop func()) {
	return l.w.repeat(func() error { return l.tryPay(l.w.Context(), 25) })
}

// repeat calls f again and again until stop is called or the test ends.
func (w *world) repeat(f func() error) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var loop sync.WaitGroup
	loop.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
			if err := f(); err != nil && w.Context().Err() == nil {
				w.Error(err)
				return
			}
		}
	})
	w.Cleanup(loop.Wait)
	return func() {
		cancel()
		loop.Wait()
	}
}

// awaitProgress waits until every partition has been committed further.
func (l *ledger) awaitProgress() {
	l.w.Helper()
	var before map[int32]int64
	l.w.await("the broker answers", func() bool { before = l.w.ends(l.payments); return before != nil })
	l.w.await("every partition moves on", func() bool {
		now := l.w.committed(l.payments)
		for partition, offset := range before {
			if now[partition] <= offset {
				return false
			}
		}
		return true
	})
}

// histories waits until all payments are committed, and returns each account's
// balances: those written, and those that are right.
func (l *ledger) histories() (got, want map[string][]int64) {
	l.w.Helper()
	l.w.awaitCommitted(l.payments)
	got, want = make(map[string][]int64), make(map[string][]int64)
	for i := range l.paid {
		account, cents := l.payment(i)
		if history := want[account]; history != nil {
			cents += history[len(history)-1]
		}
		want[account] = append(want[account], cents)
	}
	for _, r := range l.w.read(l.balances) {
		n, err := decimal.Decode(r.Value)
		l.w.must(err)
		got[string(r.Key)] = append(got[string(r.Key)], n)
	}
	return got, want
}

// verify checks that every balance was written exactly once, in order.
func (l *ledger) verify() {
	l.w.Helper()
	got, want := l.histories()
	if len(got) != len(want) {
		l.w.Fatalf("%d accounts have balances, want %d", len(got), len(want))
	}
	for account, history := range want {
		if has := got[account]; !slices.Equal(has, history) {
			i := 0
			for i < min(len(has), len(history)) && has[i] == history[i] {
				i++
			}
			l.w.Fatalf("%s has %d balances, want %d; from number %d on they are %.80s, want %.80s",
				account, len(has), len(history), i, fmt.Sprint(has[i:]), fmt.Sprint(history[i:]))
		}
	}
}
