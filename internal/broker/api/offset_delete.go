package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	if !isName(req.Group) {
		resp.ErrorCode = kerr.InvalidGroupID.Code
		return
	}
	cmd := &state.DeleteOffsets{Group: req.Group}
	for _, rt := range req.Topics {
		for _, rp := range rt.Partitions {
			cmd.Partitions = append(cmd.Partitions, state.TopicPartition{Topic: rt.Topic, Partition: rp.Partition})
		}
	}
	outcomes := results(c.do(cmd))
	if resp.ErrorCode = code(outcomes.Err); outcomes.Err != nil {
		return
	}
	for _, rt := range req.Topics {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: rt.Topic}
		for _, rp := range rt.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: rp.Partition, ErrorCode: code(outcomes.next().Err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}
