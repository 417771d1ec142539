package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/inspect"
	"github.com/semel-stream/semel/internal/txns"
)

const (
	transactionLog = "__transaction_state"
	// minStarts is more than a restart, with one retried request, can explain.
	minStarts = 3
	// maxLogRecords bounds what is read of the transaction log.
	maxLogRecords = 100_000
)

// A history is what one transactional id did in the window.
type history struct {
	starts          []int16 // the epoch after each InitProducerId
	commits, aborts int
}

// checkFencing counts each id's initialisations in the transaction log. The
// epoch alone says nothing, as transaction protocol v2 raises it at every commit.
func (e *exam) checkFencing(ctx context.Context) error {
	if e.Window == 0 {
		return nil
	}
	before, err := txns.NewSurvey(ctx, e.client, transactionLog)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil // there has never been a transaction
	} else if err != nil {
		return err
	}
	if !slices.ContainsFunc(before.Partitions, func(p txns.Partition) bool { return p.End > 0 }) {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(e.Window):
	}
	after, err := txns.NewSurvey(ctx, e.client, transactionLog)
	if err != nil {
		return err
	}
	histories, err := e.readHistories(ctx, before, after)
	for _, id := range slices.Sorted(maps.Keys(histories)) {
		h := histories[id]
		if len(h.starts) < minStarts {
			continue
		}
		e.add(Finding{
			Kind: Fencing, Subject: id,
			Summary: fmt.Sprintf("Instances that share the transactional id %s keep fencing each other, or one keeps restarting.", id),
			Evidence: []string{
				fmt.Sprintf("In %v the id was initialised %d times, from epoch %d to %d. A healthy producer does that once.",
					e.Window, len(h.starts), h.starts[0], h.starts[len(h.starts)-1]),
				fmt.Sprintf("In that time it had %s and %s.", counted(h.commits, "commit"), counted(h.aborts, "abort")),
			},
			Remedy: "Give each running instance a transactional id of its own, and have a fenced instance stop instead of initialising again.",
		})
	}
	return err
}

func (e *exam) readHistories(ctx context.Context, before, after txns.Survey) (map[string]history, error) {
	var queries []inspect.Query
	for _, now := range after.Partitions {
		if then, ok := before.Lookup(now.Place); ok && then.End < now.End {
			queries = append(queries, inspect.Query{Topic: now.Topic, Partition: now.Partition, From: then.End, MaxRecords: int(now.End - then.End)})
		}
	}
	histories := make(map[string]history)
	cut := false
	for _, q := range queries {
		end := q.From + int64(q.MaxRecords)
		q.MaxRecords = min(q.MaxRecords, maxLogRecords/len(queries))
		page, err := inspect.Scan(ctx, e.client, q)
		if err != nil {
			return histories, err
		}
		cut = cut || page.Next < end
		for _, r := range page.Records {
			var key kmsg.TxnMetadataKey
			var value kmsg.TxnMetadataValue
			if r.Value == nil || key.ReadFrom(r.Key) != nil || value.ReadFrom(r.Value) != nil {
				continue
			}
			h := histories[key.TransactionalID]
			switch value.State {
			case kmsg.TransactionStateEmpty:
				h.starts = append(h.starts, value.ProducerEpoch)
			case kmsg.TransactionStateCompleteCommit:
				h.commits++
			case kmsg.TransactionStateCompleteAbort:
				h.aborts++
			}
			histories[key.TransactionalID] = h
		}
	}
	if cut {
		e.note("The transaction log is busy, so only the first part of the window was read.")
	}
	return histories, nil
}
