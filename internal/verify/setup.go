package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const retryPause = 50 * time.Millisecond

// connect returns a client that gives up on a broker quickly, retries at once,
// and stops when ctx ends.
func (r *run) connect(ctx context.Context, name string, extra ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(r.options(ctx, name, extra...)...)
}

func (r *run) options(ctx context.Context, name string, extra ...kgo.Opt) []kgo.Opt {
	return slices.Concat(r.Cluster, []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.ClientID(name),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(2 * time.Second),
		kgo.RequestTimeoutOverhead(2 * time.Second),
		kgo.ProduceRequestTimeout(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
		kgo.RequestRetries(200),
		kgo.AlwaysRetryEOF(),
		kgo.MetadataMinAge(2 * retryPause),
		kgo.MetadataMaxAge(2 * time.Second),
		kgo.FetchMaxWait(200 * time.Millisecond),
	}, extra)
}

// persist repeats f until it succeeds, the broker refuses for good, or ctx ends.
func persist(ctx context.Context, what string, f func() error) error {
	for {
		err := f()
		if err == nil {
			return nil
		}
		code, refused := errors.AsType[*kerr.Error](err)
		refused = refused && !code.Retriable && code != kerr.ConcurrentTransactions
		if refused || !sleep(ctx, retryPause) {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
}

func (r *run) setUp(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	var brokers kadm.BrokerDetails
	err := persist(ctx, "listing the brokers", func() (err error) {
		if brokers, err = admin.ListBrokers(ctx); err == nil && len(brokers) < max(r.Nodes, 1) {
			err = fmt.Errorf("only %d are up", len(brokers))
		}
		return err
	})
	if err != nil {
		return err
	}
	// A cluster's defaults could delete records, or lose them with one broker.
	replicas := min(len(brokers), 3)
	settings := map[string]*string{
		"cleanup.policy": new("delete"), "retention.ms": new("-1"), "retention.bytes": new("-1"),
		"min.insync.replicas": new(fmt.Sprint(replicas/2 + 1)),
	}
	for _, topic := range []string{r.topic(input), r.topic(output)} {
		err := persist(ctx, "creating topic "+topic, func() error {
			created, err := admin.CreateTopic(ctx, partitionsPerTopic, int16(replicas), settings, topic)
			if errors.Is(err, kerr.TopicAlreadyExists) {
				return nil // by an attempt whose answer was lost
			} else if err != nil && created.ErrMessage != "" {
				return fmt.Errorf("%w (%s)", err, created.ErrMessage)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	// Using the coordinators once shows a missing permission now, and has Kafka
	// create their topics before the clock starts.
	var offsets kadm.Offsets
	for index := range int32(partitionsPerTopic) {
		offsets.AddOffset(r.topic(input), index, 0, -1)
	}
	if err := persist(ctx, "committing offsets", func() error { return admin.CommitAllOffsets(ctx, r.name, offsets) }); err != nil {
		return err
	}
	return r.fence(ctx, "writer-0")
}

// fence ends whatever transaction a client has left open.
func (r *run) fence(ctx context.Context, client string) error {
	if r.Guarantee != Transactional {
		return nil
	}
	return persist(ctx, "initialising the producer of "+client, func() error {
		successor, err := r.connect(ctx, "admin", r.transactionOptions(client)...)
		if err != nil {
			return err
		}
		defer successor.Close()
		_, _, err = successor.ProducerID(ctx)
		return err
	})
}

// readFinalState completes the history, on fresh connections without faults.
func (r *run) readFinalState(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	for i := range writers {
		if err := r.fence(ctx, fmt.Sprint("writer-", i)); err != nil {
			return err
		}
	}
	for i := range copiers {
		if err := r.fence(ctx, fmt.Sprint("copier-", i)); err != nil {
			return err
		}
	}
	client, err := r.connect(ctx, "admin", kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	// Offsets first: outside transactions, a late commit follows its output.
	err = persist(ctx, "fetching the group's offsets", func() error {
		offsets, err := admin.FetchOffsets(kadm.RequireStable(ctx), r.name)
		r.history.offsets = map[int32]int64{}
		offsets.Each(func(o kadm.OffsetResponse) { r.history.offsets[o.Partition] = o.At })
		return errors.Join(err, offsets.Error())
	})
	if err != nil {
		return err
	}
	var ends map[partition]int64
	if err := persist(ctx, "waiting for transactions to end", func() (err error) { ends, err = r.stableEnds(ctx, admin); return err }); err != nil {
		return err
	}

	client.AddConsumeTopics(r.topic(input), r.topic(output))
	r.history.final = reading{client: "the last reader", steady: true}
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return fmt.Errorf("reading up to the offsets %v: %w", ends, ctx.Err())
		}
		r.note(&r.history.final, fetches)
		for record := range fetches.RecordsAll() {
			if p := r.placeOf(record); p.offset+1 >= ends[p.partition] {
				delete(ends, p.partition)
			}
		}
	}
	return nil
}

// stableEnds returns the ends of the partitions that hold anything, or an
// error while one has an open transaction.
func (r *run) stableEnds(ctx context.Context, admin *kadm.Client) (map[partition]int64, error) {
	ends := map[partition]int64{}
	for _, role := range []topicRole{input, output} {
		topic := r.topic(role)
		stable, stableErr := admin.ListCommittedOffsets(ctx, topic)
		all, err := admin.ListEndOffsets(ctx, topic)
		if err := errors.Join(stableErr, stable.Error(), err, all.Error()); err != nil {
			return nil, err
		}
		for index := range int32(partitionsPerTopic) {
			p := partition{role, index}
			end, listed := all.Lookup(topic, index)
			switch at := stable[topic][index].Offset; {
			case !listed:
				return nil, fmt.Errorf("%v has no end offset", p)
			case at != end.Offset:
				return nil, fmt.Errorf("a transaction hangs at %v", place{p, at})
			case at > 0:
				ends[p] = at
			}
		}
	}
	return ends, nil
}

// cleanUp does its best, also after an interrupt.
func (r *run) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	client, err := r.connect(ctx, "admin")
	if err != nil {
		return
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	_, _ = admin.DeleteTopics(ctx, r.topic(input), r.topic(output))
	leave := kadm.LeaveGroup(r.name)
	for i := range staticCopiers {
		leave.InstanceIDs(fmt.Sprint("copier-", i))
	}
	_, _ = admin.LeaveGroup(ctx, leave)
	_, _ = admin.DeleteGroup(ctx, r.name)
}
