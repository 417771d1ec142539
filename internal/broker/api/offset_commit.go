package api

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/group"
	"github.com/semel-stream/semel/internal/broker/state"
)

// offsetBatch gathers the offsets of a plain or transactional commit, with
// where to put the outcome of each.
type offsetBatch struct {
	state.CommitOffsets
	codes []*int16
	// refusal, if set, answers every offset.
	refusal *kerr.Error
}

// checkGroup refuses a group that the client may not commit to.
func (c *call) checkGroup(id string) *kerr.Error {
	err := c.need(access.Read, access.Group, id)
	if err == nil && !c.view.State.HasRoomForGroup(id, c.Config.MaxGroups) {
		err = c.atLimit("max.groups")
	}
	return err
}

func (c *call) addOffset(b *offsetBatch, topic string, index int32, p state.Position, answer *int16) {
	switch denied := c.need(access.Read, access.Topic, topic); {
	case b.refusal != nil || denied != nil:
		*answer = code(b.refusal, denied)
	case len(b.Group) > math.MaxInt16:
		*answer = kerr.InvalidGroupID.Code
	case c.view.Lead != nil && c.view.State.Topic(topic).Partition(index) == nil:
		*answer = kerr.UnknownTopicOrPartition.Code
	case int64(len(p.Metadata)) > min(c.Config.MaxOffsetMetadataBytes, math.MaxInt16):
		*answer = kerr.OffsetMetadataTooLarge.Code
	default:
		b.Offsets = append(b.Offsets, state.Offset{TopicPartition: state.TopicPartition{Topic: topic, Partition: index}, Position: p})
		b.codes = append(b.codes, answer)
	}
}

// commitOffsets proposes the batch. Errors that the request's version knows
// by another name are in renamed.
func (c *call) commitOffsets(b *offsetBatch, renamed map[*kerr.Error]*kerr.Error) {
	if len(b.codes) == 0 {
		return
	}
	outcomes := results(c.do(&b.CommitOffsets))
	for _, answer := range b.codes {
		err := outcomes.next().Err
		*answer = code(renamed[err], err)
	}
}

func (c *call) offsetCommit(req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) {
	b := offsetBatch{CommitOffsets: state.CommitOffsets{Group: req.Group, Generation: req.Generation, MemberID: req.MemberID, InstanceID: text(req.InstanceID)}}
	b.refusal = c.checkGroup(req.Group)
	if req.Version <= 4 {
		b.LifeMs = req.RetentionTimeMillis
	}
	for _, rt := range req.Topics {
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(rt.Partitions))
		for i, rp := range rt.Partitions {
			answers[i].Partition = rp.Partition
			c.addOffset(&b, rt.Topic, rp.Partition, state.Position{Offset: rp.Offset, LeaderEpoch: rp.LeaderEpoch, Metadata: text(rp.Metadata)}, &answers[i].ErrorCode)
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: rt.Topic, Partitions: answers})
	}
	renamed := map[*kerr.Error]*kerr.Error{}
	if req.Version < 9 {
		renamed[kerr.GroupIDNotFound] = kerr.IllegalGeneration
	}
	c.commitOffsets(&b, renamed)
	// As in Kafka, a commit shows that the member is alive.
	if coordinator, err := c.coordinatorOf(req.Group); err == nil && req.MemberID != "" {
		_ = coordinator.Heartbeat(group.Caller{Group: req.Group, MemberID: req.MemberID, InstanceID: b.InstanceID, Generation: req.Generation})
	}
}
