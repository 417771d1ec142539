package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/state"
)

// doInTxn carries out a command that names a transactional id.
func (c *call) doInTxn(id string, cmd state.Command) state.Reply {
	if err := c.need(access.Write, access.TransactionalID, id); err != nil {
		return state.Reply{Err: err, Producer: batch.NoProducer}
	}
	if !isName(id) {
		return state.Reply{Err: kerr.InvalidRequest, Producer: batch.NoProducer}
	}
	return c.do(cmd)
}

func (c *call) addPartitionsToTxn(req *kmsg.AddPartitionsToTxnRequest, resp *kmsg.AddPartitionsToTxnResponse) {
	cmd := &state.AddToTxn{TransactionalID: req.TransactionalID, Producer: batch.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}}
	// All are added or none, so one denial leaves the rest unattempted.
	denials := map[string]*kerr.Error{}
	for _, rt := range req.Topics {
		if err := c.need(access.Write, access.Topic, rt.Topic); err != nil && c.may(access.Write, access.TransactionalID, req.TransactionalID) {
			denials[rt.Topic] = err
		}
		for _, index := range rt.Partitions {
			cmd.Partitions = append(cmd.Partitions, state.TopicPartition{Topic: rt.Topic, Partition: index})
		}
	}
	outcomes := results{Err: kerr.OperationNotAttempted}
	if len(denials) == 0 {
		outcomes = results(c.doInTxn(req.TransactionalID, cmd))
	}
	for _, rt := range req.Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: rt.Topic}
		for _, index := range rt.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{
				Partition: index, ErrorCode: fencedCode(cmp.Or(denials[rt.Topic], outcomes.next().Err), req.Version >= 2),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// addOffsetsToTxn adds the partition that holds the group's offsets.
func (c *call) addOffsetsToTxn(req *kmsg.AddOffsetsToTxnRequest, resp *kmsg.AddOffsetsToTxnResponse) {
	if resp.ErrorCode = code(c.need(access.Write, access.TransactionalID, req.TransactionalID), c.need(access.Read, access.Group, req.Group)); resp.ErrorCode != 0 {
		return
	}
	outcomes := results(c.doInTxn(req.TransactionalID, &state.AddToTxn{
		TransactionalID: req.TransactionalID, Producer: batch.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Partitions: []state.TopicPartition{c.view.State.OffsetsPartition(req.Group)},
	}))
	resp.ErrorCode = fencedCode(outcomes.next().Err, req.Version >= 2)
}
