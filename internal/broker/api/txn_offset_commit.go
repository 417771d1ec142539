package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) txnOffsetCommit(req *kmsg.TxnOffsetCommitRequest, resp *kmsg.TxnOffsetCommitResponse) {
	b := offsetBatch{CommitOffsets: state.CommitOffsets{
		Group: req.Group, Generation: req.Generation, MemberID: req.MemberID, InstanceID: text(req.InstanceID),
		TransactionalID: req.TransactionalID, Producer: batch.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, V2: req.Version >= 5,
	}}
	b.refusal = cmp.Or(c.need(access.Write, access.TransactionalID, req.TransactionalID), c.checkGroup(req.Group))
	for _, rt := range req.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(rt.Partitions))
		for i, rp := range rt.Partitions {
			if answers[i].Partition = rp.Partition; req.TransactionalID == "" {
				answers[i].ErrorCode = kerr.InvalidRequest.Code // or it would be a plain commit
				continue
			}
			c.addOffset(&b, rt.Topic, rp.Partition, state.Position{Offset: rp.Offset, LeaderEpoch: rp.LeaderEpoch, Metadata: text(rp.Metadata)}, &answers[i].ErrorCode)
		}
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: rt.Topic, Partitions: answers})
	}
	renamed := map[*kerr.Error]*kerr.Error{kerr.GroupIDNotFound: kerr.IllegalGeneration}
	if req.Version >= 4 {
		renamed[kerr.InvalidTxnState] = kerr.TransactionAbortable
	}
	c.commitOffsets(&b, renamed)
}
