package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) endTxn(req *kmsg.EndTxnRequest, resp *kmsg.EndTxnResponse) {
	reply := c.doInTxn(req.TransactionalID, &state.EndTxn{
		TransactionalID: req.TransactionalID, Producer: batch.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Commit: req.Commit, V2: req.Version >= 5,
	})
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = fencedCode(reply.Err, req.Version >= 2), reply.Producer.ID, reply.Producer.Epoch
}
