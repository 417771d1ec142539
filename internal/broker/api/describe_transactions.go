package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) describeTransactions(req *kmsg.DescribeTransactionsRequest, resp *kmsg.DescribeTransactionsResponse) {
	stale := c.confirm()
	for _, id := range req.TransactionalIDs {
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
		switch t := c.view.State.Txn(id); {
		case id == "":
			answer.ErrorCode = kerr.InvalidRequest.Code
		case stale != nil || t == nil:
			answer.ErrorCode = code(stale, kerr.TransactionalIDNotFound)
		default:
			answer.State, answer.TimeoutMillis, answer.StartTimestamp = t.Status.String(), t.TimeoutMs, t.StartedWallMs
			answer.ProducerID, answer.ProducerEpoch = t.Producer.ID, t.Producer.Epoch
			for topic, partitions := range state.ByTopic(t.Partitions) {
				answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: partitions})
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, answer)
	}
}
