package sqlsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// newTopicGrace is how long news of a new topic may take to reach a broker.
const newTopicGrace = time.Second

// refused reports whether the brokers will give the same answer however often
// they are asked.
func refused(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.SaslAuthenticationFailed,
		kerr.UnsupportedSaslMechanism, kerr.InvalidTopicException, kerr.InvalidGroupID,
		kerr.InvalidSessionTimeout, kerr.FencedInstanceID, kerr.UnsupportedVersion,
		kerr.UnsupportedCompressionType, kerr.CorruptMessage,
	}, func(target error) bool { return errors.Is(err, target) })
}

// fromBrokers marks a broker's error as temporary, unless it is a refusal.
func fromBrokers(err error) error {
	if err == nil || refused(err) {
		return err
	}
	return temporary{err}
}

// findTopics returns the present id of each topic, waiting out an outage.
func (s *session) findTopics(ctx context.Context) (map[string]string, error) {
	// Not kadm's call, which answers from a cache.
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range s.cfg.Topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	ids := make(map[string]string)
	var missingSince time.Time
	return ids, retry(ctx, s.cfg.Logger, func() error {
		response, err := request.RequestWith(ctx, s.client)
		if err != nil {
			return fromBrokers(err)
		}
		for _, topic := range response.Topics {
			switch err := kerr.ErrorForCode(topic.ErrorCode); {
			case errors.Is(err, kerr.UnknownTopicOrPartition):
				if missingSince.IsZero() {
					missingSince = time.Now()
				}
				err := fmt.Errorf("topic %s does not exist", *topic.Topic)
				if time.Since(missingSince) < newTopicGrace {
					return temporary{err}
				}
				if s.topicIDs != nil {
					return fmt.Errorf("%w: %w", ErrInputDeleted, err)
				}
				return err
			case err != nil:
				return fromBrokers(fmt.Errorf("topic %s: %w", *topic.Topic, err))
			case topic.TopicID == [16]byte{}:
				return fmt.Errorf("topic %s has no id; the sink needs Semel, or Apache Kafka 2.8 or later", *topic.Topic)
			}
			ids[*topic.Topic] = topicIDText(topic.TopicID)
		}
		return nil
	})
}

// checkTopics reports a topic that is not the one the session began with.
func (s *session) checkTopics(ctx context.Context) error {
	ids, err := s.findTopics(ctx)
	if err != nil {
		return err
	}
	for topic, id := range ids {
		if id != s.topicIDs[topic] {
			return s.recreated(topic)
		}
	}
	return nil
}

func (s *session) recreated(topic string) error {
	return fmt.Errorf("%w: the stored offsets are those of an earlier %s; to read the new topic from its start, run: DELETE FROM semel_offsets %s",
		ErrTopicRecreated, topic, s.db.where(topic))
}

// resumeOffsets returns the stored offsets, having checked that the brokers
// can go on from those of the given partitions.
func (s *session) resumeOffsets(ctx context.Context, partitions []partition) (map[partition]int64, error) {
	// Starts are read before the database and ends after it, so that another
	// instance's progress cannot make a sound offset look out of range.
	admin := kadm.NewClient(s.client)
	starts, err := s.listOffsets(ctx, admin.ListStartOffsets, partitions)
	if err != nil {
		return nil, err
	}
	stored, err := s.db.offsets(ctx)
	if err != nil {
		return nil, err
	}
	for p := range stored {
		if id, read := s.topicIDs[p.topic]; read && id != p.topicID {
			return nil, s.recreated(p.topic)
		}
	}
	unread := make(map[partition]int64)
	for _, p := range partitions {
		if _, ok := stored[p]; !ok {
			unread[p], stored[p] = starts[p], starts[p]
		}
	}
	if err := s.db.addOffsets(ctx, unread); err != nil {
		return nil, err
	}
	ends, err := s.listOffsets(ctx, admin.ListEndOffsets, partitions)
	if err != nil {
		return nil, err
	}
	for _, p := range partitions {
		if stored[p] < starts[p] || stored[p] > ends[p] {
			if err := s.checkTopics(ctx); err != nil {
				return nil, err
			}
			return nil, s.inputDeleted(p, stored[p], starts[p], ends[p])
		}
	}
	return stored, nil
}

func (s *session) inputDeleted(p partition, stored, start, end int64) error {
	what := fmt.Sprintf("offsets %d to %d were removed before the sink read them", stored, start-1)
	resume := start
	if stored > end {
		what = fmt.Sprintf("the sink has read up to offset %d, but the log now ends at %d", stored, end)
		resume = end
	}
	return fmt.Errorf("%w: %v: %s; to accept that, run: UPDATE semel_offsets SET next_offset = %d %s AND partition_id = %d",
		ErrInputDeleted, p, what, resume, s.db.where(p.topic), p.number)
}

func (s *session) listOffsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), partitions []partition) (map[partition]int64, error) {
	listed, err := list(ctx, s.cfg.Topics...)
	if err != nil {
		return nil, fromBrokers(err)
	}
	offsets := make(map[partition]int64)
	for _, p := range partitions {
		found, ok := listed.Lookup(p.topic, p.number)
		if !ok {
			found.Err = kerr.UnknownTopicOrPartition
		}
		if found.Err != nil {
			return nil, fromBrokers(fmt.Errorf("%v: %w", p, found.Err))
		}
		offsets[p] = found.Offset
	}
	return offsets, nil
}

// outOfRange explains why the brokers cannot continue a claim.
func (s *session) outOfRange(ctx context.Context, c *claim) error {
	if err := s.checkTopics(ctx); err != nil {
		return err
	}
	return retry(ctx, s.cfg.Logger, func() error {
		stored, err := s.resumeOffsets(ctx, []partition{c.partition})
		if err != nil {
			return err
		}
		if stored[c.partition] != c.fetched {
			return fmt.Errorf("%w: another instance has read on in %v", errRejoin, c.partition)
		}
		// In range again: the log lost its tail, and other records took its place.
		return fmt.Errorf("%w: %v was cut back below offset %d, which the sink had reached", ErrInputDeleted, c.partition, c.fetched)
	})
}
