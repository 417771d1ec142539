package fetch

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/streams/internal/cluster"
)

// batch spans offsets first to last, and has records at the given deltas.
func batch(first, last, producer int64, attributes int16, deltas ...int32) []byte {
	b := kmsg.RecordBatch{
		FirstOffset: first, Magic: 2, Attributes: attributes, LastOffsetDelta: int32(last - first),
		ProducerID: producer, NumRecords: int32(len(deltas)),
	}
	for _, delta := range deltas {
		r := kmsg.Record{OffsetDelta: delta}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	b.Length = int32(len(b.AppendTo(nil)) - lengthEnd)
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[magicAt+1:], crc32.Checksum(raw[checkedFrom:], castagnoli))
	return raw
}

// take delivers one answer to a cursor at offset, and reads all there is.
func take(offset int64, answer kmsg.FetchResponseTopicPartition) (offsets []int64, next int64, err error) {
	f := New(nil, 1<<20, nil)
	c := f.Open(cluster.Partition{Topic: "t"}, [16]byte{}, offset, make(chan struct{}, 1))
	f.deliver(c, &answer, nil)
	for {
		var records []*kgo.Record
		if records, next, err = c.Take(); len(records) == 0 {
			return offsets, next, err
		}
		for _, r := range records {
			offsets = append(offsets, r.Offset)
		}
	}
}

func TestACursorPassesWhatNoReaderSees(t *testing.T) {
	const txn, marker = transactionalBit, transactionalBit | controlBit
	whole := batch(30, 30, -1, 0, 0)
	offsets, next, err := take(2, kmsg.FetchResponseTopicPartition{
		RecordBatches: slices.Concat(
			batch(0, 3, -1, 0, 0, 1, 2, 3), // begins before the cursor
			batch(4, 4, 7, txn, 0),         // aborted
			batch(5, 5, 8, txn, 0),
			batch(6, 6, 7, marker, 0),
			batch(7, 7, 7, txn, 0),   // the same producer, committed
			batch(10, 14, -1, 0, 1),  // compacted
			batch(15, 15, 9, txn, 0), // aborted
			batch(20, 20, 7, marker), // a marker that the cleaner has emptied
			batch(21, 25, -1, 0),     // and a batch
			whole[:len(whole)-1],     // cut off by the size limit
		),
		AbortedTransactions: []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 9, FirstOffset: 15}, {ProducerID: 7, FirstOffset: 4}},
	})
	if want := []int64{2, 3, 5, 7, 11}; !slices.Equal(offsets, want) || next != 26 || err != nil {
		t.Errorf("got %v, next %d, %v; want %v, next 26", offsets, next, err, want)
	}
}

func TestADamagedBatchIsAnError(t *testing.T) {
	raw := batch(0, 0, -1, 0, 0)
	raw[len(raw)-1]++
	if offsets, next, err := take(0, kmsg.FetchResponseTopicPartition{RecordBatches: raw}); offsets != nil || next != 0 || !cluster.IsPermanent(err) {
		t.Errorf("got %v, next %d, %v", offsets, next, err)
	}
}

func FuzzCursor(f *testing.F) {
	f.Add(batch(0, 1, -1, 0, 0, 1))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if len(raw) > checkedFrom { // so that damage gets past the checksum
			binary.BigEndian.PutUint32(raw[magicAt+1:], crc32.Checksum(raw[checkedFrom:], castagnoli))
		}
		if offsets, _, _ := take(1, kmsg.FetchResponseTopicPartition{RecordBatches: raw}); len(offsets) > 0 && offsets[0] < 1 {
			t.Errorf("got offsets %v from a cursor at 1", offsets)
		}
	})
}
