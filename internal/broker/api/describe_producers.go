package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *call) describeProducers(req *kmsg.DescribeProducersRequest, resp *kmsg.DescribeProducersResponse) {
	for _, rt := range req.Topics {
		topic, answers := c.view.State.Topic(rt.Topic), kmsg.DescribeProducersResponseTopic{Topic: rt.Topic}
		for _, index := range rt.Partitions {
			part, err := c.led(topic, index, -1)
			answer := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: code(err)}
			if err == nil {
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
