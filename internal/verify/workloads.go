package verify

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	abortChance = 0.1
	// Static members take their partitions back after a crash; the others cause
	// a rebalance.
	staticCopiers = 2
	copyBatch     = 200
)

// write writes a few records to random partitions, again and again.
func (c *client) write(ctx context.Context) error {
	ctx, progress, stop := watch(ctx)
	defer stop()
	producer, err := c.connect(ctx, c.name, c.producerOptions()...)
	if err != nil {
		return err
	}
	defer producer.Close()
	// A long run goes slower, so that its history still fits in memory.
	longestPause := max(20*time.Millisecond, c.Duration/30_000)
	for sleep(ctx, between(c.rng, 0, longestPause)) {
		progress()
		writes := make([]write, 1+c.rng.IntN(5))
		for i := range writes {
			writes[i].place = place{partition{input, c.rng.Int32N(partitionsPerTopic)}, noOffset}
		}
		if c.Guarantee == Transactional {
			err = c.writeTransaction(ctx, producer, writes)
		} else if err = c.sendEach(ctx, producer, writes); err == nil {
			err = c.maybeCrash(0.005)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *client) writeTransaction(ctx context.Context, producer *kgo.Client, writes []write) error {
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	t := c.begin(c.name, writes...)
	defer c.end(t)
	if err := errors.Join(c.send(ctx, producer, t), c.maybeCrash(0.005)); err != nil {
		return err
	}
	// Lingering gives a reader the time to see too much.
	if c.chance(0.1) {
		sleep(ctx, between(c.rng, 0, 30*time.Millisecond))
	}
	if c.chance(abortChance) {
		return producer.EndTransaction(ctx, kgo.TryAbort)
	}
	// Even a refusal leaves the outcome unknown: it may answer a retry.
	c.committing(t)
	if err := producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	t.outcome = ok
	return nil
}

// copy carries the input to the output as a member of the group.
func (c *client) copy(ctx context.Context) error {
	// The client outlives ctx for a moment, to leave the group.
	lifetime, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	ctx, progress, stop := watch(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, kill) })

	opts := append(c.producerOptions(),
		c.isolation(),
		kgo.ConsumerGroup(c.run.name),
		kgo.ConsumeTopics(c.topic(input)),
		kgo.Balancers(kgo.RangeBalancer()),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(c.sessionTimeout),
		kgo.RebalanceTimeout(c.sessionTimeout),
		kgo.HeartbeatInterval(200*time.Millisecond))
	if c.number < staticCopiers {
		opts = append(opts, kgo.InstanceID(c.name))
	}
	member, handle, err := c.join(c.options(lifetime, c.name, opts...))
	if err != nil {
		return err
	}
	defer func() { stop(); member.Close() }()
	if c.Guarantee == Transactional {
		// Until then the last session's transaction holds the offsets back.
		if _, _, err := member.ProducerID(ctx); err != nil {
			return err
		}
	}
	reading := c.newReading(c.name, false)
	for sleep(ctx, between(c.rng, 0, 20*time.Millisecond)) {
		progress()
		fetches := member.PollRecords(ctx, copyBatch)
		c.note(reading, fetches)
		if err := fetches.Err(); err != nil {
			return err
		}
		var writes []write
		for r := range fetches.RecordsAll() {
			writes = append(writes, write{place{partition{output, r.Partition}, noOffset}, r.Offset})
		}
		if len(writes) == 0 {
			continue
		}
		if err := handle(ctx, writes, fetches.Records()); err != nil {
			return err
		}
	}
	return nil
}

// copyFunc writes the copies of some records and commits their offsets.
type copyFunc func(ctx context.Context, writes []write, records []*kgo.Record) error

func (c *client) join(opts []kgo.Opt) (*kgo.Client, copyFunc, error) {
	if c.Guarantee == Transactional {
		session, err := kgo.NewGroupTransactSession(opts...)
		if err != nil {
			return nil, nil, err
		}
		return session.Client(), func(ctx context.Context, writes []write, _ []*kgo.Record) error {
			return c.copyTransaction(ctx, session, writes)
		}, nil
	}
	member, err := kgo.NewClient(opts...)
	return member, func(ctx context.Context, writes []write, records []*kgo.Record) error {
		first := func() error { return c.sendEach(ctx, member, writes) }
		second := func() error { return member.CommitRecords(ctx, records...) }
		if c.Guarantee == AtMostOnce {
			first, second = second, first
		}
		if err := errors.Join(first(), c.maybeCrash(0.01)); err != nil {
			return err
		}
		return second()
	}, err
}

func (c *client) copyTransaction(ctx context.Context, session *kgo.GroupTransactSession, writes []write) error {
	if err := session.Begin(); err != nil {
		return err
	}
	t := c.begin(c.name, writes...)
	defer c.end(t)
	if err := errors.Join(c.send(ctx, session.Client(), t), c.maybeCrash(0.01)); err != nil {
		return err
	}
	how := kgo.TryAbort
	if !c.chance(abortChance / 2) {
		how = kgo.TryCommit
		c.committing(t)
	}
	committed, err := session.End(ctx, how)
	if committed {
		t.outcome = ok
	}
	return err
}

// read follows both topics from their beginning.
func (c *client) read(ctx context.Context) error {
	consumer, err := c.connect(ctx, c.name, append(c.network.options(), c.isolation(), kgo.ConsumeTopics(c.topic(input), c.topic(output)))...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	reading := c.newReading(c.name, true)
	for ctx.Err() == nil {
		// The client goes on after an error. If it rewinds or skips, the checker sees it.
		fetches := consumer.PollFetches(ctx)
		c.note(reading, fetches)
		c.reads.Add(int64(fetches.NumRecords()))
	}
	return nil
}
