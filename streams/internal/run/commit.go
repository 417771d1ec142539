package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/member"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

var errLost = errors.New("the instance has lost its tasks")

// write commits a batch on the brokers, and then to the local stores.
func (in *Instance) write(ctx context.Context, p *producer, b *batch) error {
	began := time.Now()
	if lease, _ := in.member.Lease(); lease.Term != b.term {
		return errLost
	}
	var err error
	if in.config.ExactlyOnce {
		err = in.writeTransaction(ctx, p, b)
	} else if err = p.send(ctx, b.commits); err == nil && b.final {
		err = in.underLease(ctx, b, func(lease member.Lease) error { return in.commitOffsets(ctx, lease, b) })
	}
	if err != nil || !b.final {
		return err
	}
	if err := in.apply(b, began); err != nil {
		return err
	}
	in.counts.commits.Add(1)
	in.counts.commitNanos.Add(int64(time.Since(began)))
	return nil
}

func (in *Instance) writeTransaction(ctx context.Context, p *producer, b *batch) error {
	if err := p.BeginTransaction(); err != nil {
		return err
	}
	// Had the client changed epoch since, the offsets would be refused.
	id, epoch, err := p.ProducerID(ctx)
	if err != nil {
		return err
	}
	// The client sends no EndTxn unless it has produced. Committing offsets
	// outside a transaction instead is unsafe: delayed, it rewinds later ones.
	var filler []*kgo.Record
	if !slices.ContainsFunc(b.commits, hasRecords) {
		filler = append(filler, &kgo.Record{Topic: in.commitsTopic(), Key: []byte(in.id)})
	}
	if err := p.send(ctx, b.commits, filler...); err != nil {
		return err
	}
	if p.explicitAdds {
		err := persist(ctx, in.config.TransactionTimeout, func() error {
			req := kmsg.NewPtrAddOffsetsToTxnRequest()
			req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = p.transactionalID, id, epoch, in.plan.ApplicationID
			resp, err := req.RequestWith(ctx, p)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(resp.ErrorCode)
		})
		if err != nil {
			return fmt.Errorf("adding the group to the transaction: %w", err)
		}
	}
	err = in.underLease(ctx, b, func(lease member.Lease) error {
		req := kmsg.NewPtrTxnOffsetCommitRequest()
		req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.transactionalID, id, epoch
		return in.sendOffsets(ctx, p, req, lease, b)
	})
	if err != nil {
		return err
	}
	if err := p.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("ending the transaction: %w", err)
	}
	return nil
}

func hasRecords(c *task.Commit) bool {
	return len(c.Output) > 0 || slices.ContainsFunc(c.Stores, func(s task.StoreCommit) bool { return len(s.Log) > 0 })
}

// persist calls f again while the broker answers that it is busy, for up to
// limit. A request that got no answer is not repeated.
func persist(ctx context.Context, limit time.Duration, f func() error) error {
	for began, tries := time.Now(), 0; ; tries++ {
		err := f()
		busy := kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
		if !busy || time.Since(began) > limit {
			return err
		}
		if err := cluster.Sleep(ctx, cluster.Backoff(tries)/4); err != nil {
			return err
		}
	}
}

// underLease commits the batch's offsets with the generation in which the
// instance last learned that it holds their tasks. If a rebalance has overtaken
// that, it waits for the outcome, and tries again only if the tasks were never
// anyone else's.
func (in *Instance) underLease(ctx context.Context, b *batch, commit func(member.Lease) error) error {
	for {
		lease, renewed := in.member.Lease()
		if lease.Term != b.term {
			return errLost
		}
		err := persist(ctx, in.config.SessionTimeout, func() error { return commit(lease) })
		if !errors.Is(err, kerr.IllegalGeneration) && !errors.Is(err, kerr.RebalanceInProgress) && !errors.Is(err, kerr.UnknownMemberID) {
			if err != nil {
				err = fmt.Errorf("committing offsets: %w", err)
			}
			return err
		}
		select {
		case <-renewed:
		case <-time.After(in.config.SessionTimeout):
			return fmt.Errorf("committing offsets: %w", err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A partitionOffset is an offset to commit, within its topic.
type partitionOffset struct {
	partition int32
	task.Offset
}

func (b *batch) offsets() map[string][]partitionOffset {
	byTopic := make(map[string][]partitionOffset)
	for _, c := range b.commits {
		for _, o := range c.Offsets {
			byTopic[o.Topic] = append(byTopic[o.Topic], partitionOffset{c.Task.Partition, o})
		}
	}
	return byTopic
}

func (in *Instance) sendOffsets(ctx context.Context, p *producer, req *kmsg.TxnOffsetCommitRequest, lease member.Lease, b *batch) error {
	req.Group, req.MemberID, req.Generation, req.InstanceID = in.plan.ApplicationID, lease.MemberID, lease.Generation, in.member.InstanceID
	for topic, offsets := range b.offsets() {
		t := kmsg.TxnOffsetCommitRequestTopic{Topic: topic}
		for _, o := range offsets {
			t.Partitions = append(t.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
				Partition: o.partition, Offset: o.Offset.Offset, LeaderEpoch: -1, Metadata: &o.Metadata,
			})
		}
		req.Topics = append(req.Topics, t)
	}
	resp, err := req.RequestWith(ctx, p)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}

// commitOffsets is the at-least-once commit, made once the output is written.
func (in *Instance) commitOffsets(ctx context.Context, lease member.Lease, b *batch) error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation, req.InstanceID = in.plan.ApplicationID, lease.MemberID, lease.Generation, in.member.InstanceID
	for topic, offsets := range b.offsets() {
		t := kmsg.OffsetCommitRequestTopic{Topic: topic, TopicID: in.catalog.Load().topics[topic].ID}
		for _, o := range offsets {
			t.Partitions = append(t.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: o.partition, Offset: o.Offset.Offset, LeaderEpoch: -1, Metadata: &o.Metadata,
			})
		}
		req.Topics = append(req.Topics, t)
	}
	resp, err := req.RequestWith(ctx, in.client)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}

// apply writes a committed batch to the shards, with their new checkpoints.
func (in *Instance) apply(b *batch, began time.Time) error {
	var local state.Batch
	for _, c := range b.commits {
		for _, s := range c.Stores {
			cp, ok, err := s.Shard.Checkpoint(c.Task.Partition)
			if err != nil {
				return err
			}
			if !ok {
				continue // a borrowed topic that has no such partition
			}
			cp.CaughtUp = began.UnixMilli()
			if n := len(s.Log); n > 0 {
				cp.Offset = max(cp.Offset, s.Log[n-1].Offset+1)
			}
			for _, o := range c.Offsets {
				if s.Shard.Spec.Borrowed && o.Topic == s.Shard.Spec.Changelog {
					cp.Offset = o.Offset
				}
			}
			local.Add(s.Shard, s.Changes, c.Task.Partition, &cp)
		}
	}
	return local.Commit()
}

// noteCommitted lets go of what a committed batch has passed.
func (in *Instance) noteCommitted(b *batch) {
	repartitions := in.plan.Repartitions()
	for _, c := range b.commits {
		for _, o := range c.Offsets {
			if slices.Contains(repartitions, o.Topic) {
				in.purgeable[cluster.Partition{Topic: o.Topic, Number: c.Task.Partition}] = o.Offset
			}
			maps.DeleteFunc(in.rejected[c.Task], func(at task.Origin, _ error) bool { return at.Topic == o.Topic && at.Offset < o.Offset })
		}
	}
}
