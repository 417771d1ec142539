package serde

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"
)

// String is a string's bytes, unchanged.
func String() Serde[string] {
	return named("string",
		func(s string) ([]byte, error) { return []byte(s), nil },
		func(data []byte) (string, error) { return string(data), nil })
}

// Bytes copies bytes unchanged. A nil slice is written as empty, not as null.
func Bytes() Serde[[]byte] {
	clone := func(data []byte) ([]byte, error) { return bytes.Clone(data), nil }
	return named("bytes", clone, clone)
}

// Bool is one byte, 0 or 1, as Java's Boolean serde.
func Bool() Serde[bool] {
	return named("bool",
		func(b bool) ([]byte, error) {
			if b {
				return []byte{1}, nil
			}
			return []byte{0}, nil
		},
		func(data []byte) (bool, error) {
			if len(data) != 1 || data[0] > 1 {
				return false, fmt.Errorf("a bool is one byte, 0 or 1, but this is %.20q", data)
			}
			return data[0] == 1, nil
		})
}

// Int16 is 2 bytes, big-endian, as Java's Short serde.
func Int16() Serde[int16] {
	return number("int16", 2, func(v int16) uint64 { return uint64(v) }, func(u uint64) int16 { return int16(u) })
}

// Int32 is 4 bytes, big-endian, as Java's Integer serde.
func Int32() Serde[int32] {
	return number("int32", 4, func(v int32) uint64 { return uint64(v) }, func(u uint64) int32 { return int32(u) })
}

// Int64 is 8 bytes, big-endian, as Java's Long serde.
func Int64() Serde[int64] {
	return number("int64", 8, func(v int64) uint64 { return uint64(v) }, func(u uint64) int64 { return int64(u) })
}

// Float32 is 4 bytes of IEEE 754, big-endian, as Java's Float serde.
func Float32() Serde[float32] {
	return number("float32", 4,
		func(v float32) uint64 { return uint64(math.Float32bits(v)) },
		func(u uint64) float32 { return math.Float32frombits(uint32(u)) })
}

// Float64 is 8 bytes of IEEE 754, big-endian, as Java's Double serde.
func Float64() Serde[float64] {
	return number("float64", 8, math.Float64bits, math.Float64frombits)
}

func number[T any](name string, size int, toBits func(T) uint64, fromBits func(uint64) T) Serde[T] {
	return named(name,
		func(v T) ([]byte, error) {
			return binary.BigEndian.AppendUint64(make([]byte, 0, 8), toBits(v))[8-size:], nil
		},
		func(data []byte) (v T, err error) {
			if len(data) != size {
				return v, fmt.Errorf("%s takes %d bytes in binary, but this is %d: %.20q", name, size, len(data), data)
			}
			var wide [8]byte
			copy(wide[8-size:], data)
			return fromBits(binary.BigEndian.Uint64(wide[:])), nil
		})
}

// JSON uses encoding/json, so only exported fields are kept.
func JSON[T any]() Serde[T] {
	return named("JSON",
		func(v T) ([]byte, error) { return json.Marshal(v) },
		func(data []byte) (v T, err error) {
			err = json.Unmarshal(data, &v)
			return v, err
		})
}

// Protobuf is the binary form of a generated message, with no schema registry
// prefix: Protobuf[*pb.Payment]().
func Protobuf[M proto.Message]() Serde[M] {
	// Equal keys must give equal bytes.
	options := proto.MarshalOptions{Deterministic: true}
	return named("Protobuf",
		func(m M) ([]byte, error) { return options.Marshal(m) },
		func(data []byte) (m M, err error) {
			m = m.ProtoReflect().Type().New().Interface().(M)
			return m, proto.Unmarshal(data, m)
		})
}
