package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) describeProducers(req *kmsg.DescribeProducersRequest, resp *kmsg.DescribeProducersResponse) {
	described := map[*state.Partition]bool{}
	for _, rt := range req.Topics {
		topic, answers := c.view.State.Topic(rt.Topic), kmsg.DescribeProducersResponseTopic{Topic: rt.Topic}
		denied := c.need(access.Read, access.Topic, rt.Topic)
		for _, index := range rt.Partitions {
			part, err := c.led(topic, index, -1)
			answer := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: code(denied, err)}
			if described[part] {
				continue
			}
			if answer.ErrorCode == 0 {
				described[part] = true
				for _, p := range c.view.State.Producers(part) {
					answer.ActiveProducers = append(answer.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
						ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTimestamp,
						CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TxnFirstOffset,
					})
				}
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
}
