package txns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Place names a partition.
type Place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p Place) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Partition) }

// Compare orders places by topic, then partition.
func (p Place) Compare(q Place) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Partition, q.Partition))
}

// Partition holds a partition's offsets. Invariant: Start <= Stable <= End.
type Partition struct {
	Place
	Start  int64 `json:"start"`
	Stable int64 `json:"stable"` // the last stable offset
	End    int64 `json:"end"`    // the high watermark
}

// Survey is the state of a cluster's partitions.
type Survey struct {
	Metadata   kadm.Metadata
	Partitions []Partition // in order
	// Silent lists the partitions whose leader gave no offsets.
	Silent []Place
}

// NewSurvey reads the offsets of the named topics, or of all, internal ones included.
func NewSurvey(ctx context.Context, client *kgo.Client, topics ...string) (Survey, error) {
	admin := kadm.NewClient(client)
	metadata, err := admin.Metadata(ctx, topics...)
	if err != nil {
		return Survey{}, fmt.Errorf("listing topics: %w", err)
	}
	for _, name := range topics {
		if err := metadata.Topics[name].Err; err != nil {
			return Survey{}, fmt.Errorf("topic %s: %w", name, err)
		}
	}
	s := Survey{Metadata: metadata}
	names := metadata.Topics.Names()
	if len(names) == 0 {
		return s, nil
	}
	// Offsets only grow, so asking in this order keeps them in order.
	var lists [3]kadm.ListedOffsets
	for i, list := range []func(context.Context, ...string) (kadm.ListedOffsets, error){
		admin.ListStartOffsets, admin.ListCommittedOffsets, admin.ListEndOffsets,
	} {
		lists[i], err = list(ctx, names...)
		if _, partial := errors.AsType[*kadm.ShardErrors](err); err != nil && (!partial || ctx.Err() != nil) {
			return Survey{}, fmt.Errorf("listing offsets: %w", err)
		}
	}
	metadata.Topics.EachPartition(func(detail kadm.PartitionDetail) {
		place := Place{detail.Topic, detail.Partition}
		var offsets [3]int64
		for i, list := range lists {
			listed, ok := list.Lookup(place.Topic, place.Partition)
			if !ok || listed.Err != nil {
				s.Silent = append(s.Silent, place)
				return
			}
			offsets[i] = listed.Offset
		}
		s.Partitions = append(s.Partitions, Partition{place, offsets[0], offsets[1], offsets[2]})
	})
	slices.SortFunc(s.Partitions, func(a, b Partition) int { return a.Compare(b.Place) })
	slices.SortFunc(s.Silent, Place.Compare)
	return s, nil
}

// Lookup returns a partition's offsets.
func (s Survey) Lookup(place Place) (Partition, bool) {
	i, ok := slices.BinarySearchFunc(s.Partitions, place, func(p Partition, place Place) int { return p.Compare(place) })
	if !ok {
		return Partition{}, false
	}
	return s.Partitions[i], true
}
