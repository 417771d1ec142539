package txns

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const fenceTimeout = time.Minute

// Abort ends a transaction that Open returned.
//
// A coordinator's transaction is aborted as a new instance of its producer
// would do it, which also fences the present one. Writing markers for it
// instead could abort it in some partitions while it commits in others.
func Abort(ctx context.Context, client *kgo.Client, t Transaction) error {
	switch t.State {
	case Hanging:
		return writeAbortMarkers(ctx, client, t)
	case "PrepareCommit":
		return errors.New("it has been committed, and only waits for its markers; check that its partitions have leaders")
	default:
		return fence(ctx, client, t)
	}
}

func fence(ctx context.Context, client *kgo.Client, t Transaction) error {
	ctx, cancel := context.WithTimeout(ctx, fenceTimeout)
	defer cancel()
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &t.ID, t.TimeoutMillis
	for {
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		// Apache Kafka gives this answer until the markers are written.
		if err = kerr.ErrorForCode(response.ErrorCode); !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("its markers are still being written: %w", ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func writeAbortMarkers(ctx context.Context, client *kgo.Client, t Transaction) error {
	for _, hold := range t.Holds {
		// A partition that has had no marker from this producer reports coordinator epoch -1.
		marker := kadm.TxnMarkers{ProducerID: t.ProducerID, ProducerEpoch: hold.epoch, CoordinatorEpoch: max(0, hold.coordinatorEpoch)}
		marker.Topics.Add(hold.Topic, hold.Partition)
		responses, err := kadm.NewClient(client).WriteTxnMarkers(ctx, marker)
		responses.EachPartition(func(r kadm.TxnMarkersPartitionResponse) { err = errors.Join(err, r.Err) })
		if err != nil {
			return fmt.Errorf("writing a marker to %v: %w", hold.Place, err)
		}
	}
	return nil
}
