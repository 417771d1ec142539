package inspect

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Every batch format begins with an offset, a length, four bytes and the magic.
const (
	lengthAt    = 8
	lengthEndAt = 12
	magicAt     = 16
)

var decompressor = kgo.DefaultDecompressor()

// decode returns the records of a fetch from offset on. It hands kgo one batch
// at a time, as kgo's records do not say which sequence they had.
func decode(answer *kmsg.FetchResponseTopicPartition, offset int64, stable bool) (chunk, error) {
	c := chunk{next: offset, bytes: len(answer.RecordBatches)}
	aborted := newAbortedList(answer.AbortedTransactions)
	for rest := answer.RecordBatches; len(rest) > magicAt; {
		size := lengthEndAt + int64(binary.BigEndian.Uint32(rest[lengthAt:]))
		if size <= magicAt || size > int64(len(rest)) {
			break // a fetch may end in the middle of a batch
		}
		raw := rest[:size]
		rest = rest[size:]

		parsed, next := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: c.next},
			&kmsg.FetchResponseTopicPartition{RecordBatches: raw}, decompressor, nil)
		if parsed.Err != nil {
			return chunk{}, parsed.Err
		}
		c.next = next
		header := kmsg.RecordBatch{FirstSequence: -1}
		if raw[magicAt] == 2 {
			if err := header.ReadFrom(raw); err != nil {
				return chunk{}, err
			}
		}
		for _, r := range parsed.Records {
			record := Record{
				Offset: r.Offset, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value, Headers: r.Headers,
				ProducerID: r.ProducerID, Epoch: r.ProducerEpoch, Sequence: -1,
			}
			if r.ProducerID >= 0 && header.FirstSequence >= 0 {
				// Zero follows the largest sequence, also inside a batch.
				record.Sequence = int32((int64(header.FirstSequence) + r.Offset - header.FirstOffset) & math.MaxInt32)
			}
			switch {
			case r.Attrs.IsControl():
				var key kmsg.ControlRecordKey
				if err := key.ReadFrom(r.Key); err != nil {
					return chunk{}, err
				}
				record.Marker, record.Key, record.Value, record.Outcome = true, nil, nil, Committed
				if key.Type == kmsg.ControlRecordKeyTypeAbort {
					record.Outcome = Aborted
					aborted.end(r.ProducerID, r.Offset)
				}
			case !r.Attrs.IsTransactional():
				record.Outcome = Plain
			case !stable:
				record.Outcome = Open
			case aborted.holds(r.ProducerID, r.Offset):
				record.Outcome = Aborted
			default:
				record.Outcome = Committed
			}
			c.records = append(c.records, record)
		}
	}
	return c, nil
}

// abortedList holds, by producer and in order, the first offsets of the
// aborted transactions whose markers are yet to come.
type abortedList map[int64][]int64

func newAbortedList(txns []kmsg.FetchResponseTopicPartitionAbortedTransaction) abortedList {
	a := abortedList{}
	for _, txn := range txns {
		a[txn.ProducerID] = append(a[txn.ProducerID], txn.FirstOffset)
	}
	for _, firsts := range a {
		slices.Sort(firsts)
	}
	return a
}

func (a abortedList) holds(producer, offset int64) bool {
	return len(a[producer]) > 0 && a[producer][0] <= offset
}

// end passes an abort marker. An empty transaction has a marker but no entry.
func (a abortedList) end(producer, offset int64) {
	if a.holds(producer, offset) {
		a[producer] = a[producer][1:]
	}
}
