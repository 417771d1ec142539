package sqlsink

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	watchInterval = time.Second
	mirrorTimeout = 10 * time.Second
)

// watch does what must happen even when no records arrive.
func (s *session) watch(ctx context.Context) error {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
		s.mirror(ctx)
		if err := s.checkTopics(ctx); err != nil {
			return err
		}
		if err := s.checkDatabase(ctx); err != nil && !errors.Is(err, ErrRetry) {
			return err
		}
	}
}

// checkDatabase notices a database that has lost commits.
func (s *session) checkDatabase(ctx context.Context) error {
	held := make(map[*claim]int64)
	for _, c := range s.currentClaims() {
		held[c] = c.stored.Load()
	}
	offsets, err := s.db.offsets(ctx)
	if err != nil {
		return err
	}
	for c, offset := range held {
		if err := c.rewound(offset, offsets); err != nil {
			return err
		}
	}
	return nil
}

// mirror copies the stored offsets to the group, for tools that show lag. The
// sink never reads them back, so a failure only waits for the next call.
func (s *session) mirror(ctx context.Context) {
	claims := s.currentClaims()
	offsets := make(map[string]map[int32]kgo.EpochOffset)
	for p, c := range claims {
		if stored := c.stored.Load(); stored != c.mirrored {
			if offsets[p.topic] == nil {
				offsets[p.topic] = make(map[int32]kgo.EpochOffset)
			}
			offsets[p.topic][p.number] = kgo.EpochOffset{Epoch: -1, Offset: stored}
		}
	}
	if len(offsets) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, mirrorTimeout)
	defer cancel()
	s.client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if err != nil {
			s.cfg.Logger.Debug("offsets not mirrored to the group", "cause", err)
			return
		}
		for _, topic := range response.Topics {
			for _, answer := range topic.Partitions {
				if c := claims[s.partition(topic.Topic, answer.Partition)]; c != nil && answer.ErrorCode == 0 {
					c.mirrored = offsets[topic.Topic][answer.Partition].Offset
				}
			}
		}
	})
}
