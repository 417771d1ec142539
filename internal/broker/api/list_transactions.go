package api

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
)

// txnStates are all that Kafka has, though Semel is never seen in some.
var txnStates = []string{"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence"}

func (c *call) listTransactions(req *kmsg.ListTransactionsRequest, resp *kmsg.ListTransactionsResponse) {
	// A pattern takes far more memory compiled than written.
	const maxPatternBytes = 4096
	if len(text(req.TransactionalIDPattern)) > maxPatternBytes {
		resp.ErrorCode = kerr.InvalidRegularExpression.Code
		return
	}
	lists, err := c.listsAll()
	pattern, badPattern := regexp.Compile(`^(?:` + cmp.Or(text(req.TransactionalIDPattern), `(?s).*`) + `)$`)
	if badPattern != nil {
		lists, err = false, kerr.InvalidRegularExpression
	}
	if resp.ErrorCode = code(err); !lists {
		return
	}
	states, producers := map[string]bool{}, map[int64]bool{}
	for _, name := range req.StateFilters {
		if states[name] = true; !slices.Contains(txnStates, name) {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	for _, id := range req.ProducerIDFilters {
		producers[id] = true
	}
	nowMs := time.Now().UnixMilli()
	for _, t := range c.view.State.Txns() {
		switch {
		case len(states) > 0 && !states[t.Status.String()]:
		case len(producers) > 0 && !producers[t.Producer.ID]:
		case req.DurationFilterMillis >= 0 && nowMs-t.StartedWallMs <= req.DurationFilterMillis:
		case !c.may(access.Describe, access.TransactionalID, t.ID):
		case pattern.MatchString(t.ID):
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: t.ID, ProducerID: t.Producer.ID, TransactionState: t.Status.String(),
			})
		}
	}
}
