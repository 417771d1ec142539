package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchBytes = 1 << 20
	// A change of leader is waited out for attempts * retryPause.
	attempts   = 40
	retryPause = 250 * time.Millisecond

	earliestTimestamp = -2
	latestTimestamp   = -1
)

var errNoAnswer = errors.New("the broker's answer leaves the partition out")

// partition sends the requests about one partition.
type partition struct {
	client  *kgo.Client
	topic   string
	index   int32
	topicID [16]byte
	leader  int32
}

func locate(ctx context.Context, client *kgo.Client, topic string, index int32) (*partition, error) {
	p := &partition{client: client, topic: topic, index: index}
	return p, p.findLeader(ctx)
}

func (p *partition) findLeader(ctx context.Context) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &p.topic}}
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 {
		return errNoAnswer
	}
	topic := resp.Topics[0]
	if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return err
	}
	for _, part := range topic.Partitions {
		if part.Partition == p.index {
			p.topicID, p.leader = topic.TopicID, part.Leader
			return nil
		}
	}
	return fmt.Errorf("the topic has partitions 0 to %d: %w", len(topic.Partitions)-1, kerr.UnknownTopicOrPartition)
}

// retry calls f until it gives anything but an error that a new leader cures.
func (p *partition) retry(ctx context.Context, f func() error) error {
	for attempt := 1; ; attempt++ {
		var err error = kerr.LeaderNotAvailable
		if p.leader >= 0 {
			err = f()
		}
		if attempt == attempts || !kerr.IsRetriable(err) && !kgo.IsRetryableBrokerErr(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryPause):
		}
		if err := p.findLeader(ctx); err != nil {
			return err
		}
	}
}

func (p *partition) bounds(ctx context.Context) (b Bounds, err error) {
	// Offsets only grow, so asking in this order keeps them in order.
	if b.Start, err = p.listOffset(ctx, earliestTimestamp, false); err != nil {
		return b, err
	}
	if b.Stable, err = p.listOffset(ctx, latestTimestamp, true); err != nil {
		return b, err
	}
	b.End, err = p.listOffset(ctx, latestTimestamp, false)
	return b, err
}

func (p *partition) listOffset(ctx context.Context, timestamp int64, stable bool) (offset int64, err error) {
	part := kmsg.NewListOffsetsRequestTopicPartition()
	part.Partition, part.Timestamp = p.index, timestamp
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolationLevel(stable)
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{part}}}
	err = p.retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, p.client.Broker(int(p.leader)))
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return errNoAnswer
		}
		offset = resp.Topics[0].Partitions[0].Offset
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	})
	return offset, err
}

func (p *partition) read(ctx context.Context, offset int64, stable bool) (c chunk, err error) {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = p.index, offset, fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MaxBytes = isolationLevel(stable), fetchBytes
	req.SessionEpoch = -1 // no fetch session
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: p.topicID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	err = p.retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, p.client.Broker(int(p.leader)))
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
			return err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return errNoAnswer
		}
		answer := &resp.Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return err
		}
		if c, err = decode(answer, offset, stable); err == nil && c.next <= offset {
			return kerr.OffsetNotAvailable // a new leader's high watermark can lag
		}
		return err
	})
	if err != nil {
		return chunk{}, fmt.Errorf("reading offset %d: %w", offset, err)
	}
	return c, nil
}

func (p *partition) openSince(ctx context.Context) (map[int64]int64, error) {
	req := kmsg.NewPtrDescribeProducersRequest()
	req.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: p.topic, Partitions: []int32{p.index}}}
	open := map[int64]int64{}
	err := p.retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, p.client.Broker(int(p.leader)))
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return errNoAnswer
		}
		answer := resp.Topics[0].Partitions[0]
		for _, producer := range answer.ActiveProducers {
			if producer.CurrentTxnStartOffset >= 0 {
				open[producer.ProducerID] = producer.CurrentTxnStartOffset
			}
		}
		return kerr.ErrorForCode(answer.ErrorCode)
	})
	if err != nil {
		return nil, fmt.Errorf("describing its producers: %w", err)
	}
	return open, nil
}

func isolationLevel(stable bool) int8 {
	if stable {
		return 1
	}
	return 0
}
