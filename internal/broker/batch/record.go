package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Record is one record. Its bytes are valid only while it is being visited.
type Record struct {
	Offset     int64
	Timestamp  int64
	Key, Value []byte // nil is null
	headers    []byte // encoded, with their count; nil is none
}

var errMalformed = errors.New("its lengths do not add up")

// Each visits the records in order, until visit fails.
func (b Batch) Each(visit func(*Record) error) error {
	return b.Codec().decompress(b[HeaderBytes:], func(plain []byte) error {
		var r Record
		for i := range b.Count() {
			var ok bool
			if plain, ok = r.parse(plain, b); !ok {
				return fmt.Errorf("record %d of %d: %w", i, b.Count(), errMalformed)
			}
			if err := visit(&r); err != nil {
				return err
			}
		}
		if len(plain) > 0 {
			return fmt.Errorf("%d bytes follow the last of %d records", len(plain), b.Count())
		}
		return nil
	})
}

func (r *Record) parse(data []byte, b Batch) (rest []byte, ok bool) {
	outer := fields{data: data}
	f := fields{data: outer.bytes()}
	if len(f.data) == 0 {
		return nil, false
	}
	f.data = f.data[1:] // attributes, which no version uses
	r.Timestamp = b.int64At(atBaseTimestamp) + f.varint()
	if b.HasAppendTime() {
		r.Timestamp = b.MaxTimestamp()
	}
	r.Offset = b.BaseOffset() + f.varint()
	r.Key, r.Value = f.bytes(), f.bytes()
	r.headers = f.data
	count := f.varint()
	for i := int64(0); i < count && !f.bad; i++ {
		if f.bytes() == nil {
			return nil, false
		}
		f.bytes()
	}
	return outer.data, count >= 0 && !f.bad && len(f.data) == 0
}

type fields struct {
	data []byte
	bad  bool
}

func (f *fields) varint() int64 {
	v, n := binary.Varint(f.data)
	if n <= 0 {
		f.bad = true
		return 0
	}
	f.data = f.data[n:]
	return v
}

func (f *fields) bytes() []byte {
	n := f.varint()
	if f.bad = f.bad || n > int64(len(f.data)) || n < -1; f.bad || n == -1 {
		return nil
	}
	v := f.data[:n]
	f.data = f.data[n:]
	return v
}

func (r *Record) appendTo(dst []byte, baseOffset, baseTimestamp int64) []byte {
	headers := r.headers
	if headers == nil {
		headers = []byte{0}
	}
	var space [1 + 4*binary.MaxVarintLen64]byte
	head := binary.AppendVarint(space[:1], r.Timestamp-baseTimestamp)
	head = binary.AppendVarint(head, r.Offset-baseOffset)
	head = appendLength(head, r.Key)
	valueLength := appendLength(head[len(head):], r.Value)

	dst = binary.AppendVarint(dst, int64(len(head)+len(r.Key)+len(valueLength)+len(r.Value)+len(headers)))
	for _, part := range [...][]byte{head, r.Key, valueLength, r.Value, headers} {
		dst = append(dst, part...)
	}
	return dst
}

func appendLength(dst, v []byte) []byte {
	if v == nil {
		return binary.AppendVarint(dst, -1)
	}
	return binary.AppendVarint(dst, int64(len(v)))
}
