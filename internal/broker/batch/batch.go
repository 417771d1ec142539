// Package batch reads and writes Kafka's record batch, format 2.
//
//	 0 base offset       i64     27 base timestamp  i64
//	 8 length            i32     35 max timestamp   i64
//	12 leader epoch      i32     43 producer id     i64
//	16 magic             i8      51 producer epoch  i16
//	17 CRC-32C           u32     53 base sequence   i32
//	21 attributes        i16     57 record count    i32
//	23 last offset delta i32     61 records
//
// The length counts what follows it. The CRC covers what follows it, so the
// broker sets the base offset and leader epoch without computing it again.
package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

const (
	atLength          = 8
	atLeaderEpoch     = 12
	atMagic           = 16
	atCRC             = 17
	atAttributes      = 21
	atLastOffsetDelta = 23
	atBaseTimestamp   = 27
	atMaxTimestamp    = 35
	atProducerID      = 43
	atProducerEpoch   = 51
	atBaseSequence    = 53
	atCount           = 57

	// HeaderBytes is the size of a batch with no records.
	HeaderBytes = 61

	magic = 2
)

const (
	codecMask         = 0x07
	flagAppendTime    = 0x08
	flagTransactional = 0x10
	flagControl       = 0x20
	flagDeleteHorizon = 0x40 // KIP-534
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Producer is a producer id at one of its epochs.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is the producer of a batch that is not idempotent.
var NoProducer = Producer{ID: -1, Epoch: -1}

// Batch is the bytes of one batch. The methods that return header fields need
// only its first HeaderBytes.
type Batch []byte

func (b Batch) int32At(pos int) int32 { return int32(be.Uint32(b[pos:])) }
func (b Batch) int64At(pos int) int64 { return int64(be.Uint64(b[pos:])) }
func (b Batch) attributes() uint16    { return be.Uint16(b[atAttributes:]) }

// Size is the batch's size in bytes according to its header.
func (b Batch) Size() int64 { return atLeaderEpoch + int64(b.int32At(atLength)) }

func (b Batch) BaseOffset() int64      { return b.int64At(0) }
func (b Batch) LastOffset() int64      { return b.BaseOffset() + int64(b.LastOffsetDelta()) }
func (b Batch) LastOffsetDelta() int32 { return b.int32At(atLastOffsetDelta) }
func (b Batch) LeaderEpoch() int32     { return b.int32At(atLeaderEpoch) }
func (b Batch) MaxTimestamp() int64    { return b.int64At(atMaxTimestamp) }
func (b Batch) BaseSequence() int32    { return b.int32At(atBaseSequence) }
func (b Batch) Count() int32           { return b.int32At(atCount) }
func (b Batch) Codec() Codec           { return Codec(b.attributes() & codecMask) }
func (b Batch) HasAppendTime() bool    { return b.attributes()&flagAppendTime != 0 }
func (b Batch) IsTransactional() bool  { return b.attributes()&flagTransactional != 0 }
func (b Batch) IsControl() bool        { return b.attributes()&flagControl != 0 }

func (b Batch) Producer() Producer {
	return Producer{ID: b.int64At(atProducerID), Epoch: int16(be.Uint16(b[atProducerEpoch:]))}
}

// LastSequence is the sequence number of the last record.
func (b Batch) LastSequence() int32 { return AddSequence(b.BaseSequence(), b.LastOffsetDelta()) }

// AddSequence counts on from a sequence number. 0 follows the largest.
func AddSequence(sequence, n int32) int32 { return (sequence + n) & math.MaxInt32 }

// DeleteHorizon is the time after which compaction may drop the batch's
// tombstones or marker, if compaction has set one.
func (b Batch) DeleteHorizon() (ms int64, ok bool) {
	return b.int64At(atBaseTimestamp), b.attributes()&flagDeleteHorizon != 0
}

// Place gives the batch its position in a partition.
func (b Batch) Place(baseOffset int64, leaderEpoch int32) {
	be.PutUint64(b, uint64(baseOffset))
	be.PutUint32(b[atLeaderEpoch:], uint32(leaderEpoch))
}

// IsWhole reports whether b is exactly one batch, going by its header.
func (b Batch) IsWhole() bool {
	return len(b) >= HeaderBytes && b[atMagic] == magic && b.Size() == int64(len(b))
}

// IsIntact reports whether b is one batch that matches its checksum.
func (b Batch) IsIntact() bool { return b.IsWhole() && be.Uint32(b[atCRC:]) == b.checksum() }

func (b Batch) checksum() uint32 { return crc32.Checksum(b[atAttributes:], castagnoli) }

func (b Batch) setInt32(pos int, v int32) { be.PutUint32(b[pos:], uint32(v)) }
func (b Batch) setInt64(pos int, v int64) { be.PutUint64(b[pos:], uint64(v)) }
func (b Batch) setAttributes(v uint16)    { be.PutUint16(b[atAttributes:], v) }

// seal brings the length and checksum up to date.
func (b Batch) seal() Batch {
	b.setInt32(atLength, int32(len(b)-atLeaderEpoch))
	be.PutUint32(b[atCRC:], b.checksum())
	return b
}
