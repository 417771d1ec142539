package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel-stream/semel/streams/internal/task"
)

// A producer is used until its first failure, and then replaced. A new one's
// initialisation fences the old, and settles whatever it left open.
type producer struct {
	*kgo.Client
	transactionalID string // empty for at-least-once
	// explicitAdds says that the cluster is before KIP-890 part 2, and must be
	// told of the group before offsets are sent.
	explicitAdds bool
}

func (in *Instance) newProducer(ctx context.Context) error {
	return in.client.Retry(ctx, "start the producer", func() (err error) {
		p := new(producer)
		options := []kgo.Opt{
			kgo.ProducerBatchMaxBytesFn(in.maxBatchBytes),
			// Otherwise the client goes on under a new sequence, without them.
			kgo.StopProducerOnDataLossDetected(),
		}
		if in.config.ExactlyOnce {
			p.transactionalID = in.plan.ApplicationID + "-" + in.id
			if p.explicitAdds, err = in.needsExplicitAdds(ctx); err != nil {
				return err
			}
			options = append(options, p.transactionOptions()...)
			options = append(options, kgo.TransactionTimeout(in.config.TransactionTimeout))
		}
		if p.Client, err = kgo.NewClient(in.clientOptions(options...)...); err != nil {
			return err
		}
		if _, _, err := p.ProducerID(ctx); err != nil {
			p.Close()
			if errors.Is(err, kerr.InvalidTransactionTimeout) {
				err = fmt.Errorf("the broker does not allow Config.TransactionTimeout to be %v: %w", in.config.TransactionTimeout, err)
			}
			return err
		}
		in.producer = p
		return nil
	})
}

func (in *Instance) closeProducer() {
	if in.producer != nil {
		in.producer.Close()
		in.producer = nil
	}
}

// maxBatchBytes keeps a batch of good records from being too large for a topic.
func (in *Instance) maxBatchBytes(topic string) int32 {
	limit := int64(in.env.MaxRecordBytes)
	if allowed, ok := in.catalog.Load().number(topic, "max.message.bytes"); ok {
		limit = min(limit, allowed)
	}
	return int32(max(limit, 512)) // the client's least
}

func (in *Instance) needsExplicitAdds(ctx context.Context) (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "semel", "streams"
	resp, err := req.RequestWith(ctx, in.client)
	if err != nil {
		return false, err
	}
	v2 := slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
	})
	// The user's options may keep the client to older requests.
	allowed, _ := in.client.OptValue(kgo.MaxVersions).(*kversion.Versions)
	if allowed != nil {
		endTxn, _ := allowed.LookupMaxKeyVersion(kmsg.EndTxn.Int16())
		v2 = v2 && endTxn >= 5
	}
	return !v2, kerr.ErrorForCode(resp.ErrorCode)
}

// transactionOptions pin the protocol, so that the client's requests and ours
// follow the same one. Left alone, ours would go at the highest version.
func (p *producer) transactionOptions() []kgo.Opt {
	versions := kversion.Stable()
	// Few retries, as a new producer settles an unknown outcome just as well.
	options := []kgo.Opt{kgo.TransactionalID(p.transactionalID), kgo.MaxVersions(versions), kgo.RequestRetries(4)}
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	if p.explicitAdds {
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
		versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
		// Here transactions share an epoch, so a request that was given up on
		// could arrive late and act on the next one. Only a new epoch is safe.
		options = append(options, kgo.RequestRetries(0))
	}
	return options
}

// recordErrors are the refusals that one record can cause.
var recordErrors = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp}

// send produces the commits' records and any extra ones, and waits for every
// answer. The client would commit a transaction in which some had failed. It
// uses up the commits' Output, and all but the last of each Log.
func (p *producer) send(ctx context.Context, commits []*task.Commit, extra ...*kgo.Record) error {
	var (
		mu      sync.Mutex
		failure error
		refused = &refusal{tasks: make(map[task.ID]bool)}
	)
	produce := func(id task.ID, records []*kgo.Record, written func(*kgo.Record)) {
		promise := func(r *kgo.Record, err error) {
			if err == nil {
				written(r)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			if slices.ContainsFunc(recordErrors, func(e error) bool { return errors.Is(err, e) }) {
				refused.tasks[id] = true
				if refused.err == nil {
					refused.err = fmt.Errorf("topic %s refused a record: %w", r.Topic, err)
				}
			} else if failure == nil {
				failure = fmt.Errorf("producing to topic %s, partition %d: %w", r.Topic, r.Partition, err)
			}
		}
		for _, r := range records {
			p.Produce(ctx, r, promise)
		}
	}
	keep := func(*kgo.Record) {}
	produce(task.ID{}, extra, keep)
	for _, c := range commits {
		produce(c.Task, c.Output, task.Recycle)
		for _, s := range c.Stores {
			last := max(len(s.Log)-1, 0)
			produce(c.Task, s.Log[:last], task.Recycle)
			produce(c.Task, s.Log[last:], keep) // for its offset
		}
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	if refused.err != nil {
		return refused
	}
	return failure
}

// abort ends an open transaction if it quickly can, so that readers need not
// wait for it to time out.
func (p *producer) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	if p.transactionalID != "" && p.AbortBufferedRecords(ctx) == nil {
		_ = p.EndTransaction(ctx, kgo.TryAbort) // the timeout is the fallback
	}
}
