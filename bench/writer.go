package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A value is its writer's id, its number within the partition, and filler.
const (
	idBytes    = 4
	stampBytes = idBytes + 8
	// abortedNumber makes an aborted record fail the check if it is ever read.
	abortedNumber = -1
	fillerShifts  = 1 << 16
)

var fillerSource = noise(fillerShifts + bulkValueBytes)

// noise is the same in every run, and does not compress.
func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}

func filler(number int64, valueBytes int) []byte {
	return fillerSource[uint64(number)*1031%fillerShifts:][:valueBytes-stampBytes]
}

// writer is a producer that gives every partition the same number of records.
type writer struct {
	trial     *trial
	id        int
	client    *kgo.Client
	committed int64 // records in each partition
	staged    int64 // the same, in the open transaction
	aborting  bool
	failure   atomic.Pointer[error]
	// spare recycles records, to leave the machine's CPU to the broker.
	spare sync.Pool
}

func (w *writer) connect() (err error) {
	opts := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedRecords(16 << 10),
	}
	if w.trial.transactional {
		opts = append(opts, kgo.TransactionalID(w.transactionalID()))
	}
	w.client, err = w.trial.connect(opts...)
	return err
}

func (w *writer) transactionalID() string { return fmt.Sprint(w.trial.topic, "-", w.id) }

// touchAll commits one record to each partition.
func (w *writer) touchAll(ctx context.Context, withOffset bool) error {
	return w.transact(ctx, kgo.TryCommit, withOffset, func() { w.writeEach(ctx, 1) })
}

// transact waits for what body writes and, if w has transactions, ends one.
func (w *writer) transact(ctx context.Context, how kgo.TransactionEndTry, withOffset bool, body func()) error {
	w.staged, w.aborting = 0, how == kgo.TryAbort
	if w.trial.transactional {
		if err := w.client.BeginTransaction(); err != nil {
			return err
		}
	}
	body()
	if err := w.client.Flush(ctx); err != nil {
		return err
	}
	if err := w.failure.Load(); err != nil {
		return fmt.Errorf("producing: %w", *err)
	}
	if withOffset {
		if err := w.stageOffset(ctx, w.committed+w.staged); err != nil {
			return fmt.Errorf("staging an offset: %w", err)
		}
	}
	if w.trial.transactional {
		if err := w.client.EndTransaction(ctx, how); err != nil {
			return fmt.Errorf("ending a transaction: %w", err)
		}
	}
	if !w.aborting {
		w.committed += w.staged
	}
	return nil
}

// writeEach hands the client n records for each partition.
func (w *writer) writeEach(ctx context.Context, n int64) {
	done := w.delivered
	for partition := range int32(w.trial.partitions) {
		for i := range n {
			number := w.committed + w.staged + i
			if w.aborting {
				number = abortedNumber
			}
			r, ok := w.spare.Get().(*kgo.Record)
			if !ok {
				r = &kgo.Record{Value: make([]byte, w.trial.valueBytes)}
			}
			*r = kgo.Record{Topic: w.trial.topic, Partition: partition, Value: r.Value}
			binary.BigEndian.PutUint32(r.Value, uint32(w.id))
			binary.BigEndian.PutUint64(r.Value[idBytes:], uint64(number))
			copy(r.Value[stampBytes:], filler(number, len(r.Value)))
			w.client.Produce(ctx, r, done)
		}
	}
	w.staged += n
}

func (w *writer) delivered(r *kgo.Record, err error) {
	if err != nil {
		w.failure.CompareAndSwap(nil, new(err))
		return
	}
	w.spare.Put(r)
}

// Writers share a group, with a partition each, until the partitions run out.
func (w *writer) group() string         { return fmt.Sprint(w.trial.topic, "-", w.id/w.trial.partitions) }
func (w *writer) inputPartition() int32 { return int32(w.id % w.trial.partitions) }

// stageOffset relies on transactions v2, which need no AddOffsetsToTxn.
func (w *writer) stageOffset(ctx context.Context, offset int64) (err error) {
	partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	partition.Partition, partition.Offset = w.inputPartition(), offset
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.Group = w.transactionalID(), w.group()
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: w.trial.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{partition}}}
	if req.ProducerID, req.ProducerEpoch, err = w.client.ProducerID(ctx); err != nil {
		return err
	}
	for {
		resp, err := req.RequestWith(ctx, w.client)
		if err != nil {
			return err
		}
		err = kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
		if !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
		time.Sleep(w.trial.retryPause())
	}
}
