package partition

import (
	"encoding/binary"
	"hash/crc32"
	"sort"
)

// Both indexes are rows of big-endian int64s, each row followed by its CRC-32C.
// They are searched on disk, so neither memory nor start-up follows their size.

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// indexIntervalBytes is the least distance between two batches in the index.
const indexIntervalBytes = 4096

// mark is a row of a segment's index, which serves offsets and times alike.
type mark struct {
	offset    int64 // base offset of the batch at pos
	pos       int64
	timestamp int64 // the largest before pos
}

const markBytes = 3*8 + 4

func (m mark) encode() []byte { return encodeRow(m.offset, m.pos, m.timestamp) }

// Aborted is an aborted transaction. It is listed with its marker's segment.
type Aborted struct {
	ProducerID  int64
	FirstOffset int64
	marker      int64
	stable      int64 // no transaction that aborts later began before this
}

const abortedBytes = 4*8 + 4

func (a Aborted) encode() []byte { return encodeRow(a.ProducerID, a.FirstOffset, a.marker, a.stable) }

func encodeRow(fields ...int64) []byte {
	row := make([]byte, 0, abortedBytes)
	for _, f := range fields {
		row = binary.BigEndian.AppendUint64(row, uint64(f))
	}
	return binary.BigEndian.AppendUint32(row, crc32.Checksum(row, castagnoli))
}

func decodeRow(row []byte, fields ...*int64) bool {
	for i, f := range fields {
		*f = int64(binary.BigEndian.Uint64(row[8*i:]))
	}
	end := 8 * len(fields)
	return binary.BigEndian.Uint32(row[end:]) == crc32.Checksum(row[:end], castagnoli)
}

// rows is an index with the function that reads one of its rows.
type rows[T any] struct {
	extent
	rowBytes int64
	decode   func(row []byte) (T, bool)
}

func marks(e extent) rows[mark] {
	return rows[mark]{e, markBytes, func(row []byte) (m mark, ok bool) {
		ok = decodeRow(row, &m.offset, &m.pos, &m.timestamp)
		return m, ok
	}}
}

func aborts(e extent) rows[Aborted] {
	return rows[Aborted]{e, abortedBytes, func(row []byte) (a Aborted, ok bool) {
		ok = decodeRow(row, &a.ProducerID, &a.FirstOffset, &a.marker, &a.stable)
		return a, ok
	}}
}

func (r rows[T]) len() int64 { return r.size() / r.rowBytes }

// scan visits the rows from the ith, reading so many at a time, while visit
// returns true.
func (r rows[T]) scan(i, perRead int64, visit func(T) bool) error {
	for i < r.len() {
		data, err := r.read(i*r.rowBytes, min(perRead, r.len()-i)*r.rowBytes)
		if err != nil {
			return err
		}
		for ; len(data) > 0; data, i = data[r.rowBytes:], i+1 {
			if row, ok := r.decode(data); !ok {
				return r.corrupt(i * r.rowBytes)
			} else if !visit(row) {
				return nil
			}
		}
	}
	return nil
}

// search counts the leading rows that are early, and returns the last of them.
// No early row may follow one that is not.
func (r rows[T]) search(early func(T) bool) (n int64, last T, err error) {
	isEarly := func(i int64) (is bool) {
		if err == nil {
			err = r.scan(i, 1, func(row T) bool {
				if is = early(row); is {
					last = row
				}
				return false
			})
		}
		return is
	}
	// Most readers are at the end.
	if n = r.len(); n > 0 && !isEarly(n-1) {
		n = int64(sort.Search(int(n-1), func(i int) bool { return !isEarly(int64(i)) }))
	}
	return n, last, err
}
