package conformance

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Bits of a batch's attributes.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40
)

// Positions in an encoded batch.
const (
	lengthAt     = 8
	lengthEnd    = 12
	checksumAt   = 17
	checksumFrom = 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var codecs = map[string]kgo.CompressionCodec{
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// A batch is a record batch, on its way to a broker or back from one.
type batch struct {
	kmsg.RecordBatch
	records []kmsg.Record
}

// plain makes a batch that belongs to no producer, stamped with the time.
func plain(records ...string) *batch {
	now := time.Now().UnixMilli()
	b := &batch{RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}}
	for i, text := range records {
		r := kmsg.Record{OffsetDelta: int32(i), Value: []byte(text)}
		if key, value, keyed := strings.Cut(text, "="); keyed {
			r.Key, r.Value = []byte(key), []byte(value)
		}
		if string(r.Value) == "null" {
			r.Value = nil
		}
		b.records = append(b.records, r)
	}
	return b
}

// stamped gives each record its timestamp.
func (b *batch) stamped(timestamps ...int64) *batch {
	b.FirstTimestamp, b.MaxTimestamp = timestamps[0], timestamps[0]
	for i, ts := range timestamps {
		b.records[i].TimestampDelta64 = ts - b.FirstTimestamp
		b.MaxTimestamp = max(b.MaxTimestamp, ts)
	}
	return b
}

// compressed encodes the records, which must not be changed afterwards.
func (b *batch) compressed(s *scene, codec string) *batch {
	compressor, err := kgo.DefaultCompressor(codecs[codec])
	s.ok(err)
	packed, kind := compressor.Compress(new(bytes.Buffer), b.encodeRecords())
	b.Records = packed
	b.Attributes |= int16(kind)
	return b
}

func (b *batch) encodeRecords() []byte {
	var out []byte
	for _, r := range b.records {
		r.Length = 0
		r.Length = int32(len(r.AppendTo(nil)) - 1) // less the one byte that a zero length takes
		out = r.AppendTo(out)
	}
	return out
}

func (b *batch) encode() []byte {
	header := b.RecordBatch
	if header.Records == nil {
		header.Records = b.encodeRecords()
	}
	raw := header.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[checksumAt:], crc32.Checksum(raw[checksumFrom:], castagnoli))
	return raw
}

// decodeBatches drops a last batch that a byte limit cut short, as clients do.
func (s *scene) decodeBatches(raw []byte) []*batch {
	s.Helper()
	var batches []*batch
	for len(raw) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(raw[lengthAt:]))
		if size > len(raw) {
			break
		}
		batches = append(batches, s.decodeBatch(raw[:size]))
		raw = raw[size:]
	}
	return batches
}

var decompressor = kgo.DefaultDecompressor()

func (s *scene) decodeBatch(raw []byte) *batch {
	s.Helper()
	b := new(batch)
	s.ok(b.ReadFrom(raw))
	equal(s, "batch checksum", uint32(b.CRC), crc32.Checksum(raw[checksumFrom:], castagnoli))
	if b.NumRecords == 0 {
		return b
	}
	body, err := decompressor.Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits))
	s.ok(err)
	for len(body) > 0 {
		var r kmsg.Record
		s.ok(r.ReadFrom(body))
		b.records = append(b.records, r)
		length, width := binary.Varint(body)
		body = body[width+int(length):]
	}
	equal(s, "records in a batch", int32(len(b.records)), b.NumRecords)
	return b
}

func (b *batch) isMarker() bool    { return b.Attributes&controlBit != 0 }
func (b *batch) nextOffset() int64 { return b.FirstOffset + int64(b.LastOffsetDelta) + 1 }

// texts returns the records as scenarios write them.
func (b *batch) texts() []string {
	return collect(b.records, func(r kmsg.Record) string {
		value := string(r.Value)
		switch {
		case b.isMarker() && bytes.Equal(r.Key, []byte{0, 0, 0, 0}):
			return "ABORT"
		case b.isMarker() && bytes.Equal(r.Key, []byte{0, 0, 0, 1}):
			return "COMMIT"
		case r.Value == nil:
			value = "null"
		}
		if r.Key == nil {
			return value
		}
		return string(r.Key) + "=" + value
	})
}

func text(batches []*batch) string {
	var texts []string
	for _, b := range batches {
		texts = append(texts, b.texts()...)
	}
	return strings.Join(texts, " ")
}

// filler is a value of n bytes.
func filler(n int) string { return strings.Repeat("x", n) }
