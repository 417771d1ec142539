package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) describeTransactions(req *kmsg.DescribeTransactionsRequest, resp *kmsg.DescribeTransactionsResponse) {
	stale := c.confirm()
	for id := range distinct(req.TransactionalIDs, itself) {
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
		switch t, denied := c.view.State.Txn(id), c.need(access.Describe, access.TransactionalID, id); {
		case denied != nil:
			answer.ErrorCode = denied.Code
		case id == "":
			answer.ErrorCode = kerr.InvalidRequest.Code
		case stale != nil || t == nil:
			answer.ErrorCode = code(stale, kerr.TransactionalIDNotFound)
		default:
			answer.State, answer.TimeoutMillis, answer.StartTimestamp = t.Status.String(), t.TimeoutMs, t.StartedWallMs
			answer.ProducerID, answer.ProducerEpoch = t.Producer.ID, t.Producer.Epoch
			for topic, partitions := range state.ByTopic(t.Partitions) {
				if !c.may(access.Describe, access.Topic, topic) {
					continue
				}
				answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: partitions})
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, answer)
	}
}
