package cli

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// positions holds, for each partition that a consumer owns, the offset after
// the last one it has dealt with.
type positions struct {
	mu       sync.Mutex // the group's callbacks run on other goroutines
	assigned bool
	next     map[int32]int64
}

func (p *positions) assign(offsets map[int32]kgo.Offset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.assigned = true; p.next == nil {
		p.next = map[int32]int64{}
	}
	for partition, offset := range offsets {
		p.next[partition] = offset.EpochOffset().Offset
	}
}

func (p *positions) dropAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.assigned, p.next = false, nil
}

func (p *positions) advance(next map[int32]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for partition, offset := range next {
		if old, owned := p.next[partition]; owned {
			p.next[partition] = max(old, offset)
		}
	}
}

func (p *positions) snapshot() map[int32]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.next)
}

func (p *positions) reached(end func(partition int32) int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for partition, offset := range p.next {
		if offset < end(partition) {
			return false
		}
	}
	return p.assigned
}

// groupOptions uses the eager range assignor, the one that Java's consumers
// and librdkafka's have by default. Each rebalance then replaces all positions.
func (c *consumer) groupOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(c.group),
		kgo.ConsumeTopics(c.topic),
		kgo.Balancers(kgo.RangeBalancer()),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			if len(assigned[c.topic]) == 0 {
				c.positions.assign(nil) // no offsets will be fetched
			}
		}),
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			for partition, offset := range offsets[c.topic] {
				if offset.EpochOffset().Offset < 0 {
					offsets[c.topic][partition] = kgo.NewOffset().At(c.start(partition))
				}
			}
			c.positions.assign(offsets[c.topic])
			return offsets, nil
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, _ map[string][]int32) {
			_ = c.commit(ctx, client) // on failure the next owner repeats some records
			c.positions.dropAll()
		}),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { c.positions.dropAll() }),
	}
}

func (c *consumer) commit(ctx context.Context, client *kgo.Client) (err error) {
	offsets := map[int32]kgo.EpochOffset{}
	for partition, offset := range c.positions.snapshot() {
		offsets[partition] = kgo.EpochOffset{Epoch: -1, Offset: offset}
	}
	if len(offsets) == 0 {
		return nil
	}
	client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{c.topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, requestErr error) {
			if err = requestErr; err != nil {
				return
			}
			for _, topic := range resp.Topics {
				for _, partition := range topic.Partitions {
					err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
				}
			}
		})
	return err
}
