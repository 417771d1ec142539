package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
)

// offsetForLeaderEpoch tells a consumer whether records that it read were lost
// in a change of leader. None ever are, so every past epoch runs to the log's end.
func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse) {
	stale := c.confirm()
	for _, rt := range req.Topics {
		topic, answers := c.view.State.Topic(rt.Topic), kmsg.OffsetForLeaderEpochResponseTopic{Topic: rt.Topic}
		denied := c.need(access.Describe, access.Topic, rt.Topic)
		for _, rp := range rt.Partitions {
			p, err := c.led(topic, rp.Partition, rp.CurrentLeaderEpoch)
			answer := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: rp.Partition, ErrorCode: code(denied, stale, err), LeaderEpoch: -1, EndOffset: -1}
			if answer.ErrorCode == 0 && rp.LeaderEpoch >= 0 && rp.LeaderEpoch <= c.view.Lead.Epoch {
				answer.LeaderEpoch, answer.EndOffset = rp.LeaderEpoch, p.Offsets().End
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
}
