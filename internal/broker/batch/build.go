package batch

import "slices"

// Header is what Build needs besides the records.
type Header struct {
	Producer      Producer
	BaseSequence  int32
	Transactional bool
	Timestamp     int64
}

// Build makes an uncompressed batch of the records' keys and values.
func Build(h Header, records ...Record) Batch {
	return build(h, 0, records)
}

// Marker makes the control batch that ends a transaction on a partition.
func Marker(p Producer, commit bool, coordinatorEpoch int32, timestamp int64) Batch {
	var key [4]byte   // version, type
	var value [6]byte // version, coordinator epoch
	if commit {
		key[3] = 1
	}
	be.PutUint32(value[2:], uint32(coordinatorEpoch))
	h := Header{Producer: p, BaseSequence: -1, Transactional: true, Timestamp: timestamp}
	return build(h, flagControl, []Record{{Key: key[:], Value: value[:]}})
}

func build(h Header, attributes uint16, records []Record) Batch {
	const overheadBytes = 12 // of a small record
	size := HeaderBytes
	for _, r := range records {
		size += overheadBytes + len(r.Key) + len(r.Value)
	}
	b := make(Batch, HeaderBytes, size)
	if h.Transactional {
		attributes |= flagTransactional
	}
	b[atMagic] = magic
	b.setAttributes(attributes)
	b.setInt32(atLastOffsetDelta, int32(len(records)-1))
	b.setInt64(atBaseTimestamp, h.Timestamp)
	b.setInt64(atMaxTimestamp, h.Timestamp)
	b.setInt64(atProducerID, h.Producer.ID)
	be.PutUint16(b[atProducerEpoch:], uint16(h.Producer.Epoch))
	b.setInt32(atBaseSequence, h.BaseSequence)
	b.setInt32(atCount, int32(len(records)))
	for i, r := range records {
		r.Offset, r.Timestamp = int64(i), h.Timestamp
		b = r.appendTo(b, 0, h.Timestamp)
	}
	return b.seal()
}

// Filter returns the batch with only the records that keep accepts. Its
// offsets, producer and sequences stay, even if no record does.
//
// If a tombstone or marker is left and the batch has no delete horizon yet, it
// gets the one given.
func (b Batch) Filter(horizon int64, keep func(*Record) bool) (Batch, error) {
	var (
		kept         []bool
		count        int32
		needsHorizon bool
	)
	base, hasHorizon := b.DeleteHorizon()
	err := b.Each(func(r *Record) error {
		k := keep(r)
		if kept = append(kept, k); k {
			count++
			needsHorizon = needsHorizon || !hasHorizon && (r.Value == nil || b.IsControl())
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case count == b.Count() && !needsHorizon:
		return b, nil
	case count == 0:
		return b.Emptied(), nil
	}

	out := slices.Clone(b[:HeaderBytes])
	if needsHorizon {
		base = horizon
		out.setInt64(atBaseTimestamp, base)
		out.setAttributes(b.attributes() | flagDeleteHorizon)
	}
	var plain []byte
	maxTimestamp := int64(-1)
	err = b.Each(func(r *Record) error {
		if kept[0] {
			plain = r.appendTo(plain, b.BaseOffset(), base)
			maxTimestamp = max(maxTimestamp, r.Timestamp)
		}
		kept = kept[1:]
		return nil
	})
	if err != nil {
		return nil, err
	}
	out.setInt32(atCount, count)
	out.setInt64(atMaxTimestamp, maxTimestamp)
	return out.withRecords(b.Codec(), plain)
}

// Emptied returns the batch's header with no records.
func (b Batch) Emptied() Batch {
	out := slices.Clone(b[:HeaderBytes])
	out.setAttributes(b.attributes() &^ (codecMask | flagDeleteHorizon))
	out.setInt64(atBaseTimestamp, -1)
	out.setInt32(atCount, 0)
	return out.seal()
}

// Recompressed returns the batch under another codec.
func (b Batch) Recompressed(codec Codec) (out Batch, err error) {
	err = b.Codec().decompress(b[HeaderBytes:], func(plain []byte) error {
		out, err = slices.Clone(b[:HeaderBytes]).withRecords(codec, plain)
		return err
	})
	return out, err
}

// withRecords completes a bare header.
func (b Batch) withRecords(codec Codec, plain []byte) (Batch, error) {
	b.setAttributes(b.attributes()&^codecMask | uint16(codec))
	b, err := codec.compress(b, plain)
	if err != nil {
		return nil, err
	}
	return b.seal(), nil
}
