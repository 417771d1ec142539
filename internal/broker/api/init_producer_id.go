package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) initProducerID(req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse) {
	cmd := &state.InitProducer{
		TransactionalID: text(req.TransactionalID), TimeoutMs: req.TransactionTimeoutMillis,
		Current: batch.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
	}
	reply := state.Reply{Producer: batch.NoProducer}
	switch denied := c.needToProduce(req.TransactionalID); {
	case denied != nil:
		reply.Err = denied
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		reply.Err = kerr.InvalidRequest
	case req.TransactionalID == nil:
		// With no id there is no coordinator to find, so it asks any node.
		if reply = c.forward(cmd); reply.Err == c.elsewhere {
			reply.Err = kerr.CoordinatorLoadInProgress
		} else if reply.Err == nil {
			reply.Producer.ID |= c.producerMark
		}
	case !isName(cmd.TransactionalID):
		reply.Err = kerr.InvalidRequest
	case cmd.TimeoutMs <= 0 || int64(cmd.TimeoutMs) > c.Config.TxnMaxTimeout.Milliseconds():
		reply.Err = kerr.InvalidTransactionTimeout
	case !c.view.State.HasRoomForTxn(cmd.TransactionalID, c.Config.MaxTxnIDs):
		reply.Err = c.atLimit("max.transactional.ids")
	default:
		reply = c.do(cmd)
	}
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = fencedCode(reply.Err, req.Version >= 4), reply.Producer.ID, reply.Producer.Epoch
}

// needToProduce refuses a client that may not use the transactional id or,
// with none, may write to no topic (KIP-679).
func (c *call) needToProduce(txnID *string) *kerr.Error {
	switch {
	case txnID != nil:
		return c.need(access.Write, access.TransactionalID, *txnID)
	case c.unchecked || c.view.State.ACLs().AllowsSome(c.client, access.Write, access.Topic, c.Config.AllowUnlisted):
		return nil
	}
	return c.needOnCluster(access.IdempotentWrite)
}

// fencedCode gives PRODUCER_FENCED its older name for a client that lacks KIP-588.
func fencedCode(err *kerr.Error, knowsFenced bool) int16 {
	if err == kerr.ProducerFenced && !knowsFenced {
		err = kerr.InvalidProducerEpoch
	}
	return code(err)
}
