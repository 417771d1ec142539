package fetch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/streams/internal/cluster"
)

// Places in a record batch, and bits of its attributes.
const (
	lengthEnd   = 12
	magicAt     = 16
	checkedFrom = 21

	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

// takeRecords bounds the records decoded ahead of a task. A decoded record is
// many times the size of a small encoded one.
const takeRecords = 256

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// committedBatches returns copies of the batches that a read_committed reader
// may see, and the offset after all whole batches in the answer.
func committedBatches(answer *kmsg.FetchResponseTopicPartition, offset int64) (batches [][]byte, next int64, err error) {
	aborts := answer.AbortedTransactions
	slices.SortFunc(aborts, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := make(map[int64]bool) // by producer id
	next = offset
	for data := answer.RecordBatches; len(data) > magicAt; {
		size := lengthEnd + int64(binary.BigEndian.Uint32(data[8:]))
		if size > int64(len(data)) {
			break // cut off by the size limit
		}
		if size <= magicAt {
			return nil, 0, cluster.Permanent(fmt.Errorf("a batch claims to be %d bytes long", size))
		}
		raw := data[:size]
		data = data[size:]
		last, visible := int64(binary.BigEndian.Uint64(raw)), true // as the old formats have it
		if raw[magicAt] >= 2 {
			var b kmsg.RecordBatch
			if b.ReadFrom(raw) != nil || crc32.Checksum(raw[checkedFrom:], castagnoli) != uint32(b.CRC) {
				return nil, 0, cluster.Permanent(fmt.Errorf("the batch at offset %d fails its checksum", last))
			}
			last += int64(b.LastOffsetDelta)
			for ; len(aborts) > 0 && aborts[0].FirstOffset <= last; aborts = aborts[1:] {
				aborting[aborts[0].ProducerID] = true
			}
			visible = b.Attributes&transactionalBit == 0 || !aborting[b.ProducerID]
			if b.Attributes&controlBit != 0 {
				delete(aborting, b.ProducerID)
				visible = false
			}
		}
		if visible && last >= offset {
			// A copy, so that a slow partition does not pin the whole response.
			batches = append(batches, bytes.Clone(raw))
		}
		next = max(next, last+1)
	}
	return batches, next, nil
}

// A batchReader decodes one batch, a few records at a time.
type batchReader struct {
	header kmsg.RecordBatch // Records is what remains, decompressed
	legacy []*kgo.Record    // the records of a batch in an old format
}

func openBatch(raw []byte, decompressor kgo.Decompressor) (r batchReader, err error) {
	if raw[magicAt] < 2 {
		p, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
			&kmsg.FetchResponseTopicPartition{RecordBatches: raw}, decompressor, nil)
		return batchReader{legacy: p.Records}, p.Err
	}
	if err := r.header.ReadFrom(raw); err != nil {
		return r, err
	}
	if codec := kgo.CompressionCodecType(r.header.Attributes & codecBits); codec != kgo.CodecNone && r.header.NumRecords > 0 {
		r.header.Records, err = decompressor.Decompress(r.header.Records, codec)
	}
	return r, err
}

func (b *batchReader) done() bool { return b.header.NumRecords <= 0 && b.legacy == nil }

// A slab is the space for one call's records.
type slab struct {
	records  []kgo.Record
	pointers []*kgo.Record
}

// reuse returns n zero records in place of the last.
func (s *slab) reuse(n int) []*kgo.Record {
	clear(s.records)
	s.records, s.pointers = slices.Grow(s.records[:0], n)[:n], s.pointers[:0]
	for i := range s.records {
		s.pointers = append(s.pointers, &s.records[i])
	}
	return s.pointers
}

// read returns the next few records, leaving out those before from.
func (b *batchReader) read(space *slab, partition cluster.Partition, from int64) ([]*kgo.Record, error) {
	records := b.legacy
	if b.legacy = nil; records == nil {
		var err error
		if records, err = b.decode(space); err != nil {
			return nil, err
		}
	}
	for len(records) > 0 && records[0].Offset < from {
		records = records[1:]
	}
	for _, r := range records {
		r.Topic, r.Partition = partition.Topic, partition.Number
	}
	return records, nil
}

func (b *batchReader) decode(space *slab) ([]*kgo.Record, error) {
	h := &b.header
	records := space.reuse(int(max(min(h.NumRecords, takeRecords), 0)))
	for _, r := range records {
		length, n := binary.Varint(h.Records)
		var wire kmsg.Record
		if n <= 0 || length < 0 || length > int64(len(h.Records)-n) || wire.ReadFrom(h.Records[:n+int(length)]) != nil {
			return nil, errors.New("a record is malformed")
		}
		h.Records = h.Records[n+int(length):]
		r.Key, r.Value, r.Offset = wire.Key, wire.Value, h.FirstOffset+int64(wire.OffsetDelta)
		r.Timestamp = time.UnixMilli(h.FirstTimestamp + wire.TimestampDelta64)
		if h.Attributes&appendTimeBit != 0 {
			r.Timestamp = time.UnixMilli(h.MaxTimestamp)
		}
		for _, header := range wire.Headers {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: header.Key, Value: header.Value})
		}
	}
	if h.NumRecords -= int32(len(records)); h.NumRecords == 0 {
		h.Records = nil
	}
	return records, nil
}
