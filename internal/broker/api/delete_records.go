package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) deleteRecords(req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) {
	var (
		cmd      state.DeleteRecords
		proposed []*kmsg.DeleteRecordsResponseTopicPartition
	)
	for _, rt := range req.Topics {
		topic, answers := c.view.State.Topic(rt.Topic), make([]kmsg.DeleteRecordsResponseTopicPartition, len(rt.Partitions))
		denied := c.need(access.Delete, access.Topic, rt.Topic)
		for i, rp := range rt.Partitions {
			p, err := c.led(topic, rp.Partition, -1)
			switch {
			case denied != nil:
				err = denied
			case err != nil:
			case state.IsInternal(rt.Topic):
				err = kerr.InvalidTopicException
			case p.Config().Compacts() && !p.Config().Deletes():
				err = kerr.PolicyViolation
			default:
				cmd.Cuts = append(cmd.Cuts, state.Cut{Topic: topic.ID, Partition: rp.Partition, Offset: rp.Offset})
				proposed = append(proposed, &answers[i])
			}
			answers[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: rp.Partition, LowWatermark: -1, ErrorCode: code(err)}
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: rt.Topic, Partitions: answers})
	}
	if len(proposed) == 0 {
		return
	}
	outcomes := results(c.do(&cmd))
	for _, answer := range proposed {
		result := outcomes.next()
		if answer.ErrorCode = code(result.Err); result.Err == nil {
			answer.LowWatermark = result.StartOffset
		}
	}
}
