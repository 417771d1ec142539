package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An Edge is an end of a partition's log.
type Edge int

const (
	// Start is the first offset that has not been deleted.
	Start Edge = iota
	// HighWatermark lies past open transactions, which may yet commit.
	HighWatermark
	// LastStable is where the first open transaction begins.
	LastStable
)

func byTopic(partitions []Partition) map[string][]int32 {
	numbers := make(map[string][]int32)
	for _, p := range partitions {
		if !slices.Contains(numbers[p.Topic], p.Number) {
			numbers[p.Topic] = append(numbers[p.Topic], p.Number)
		}
	}
	return numbers
}

// Offsets returns one edge of each partition.
func (c *Client) Offsets(ctx context.Context, edge Edge, partitions ...Partition) (map[Partition]int64, error) {
	offsets := make(map[Partition]int64)
	if len(partitions) == 0 {
		return offsets, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	if edge == LastStable {
		req.IsolationLevel = 1
	}
	for topic, numbers := range byTopic(partitions) {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, number := range numbers {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = number, -1
			if edge == Start {
				p.Timestamp = -2
			}
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("%s: %w", Partition{t.Topic, p.Partition}, err)
			}
			offsets[Partition{t.Topic, p.Partition}] = p.Offset
		}
	}
	return offsets, complete(offsets, partitions)
}

func complete[T any](answers map[Partition]T, asked []Partition) error {
	for _, p := range asked {
		if _, ok := answers[p]; !ok {
			return fmt.Errorf("the broker did not answer for %s", p)
		}
	}
	return nil
}

// Bounds are a partition's Start and HighWatermark.
type Bounds struct{ Start, End int64 }

// Bounds returns the bounds of each partition.
func (c *Client) Bounds(ctx context.Context, partitions ...Partition) (map[Partition]Bounds, error) {
	starts, err := c.Offsets(ctx, Start, partitions...)
	if err != nil {
		return nil, err
	}
	ends, err := c.Offsets(ctx, HighWatermark, partitions...)
	bounds := make(map[Partition]Bounds)
	for p, end := range ends {
		bounds[p] = Bounds{starts[p], end}
	}
	return bounds, err
}

// Committed is a group's offset in a partition, or -1, with its metadata.
type Committed struct {
	Offset   int64
	Metadata string
}

// Committed returns a group's offsets. If stable is set, it fails while an
// undecided transaction holds any of them.
func (c *Client) Committed(ctx context.Context, group string, stable bool, partitions ...Partition) (map[Partition]Committed, error) {
	offsets := make(map[Partition]Committed)
	if len(partitions) == 0 {
		return offsets, nil
	}
	g := kmsg.NewOffsetFetchRequestGroup()
	g.Group = group
	for topic, numbers := range byTopic(partitions) {
		g.Topics = append(g.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic, Partitions: numbers})
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups, req.RequireStable = []kmsg.OffsetFetchRequestGroup{g}, stable
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, g := range resp.Groups {
		if err := kerr.ErrorForCode(g.ErrorCode); err != nil {
			return nil, fmt.Errorf("group %s: %w", group, err)
		}
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, fmt.Errorf("%s: %w", Partition{t.Topic, p.Partition}, err)
				}
				committed := Committed{Offset: p.Offset}
				if p.Metadata != nil {
					committed.Metadata = *p.Metadata
				}
				offsets[Partition{t.Topic, p.Partition}] = committed
			}
		}
	}
	return offsets, complete(offsets, partitions)
}
