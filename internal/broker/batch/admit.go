package batch

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Rules are what a topic asks of the batches it is sent.
type Rules struct {
	MaxBytes int64
	NeedKeys bool
	// AppendTime replaces the records' timestamps with Now. Otherwise they
	// must lie within the two bounds around it.
	AppendTime                   bool
	Now, MaxBeforeMs, MaxAfterMs int64
}

// Refusal is why a batch was not admitted.
type Refusal struct {
	Code   *kerr.Error
	Reason string
	Record int32 // the index of the record at fault, or -1
}

func (r *Refusal) Error() string { return r.Reason }

// Refuse makes a refusal that blames no one record.
func Refuse(code *kerr.Error, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Reason: fmt.Sprintf(format, args...), Record: -1}
}

// Admit checks every byte of what a producer sent for one partition, and
// corrects the header's timestamp in place.
func Admit(b Batch, rules Rules) *Refusal {
	if refusal := b.checkHeader(rules); refusal != nil {
		return refusal
	}
	claimed := b.attributes()
	b.setAttributes(claimed &^ (flagAppendTime | flagDeleteHorizon)) // only a broker sets these
	index, maxTimestamp := int32(0), int64(-1)
	err := b.Each(func(r *Record) error {
		if refusal := r.check(index, rules); refusal != nil {
			refusal.Record = index
			return refusal
		}
		index++
		maxTimestamp = max(maxTimestamp, r.Timestamp)
		return nil
	})
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	} else if errors.Is(err, errInflated) {
		return Refuse(kerr.MessageTooLarge, "the batch is too large: %v", errInflated)
	} else if err != nil {
		return Refuse(kerr.InvalidRecord, "the batch cannot be read: %v", err)
	}

	if rules.AppendTime {
		b.setAttributes(b.attributes() | flagAppendTime)
		maxTimestamp = rules.Now
	}
	// Time lookups and retention trust the header, and some clients leave it unset.
	if b.MaxTimestamp() != maxTimestamp || b.attributes() != claimed {
		b.setInt64(atMaxTimestamp, maxTimestamp)
		b.seal()
	}
	return nil
}

func (b Batch) checkHeader(rules Rules) *Refusal {
	switch {
	case len(b) > atMagic && b[atMagic] != magic:
		return Refuse(kerr.InvalidRecord, "the batch is in format %d; only format 2 is accepted", b[atMagic])
	case len(b) < HeaderBytes || b.Size() > int64(len(b)):
		return Refuse(kerr.InvalidRecord, "%d bytes do not hold a whole batch", len(b))
	case b.Size() < HeaderBytes:
		return Refuse(kerr.CorruptMessage, "the batch's length of %d bytes is less than its header", b.Size())
	case !b.IsWhole():
		return Refuse(kerr.InvalidRecord, "a request may hold only one batch for each partition")
	case b.BaseOffset() != 0:
		return Refuse(kerr.InvalidRecord, "the batch's base offset is %d, not 0", b.BaseOffset())
	case b.Size() > rules.MaxBytes:
		return Refuse(kerr.MessageTooLarge, "the batch takes %d bytes, and max.message.bytes is %d", b.Size(), rules.MaxBytes)
	case !b.IsIntact():
		return Refuse(kerr.CorruptMessage, "the batch does not match its checksum")
	case b.IsControl():
		return Refuse(kerr.InvalidRecord, "clients may not write control batches")
	case b.Count() <= 0 || b.Count()-1 != b.LastOffsetDelta():
		return Refuse(kerr.InvalidRecord, "the batch counts %d records, with a last offset delta of %d", b.Count(), b.LastOffsetDelta())
	case b.Producer().ID >= 0 && (b.BaseSequence() < 0 || b.Producer().Epoch < 0):
		return Refuse(kerr.InvalidRecord, "the batch has a producer id, but epoch %d and sequence %d", b.Producer().Epoch, b.BaseSequence())
	case b.Producer().ID < 0 && b.IsTransactional():
		return Refuse(kerr.InvalidRecord, "the batch is transactional but has no producer id")
	}
	return nil
}

func (r *Record) check(index int32, rules Rules) *Refusal {
	switch age := rules.Now - r.Timestamp; {
	case r.Offset != int64(index):
		return Refuse(kerr.InvalidRecord, "record %d has offset delta %d", index, r.Offset)
	case rules.NeedKeys && r.Key == nil:
		return Refuse(kerr.InvalidRecord, "record %d has no key, which a compacted topic needs", index)
	case rules.AppendTime || r.Timestamp == -1:
	case age > rules.MaxBeforeMs:
		return Refuse(kerr.InvalidTimestamp, "record %d is dated %d ms ago, past message.timestamp.before.max.ms", index, age)
	case -age > rules.MaxAfterMs:
		return Refuse(kerr.InvalidTimestamp, "record %d is dated %d ms from now, past message.timestamp.after.max.ms", index, -age)
	}
	return nil
}
