// Package streamstest runs an application's steps with no broker, on a clock
// that the test moves. It uses the same tasks and stores as a real run.
//
// Each call that sends a record or moves the clock returns once all that
// follows from it has been processed and committed.
package streamstest

import (
	"cmp"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/internal/task"
)

// An Option sets up a [Driver].
type Option func(*Driver)

// WithConfig plans and runs the application with config. Its ApplicationID
// defaults to "test". Settings about brokers, instances and waiting for input
// have no effect.
func WithConfig(config streams.Config) Option { return func(d *Driver) { d.config = config } }

// WithPartitions gives n partitions to the named topics or, if none is named,
// to all others. The default is one.
func WithPartitions(n int32, topics ...string) Option {
	return func(d *Driver) {
		if n < 1 {
			d.must(fmt.Errorf("a topic cannot have %d partitions", n))
		}
		if len(topics) == 0 {
			d.defaultPartitions = n
		}
		for _, topic := range topics {
			d.partitions[topic] = n
		}
	}
}

// WithClock starts the wall clock at now, instead of at the start of 2030 UTC.
func WithClock(now time.Time) Option { return func(d *Driver) { d.now = now } }

// New starts the application that b describes, and closes it when the test
// ends. The driver's calls fail the test on an error. In an Example, pass a nil
// t: they then panic, and the caller must call Close.
func New(t testing.TB, b *streams.Builder, options ...Option) *Driver {
	d := &Driver{
		t:                 t,
		now:               time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		defaultPartitions: 1,
		partitions:        make(map[string]int32),
		topics:            make(map[string]*topic),
		committed:         make(map[partitionID]task.Offset),
	}
	if t != nil {
		t.Helper()
		t.Cleanup(d.Close)
	}
	for _, option := range options {
		option(d)
	}
	d.config.ApplicationID = cmp.Or(d.config.ApplicationID, "test")
	d.config.Logger = cmp.Or(d.config.Logger, slog.New(slog.DiscardHandler))
	d.must(d.open(b))
	return d
}

func (d *Driver) must(err error) {
	switch {
	case err == nil:
	case d.t == nil:
		panic(err)
	default:
		d.t.Helper()
		d.t.Fatal(err)
	}
}

// App returns the application, for queries. It cannot be run.
func (d *Driver) App() *streams.App { return d.app }

// Now returns the time on the driver's wall clock.
func (d *Driver) Now() time.Time { return d.now }

// Advance moves the wall clock forward and fires the timers that are then due.
func (d *Driver) Advance(by time.Duration) {
	if d.t != nil {
		d.t.Helper()
	}
	d.now = d.now.Add(by)
	d.must(d.settle())
}

// Restart does what losing the machine would: it drops all tasks and local
// state, and starts again from the changelogs and committed offsets.
func (d *Driver) Restart() {
	if d.t != nil {
		d.t.Helper()
	}
	d.Close()
	d.must(d.start())
}

// Send sends one record, timed by the driver's clock.
func Send[K, V any](d *Driver, topic streams.Topic[K, V], key K, value V) {
	if d.t != nil {
		d.t.Helper()
	}
	d.must(TrySend(d, topic, streams.Record[K, V]{Key: key, Value: value}))
}

// SendAt sends one record with the given time. It does not move the clock.
func SendAt[K, V any](d *Driver, topic streams.Topic[K, V], key K, value V, at time.Time) {
	if d.t != nil {
		d.t.Helper()
	}
	d.must(TrySend(d, topic, streams.Record[K, V]{Key: key, Value: value, Time: at}))
}

// TrySend sends records that are committed together, and returns the error
// that would stop the application, such as a [*streams.RecordError]. A record
// with no Time is timed by the driver's clock.
//
// To send bytes that do not decode, or a null, declare the topic again with
// other serdes.
func TrySend[K, V any](d *Driver, topic streams.Topic[K, V], records ...streams.Record[K, V]) (err error) {
	if !d.reads(topic.Name()) {
		return fmt.Errorf("the application does not read topic %q", topic.Name())
	}
	keys, values := topic.Serdes()
	for _, r := range records {
		raw := &kgo.Record{Topic: topic.Name(), Timestamp: r.Time, Headers: task.CloneHeaders(r.Headers)}
		if r.Time.IsZero() {
			raw.Timestamp = d.now
		}
		raw.Timestamp = time.UnixMilli(raw.Timestamp.UnixMilli())
		if raw.Key, err = keys.Encode(r.Key); err != nil {
			return fmt.Errorf("encoding the key: %w", err)
		}
		if raw.Value, err = values.Encode(r.Value); err != nil {
			return fmt.Errorf("encoding the value: %w", err)
		}
		partitions := d.partitionCount(raw.Topic)
		if raw.Partition = task.Place(keys.Partitioner(), raw.Key, partitions); raw.Partition < 0 || raw.Partition >= partitions {
			return fmt.Errorf("the key's partitioner chose partition %d of %d", raw.Partition, partitions)
		}
		d.append(raw)
	}
	return d.settle()
}

// Read returns the records written to a topic since the last Read of it, in
// the order they were written. Internal topics can be read too. To read nulls,
// declare the topic again with [serde.Nullable].
func Read[K, V any](d *Driver, topic streams.Topic[K, V]) []streams.Record[K, V] {
	if d.t != nil {
		d.t.Helper()
	}
	keys, values := topic.Serdes()
	log := d.topic(topic.Name())
	var records []streams.Record[K, V]
	for _, raw := range log.unread {
		key, errKey := keys.Decode(raw.Key)
		value, errValue := values.Decode(raw.Value)
		if err := cmp.Or(errKey, errValue); err != nil {
			d.must(fmt.Errorf("topic %s, partition %d, offset %d does not decode: %w", raw.Topic, raw.Partition, raw.Offset, err))
		}
		records = append(records, streams.Record[K, V]{Key: key, Value: value, Time: raw.Timestamp.UTC(), Headers: task.CloneHeaders(raw.Headers)})
	}
	log.unread = nil
	return records
}
