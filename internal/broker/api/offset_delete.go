package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	if denied := c.need(access.Delete, access.Group, req.Group); denied != nil || !isName(req.Group) {
		resp.ErrorCode = code(denied, kerr.InvalidGroupID)
		return
	}
	cmd := &state.DeleteOffsets{Group: req.Group}
	denials := make([]*kerr.Error, len(req.Topics))
	for i, rt := range req.Topics {
		if denials[i] = c.need(access.Read, access.Topic, rt.Topic); denials[i] != nil {
			continue
		}
		for _, rp := range rt.Partitions {
			cmd.Partitions = append(cmd.Partitions, state.TopicPartition{Topic: rt.Topic, Partition: rp.Partition})
		}
	}
	outcomes := results(c.do(cmd))
	if resp.ErrorCode = code(outcomes.Err); outcomes.Err != nil {
		return
	}
	for i, rt := range req.Topics {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: rt.Topic}
		for _, rp := range rt.Partitions {
			err := denials[i]
			if err == nil {
				err = outcomes.next().Err
			}
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: rp.Partition, ErrorCode: code(err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}
