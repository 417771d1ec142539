package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/state"
)

// doInTxn carries out a command that names a transactional id.
func (c *call) doInTxn(id string, cmd state.Command) state.Reply {
	if !isName(id) {
		return state.Reply{Err: kerr.InvalidRequest, Producer: batch.NoProducer}
	}
	return c.do(cmd)
}

func (c *call) addPartitionsToTxn(req *kmsg.AddPartitionsToTxnRequest, resp *kmsg.AddPartitionsToTxnResponse) {
	cmd := &state.AddToTxn{TransactionalID: req.TransactionalID, Producer: batch.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}}
	for _, rt := range req.Topics {
		for _, index := range rt.Partitions {
			cmd.Partitions = append(cmd.Partitions, state.TopicPartition{Topic: rt.Topic, Partition: index})
		}
	}
	outcomes := results(c.doInTxn(req.TransactionalID, cmd))
	for _, rt := range req.Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: rt.Topic}
		for _, index := range rt.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{
				Partition: index, ErrorCode: fencedCode(outcomes.next().Err, req.Version >= 2),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// addOffsetsToTxn adds the partition that holds the group's offsets.
func (c *call) addOffsetsToTxn(req *kmsg.AddOffsetsToTxnRequest, resp *kmsg.AddOffsetsToTxnResponse) {
	outcomes := results(c.doInTxn(req.TransactionalID, &state.AddToTxn{
		TransactionalID: req.TransactionalID, Producer: batch.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Partitions: []state.TopicPartition{c.view.State.OffsetsPartition(req.Group)},
	}))
	resp.ErrorCode = fencedCode(outcomes.next().Err, req.Version >= 2)
}
