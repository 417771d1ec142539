package apptest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

// patience bounds every wait. No test depends on being quicker.
const patience = 120 * time.Second

// scenarios run on a broker that they share, under names of their own.
var scenarios = make(map[string]func(*world))

func scenario(name string, f func(*world)) bool {
	scenarios[name] = f
	return true
}

func TestOnSemel(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.WithSetting("log.cleaner.backoff.ms", "100"))
	runScenarios(t, b.Addr())
}

// runScenarios runs more at once than t.Parallel would, as they mostly wait.
func runScenarios(t *testing.T, addr string) {
	var all sync.WaitGroup
	running := make(chan struct{}, 6)
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		running <- struct{}{}
		all.Go(func() {
			defer func() { <-running }()
			t.Run(name, func(t *testing.T) { scenarios[name](newWorld(t, addr)) })
		})
	}
	all.Wait()
}

// A world is one application id on a broker.
type world struct {
	*testing.T
	addr   string
	id     string
	client *kgo.Client
	admin  *kadm.Client
}

func newWorld(t *testing.T, addr string) *world {
	w := &world{T: t, addr: addr, id: "t" + strings.ToLower(rand.Text()[:10])}
	w.client = w.newClient(kgo.ProducerLinger(0))
	w.admin = kadm.NewClient(w.client)
	return w
}

func (w *world) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(w.addr), kgo.MetadataMinAge(10 * time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}, options...)...)
	w.must(err)
	w.Cleanup(client.Close)
	return client
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// ctx is for one call to the broker.
func (w *world) ctx() context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	w.Cleanup(cancel)
	return ctx
}

func (w *world) await(what string, ok func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitZero waits for as long as left keeps changing.
func (w *world) awaitZero(what string, left func() int64) {
	w.Helper()
	for last := left(); last != 0; {
		w.await(what, func() bool {
			before := last
			last = left()
			return last != before
		})
	}
}

// name returns a topic name that is the world's own.
func (w *world) name(suffix string) string { return w.id + "-" + suffix }

// create makes a topic, with settings given as name and value in turn.
func (w *world) create(suffix string, partitions int32, settings ...string) string {
	w.Helper()
	name, configs := w.name(suffix), make(map[string]*string)
	for pair := range slices.Chunk(settings, 2) {
		configs[pair[0]] = &pair[1]
	}
	w.await("topic "+name+" is created", func() bool {
		_, err := w.admin.CreateTopic(w.ctx(), partitions, -1, configs, name)
		if !errors.Is(err, kerr.TopicAlreadyExists) { // one just deleted
			w.must(err)
		}
		return err == nil
	})
	w.await("topic "+name+" has leaders", func() bool { return len(w.ends(name)) == int(partitions) })
	return name
}

func (w *world) texts(suffix string, partitions int32, settings ...string) streams.Topic[string, string] {
	w.Helper()
	return streams.NewTopic(w.create(suffix, partitions, settings...), serde.String(), serde.String())
}

func (w *world) delete(topic string) {
	w.Helper()
	_, err := w.admin.DeleteTopic(w.ctx(), topic)
	w.must(err)
	w.client.PurgeTopicsFromClient(topic)
	w.await("topic "+topic+" is gone", func() bool { return w.ends(topic) == nil })
}

func offsets(listed kadm.ListedOffsets, err error) map[int32]int64 {
	if err != nil || listed.Error() != nil {
		return nil
	}
	found := make(map[int32]int64)
	listed.Each(func(o kadm.ListedOffset) { found[o.Partition] = o.Offset })
	return found
}

// ends returns a topic's high watermarks, or nil if the broker does not say.
func (w *world) ends(topic string) map[int32]int64 {
	return offsets(w.admin.ListEndOffsets(w.ctx(), topic))
}

func (w *world) starts(topic string) map[int32]int64 {
	return offsets(w.admin.ListStartOffsets(w.ctx(), topic))
}

func sum(offsets map[int32]int64) (n int64) {
	for _, offset := range offsets {
		n += offset
	}
	return n
}

// committed returns the application's offsets in a topic, leaving out zeros.
func (w *world) committed(topic string) map[int32]int64 {
	fetched, _ := w.admin.FetchOffsets(w.ctx(), w.id) // none, while the broker is away
	found := make(map[int32]int64)
	for partition, o := range fetched[topic] {
		if o.Err == nil && o.At > 0 {
			found[partition] = o.At
		}
	}
	return found
}

// awaitCommitted waits until the application has committed all of its inputs.
func (w *world) awaitCommitted(topics ...string) {
	w.Helper()
	for _, topic := range topics {
		w.awaitZero("all of "+topic+" is committed", func() int64 {
			if ends := w.ends(topic); ends != nil {
				return sum(ends) - sum(w.committed(topic))
			}
			return -1
		})
	}
}

func (w *world) produce(records ...*kgo.Record) {
	w.Helper()
	w.must(w.client.ProduceSync(w.ctx(), records...).FirstErr())
}

// send produces records written as "key=value".
func (w *world) send(topic string, pairs ...string) {
	w.Helper()
	var records []*kgo.Record
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)})
	}
	w.produce(records...)
}

// read returns a topic's committed records, once every transaction that has
// written to it so far has ended.
func (w *world) read(topic string) (records []*kgo.Record) {
	w.Helper()
	var starts, ends map[int32]int64
	w.await("the broker answers", func() bool {
		starts, ends = w.starts(topic), w.ends(topic)
		return starts != nil && ends != nil
	})
	maps.DeleteFunc(ends, func(partition int32, end int64) bool { return end == starts[partition] })
	client := w.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(50*time.Millisecond))
	defer client.Close()
	for ctx := w.ctx(); len(ends) > 0; {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		})
		if ctx.Err() != nil {
			w.Fatalf("reading %s never reached %v", topic, ends)
		}
	}
	return records
}

// list returns a topic's committed records as "key=value ...".
func (w *world) list(topic string) string {
	w.Helper()
	var pairs []string
	for _, r := range w.read(topic) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", r.Key, r.Value))
	}
	return strings.Join(pairs, " ")
}

func (w *world) wantList(topic, want string) {
	w.Helper()
	if got := w.list(topic); got != want {
		w.Errorf("topic %s has %.500q, want %.500q", topic, got, want)
	}
}

func (w *world) wantError(err error, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			w.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// A transaction is one that a test writes by hand.
type transaction struct {
	w      *world
	client *kgo.Client
}

// begin writes records in a transaction, and leaves it open.
func (w *world) begin(records ...*kgo.Record) transaction {
	w.Helper()
	client := w.newClient(kgo.TransactionalID(rand.Text()), kgo.TransactionTimeout(5*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	w.await("the producer has an id", func() bool { _, _, err := client.ProducerID(w.ctx()); return err == nil })
	return transaction{w, client}.begin(records...)
}

// begin starts the same producer's next transaction.
func (t transaction) begin(records ...*kgo.Record) transaction {
	t.w.Helper()
	t.w.must(t.client.BeginTransaction())
	t.w.must(t.client.ProduceSync(t.w.ctx(), records...).FirstErr())
	return t
}

func (t transaction) commit() { t.w.must(t.client.EndTransaction(t.w.ctx(), kgo.TryCommit)) }
func (t transaction) abort()  { t.w.must(t.client.EndTransaction(t.w.ctx(), kgo.TryAbort)) }

func record(topic, key string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte{}}
}
