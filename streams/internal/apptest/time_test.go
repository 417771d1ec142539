package apptest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
)

// mergeApp merges two new topics into a third.
func (w *world) mergeApp() (b *streams.Builder, left, right, out string) {
	l, r, to := w.texts("left", 1), w.texts("right", 1), w.texts("out", 1)
	b = streams.NewBuilder()
	streams.From(b, l).Merge(streams.From(b, r)).To(to)
	return b, l.Name(), r.Name(), to.Name()
}

var epoch = time.Now().Add(-time.Hour)

func timed(topic string, ms int, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(ms)), Value: []byte(value), Timestamp: epoch.Add(time.Duration(ms) * time.Millisecond)}
}

func idle(d time.Duration) option { return func(c *streams.Config) { c.MaxTaskIdle = d } }

// backlog puts many fetches' worth of old records on the left, and one newer
// record on the right. It returns where that one comes out.
func backlog(w *world, mode option) (position, total int) {
	b, left, right, out := w.mergeApp()
	const n = 60
	plain := w.newClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range n {
		w.must(plain.ProduceSync(w.ctx(), timed(left, i, strings.Repeat("x", 100<<10))).FirstErr())
	}
	w.produce(timed(right, n, "new"))
	w.start(b, mode)
	w.awaitCommitted(left, right)
	records := w.read(out)
	return slices.IndexFunc(records, func(r *kgo.Record) bool { return string(r.Value) == "new" }), len(records)
}

var _ = scenario("idle 0 waits for records that are on the broker", func(w *world) {
	if position, total := backlog(w, idle(0)); position != total-1 {
		w.Errorf("the newest record came out as number %d of %d", position+1, total)
	}
})

var _ = scenario("idle 0 does not wait for an empty input", func(w *world) {
	b, left, _, out := w.mergeApp()
	w.produce(timed(left, 5, "a"))
	w.start(b, idle(0))
	w.awaitCommitted(left)
	w.wantList(out, "5=a")
})

var _ = scenario("idle above 0 waits for records yet to be written", func(w *world) {
	b, left, right, out := w.mergeApp()
	w.produce(timed(left, 5, "a"))
	in := w.start(b, idle(time.Hour))
	in.await("it has the record and has seen the empty input", func() bool {
		tasks := in.Status().Tasks
		return len(tasks) == 1 && !tasks[0].Restoring && tasks[0].Lag == 0
	})
	w.produce(timed(right, 1, "b"), timed(right, 9, "c"))
	w.awaitCommitted(left)
	w.wantList(out, "1=b 5=a") // and c waits for the left in turn
})

var _ = scenario("idle above 0 goes on when the time is up", func(w *world) {
	b, left, _, out := w.mergeApp()
	w.produce(timed(left, 5, "a"))
	// Only the task's own alarm can wake it.
	in := w.start(b, idle(50*time.Millisecond), func(c *streams.Config) { c.CommitInterval = time.Hour })
	in.awaitMetric("records_processed_total", 1)
	in.stop()
	w.wantList(out, "5=a")
})

var _ = scenario("a timer with no input commits for longer than the transaction timeout", func(w *world) {
	from, to := w.texts("in", 1), w.texts("out", 1)
	const timeout = 2 * time.Second
	in := w.start(timerApp(from, to, func() bool { return true }), func(c *streams.Config) { c.TransactionTimeout = timeout })
	reader := w.newClient(kgo.ConsumeTopics(to.Name()), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	var first, last time.Time
	commits := 0
	for ctx := w.ctx(); last.Sub(first) <= timeout+timeout/4; w.must(ctx.Err()) {
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			if r.Attrs.IsControl() {
				commits++
			} else if last = r.Timestamp; first.IsZero() {
				first = last
			}
		})
	}
	if commits < 2 {
		w.Errorf("the output came in %d transactions", commits)
	}
	in.await("it runs", func() bool { return in.Health() == nil })
})
