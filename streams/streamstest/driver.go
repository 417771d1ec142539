package streamstest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/offline"
	"github.com/semel-stream/semel/streams/internal/query"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

const (
	cacheBytes = 4 << 20
	// maxRounds stops an application that feeds its own input for ever.
	maxRounds = 100_000
)

// A Driver stands in for the brokers and the runtime. It is not safe for
// concurrent use.
type Driver struct {
	t                 testing.TB
	config            streams.Config
	now               time.Time
	defaultPartitions int32
	partitions        map[string]int32

	app    *streams.App
	plan   *graph.Plan
	layout graph.Layout
	env    *task.Env
	tasks  []*task.Task
	// stopped is why the application stopped, until a Restart.
	stopped error

	topics    map[string]*topic
	committed map[partitionID]task.Offset
}

type partitionID struct {
	topic     string
	partition int32
}

type topic struct {
	partitions [][]*kgo.Record
	unread     []*kgo.Record
}

func (d *Driver) partitionCount(topic string) int32 {
	if n, ok := d.partitions[topic]; ok {
		return n
	}
	return d.defaultPartitions
}

func (d *Driver) topic(name string) *topic {
	if d.topics[name] == nil {
		d.topics[name] = &topic{partitions: make([][]*kgo.Record, d.partitionCount(name))}
	}
	return d.topics[name]
}

func (d *Driver) reads(topic string) bool { return d.layout[topic] > 0 }

func (d *Driver) append(r *kgo.Record) {
	t := d.topic(r.Topic)
	r.Offset = int64(len(t.partitions[r.Partition]))
	t.partitions[r.Partition] = append(t.partitions[r.Partition], r)
	t.unread = append(t.unread, r)
}

// A feed reads one partition of a topic.
type feed struct {
	log  *[]*kgo.Record
	next int64
}

func (f *feed) CaughtUp() bool { return true }

func (f *feed) Take() ([]*kgo.Record, int64, error) {
	records := slices.Clone((*f.log)[f.next:])
	f.next = int64(len(*f.log))
	return records, f.next, nil
}

func (d *Driver) open(b *streams.Builder) (err error) {
	open := offline.Open.(offline.Opener[*streams.Builder, streams.Config, *streams.App])
	if d.app, d.plan, d.env, err = open(b, d.config, source{d}); err != nil {
		return err
	}
	d.env.Context, d.env.MaxIdle = context.Background(), -1
	d.env.Now = func() time.Time { return d.now }
	d.env.Partitions = func(topic string) (int32, error) { return d.partitionCount(topic), nil }
	inputs := make(map[string]int32)
	for _, topic := range d.plan.Inputs() {
		inputs[topic] = d.partitionCount(topic)
	}
	if d.layout, err = d.plan.Resolve(inputs); err != nil {
		return err
	}
	maps.Copy(d.partitions, d.layout)
	return d.start()
}

func (d *Driver) start() (err error) {
	if d.env.DB, err = state.Open(state.Options{MemoryBytes: cacheBytes, Log: d.env.Log}); err != nil {
		return err
	}
	d.stopped = nil
	if err := d.loadGlobals(); err != nil {
		return err
	}
	for _, id := range d.layout.TaskIDs(d.plan) {
		if err := d.startTask(id); err != nil {
			return err
		}
	}
	return d.settle()
}

func (d *Driver) startTask(id task.ID) error {
	part := d.plan.Part(id.Part)
	for _, spec := range part.Stores {
		end := int64(math.MaxInt64)
		if spec.Borrowed {
			end = d.committed[partitionID{spec.Changelog, id.Partition}].Offset
		}
		if err := d.restore(spec, id.Partition, end); err != nil {
			return err
		}
	}
	t := task.New(id, d.env, part.Stores)
	d.tasks = append(d.tasks, t)
	if err := t.Preload(cacheBytes); err != nil {
		return err
	}
	for _, name := range part.Sources {
		if id.Partition >= d.layout[name] {
			continue
		}
		at := d.committed[partitionID{name, id.Partition}]
		if err := t.AddInput(name, &feed{&d.topic(name).partitions[id.Partition], at.Offset}, at.Offset, at.Metadata); err != nil {
			return err
		}
	}
	return part.Wire(t)
}

// restore brings a shard up to end in its changelog.
func (d *Driver) restore(spec *state.Spec, partition int32, end int64) error {
	if partition >= d.partitionCount(spec.Changelog) {
		return nil
	}
	log, shard := d.topic(spec.Changelog).partitions[partition], d.env.DB.Shard(spec, partition)
	end = min(end, int64(len(log)))
	cp, _, err := shard.Checkpoint(partition)
	if err != nil || cp.Offset == end {
		return err
	}
	var records []kgo.Record
	for _, r := range log[cp.Offset:end] {
		records = append(records, *r)
	}
	cp.Offset = end
	return shard.Replay(records, partition, &cp)
}

func (d *Driver) loadGlobals() error {
	for _, spec := range d.plan.Globals {
		for partition := range d.layout[spec.Changelog] {
			if err := d.restore(spec, partition, math.MaxInt64); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle runs and commits the tasks until none has anything to do.
func (d *Driver) settle() error {
	if d.stopped != nil {
		return fmt.Errorf("the application has stopped: %w", d.stopped)
	}
	for range maxRounds {
		busy, err := d.round()
		if d.stopped = err; err != nil || !busy {
			return err
		}
	}
	d.stopped = errors.New("records go round in a loop without end")
	return d.stopped
}

func (d *Driver) round() (busy bool, err error) {
	if err := d.loadGlobals(); err != nil {
		return false, err
	}
	for _, t := range d.tasks {
		for more := true; more; {
			if more, err = t.Step(); err != nil {
				return false, err
			}
		}
		if err := t.FireWallTimers(); err != nil {
			return false, err
		}
		c, err := t.Seal()
		if err != nil {
			return false, err
		}
		if c != nil {
			busy = true
			if err := d.commit(c); err != nil {
				return false, err
			}
		}
	}
	return busy, nil
}

func (d *Driver) commit(c *task.Commit) error {
	for _, r := range c.Output {
		d.append(r)
	}
	for _, offset := range c.Offsets {
		d.committed[partitionID{offset.Topic, c.Task.Partition}] = offset
	}
	var batch state.Batch
	for _, s := range c.Stores {
		for _, r := range s.Log {
			d.append(r)
		}
		cp, _, err := s.Shard.Checkpoint(c.Task.Partition)
		if err != nil {
			return err
		}
		batch.Add(s.Shard, s.Changes, c.Task.Partition, &cp)
	}
	return batch.Commit()
}

// Close closes the tasks and frees the stores. A test need not call it.
func (d *Driver) Close() {
	for _, t := range d.tasks {
		t.Close()
	}
	d.tasks, d.stopped = nil, errors.New("the driver is closed")
	if d.env != nil && d.env.DB != nil {
		db := d.env.DB
		d.env.DB = nil
		d.must(db.Close())
	}
}

// A source serves queries from the driver's stores.
type source struct{ d *Driver }

func (s source) Partitions(store string) (shards, spread int32, err error) {
	_, part, err := s.d.plan.Store(store)
	if part == nil {
		return 1, 1, err
	}
	return s.d.layout.Tasks(part), s.d.layout.Spread(part, store), nil
}

func (s source) Borrow(store string, partition int32) (*state.Shard, func() error, error) {
	spec, _, err := s.d.plan.Store(store)
	if err != nil {
		return nil, nil, err
	}
	if s.d.env.DB == nil {
		return nil, nil, query.ErrNotReady
	}
	return s.d.env.DB.Shard(spec, partition), func() error { return nil }, nil
}
