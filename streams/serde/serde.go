// Package serde turns the keys and values of a streams application into bytes
// and back. The built-in serdes write the same bytes as Kafka's Java ones.
//
// Kafka's null is never a Go zero value here. A plain serde refuses it with
// [ErrNull]; wrap the serde in [Nullable] where nulls are expected.
package serde

import (
	"errors"
	"fmt"
	"sync/atomic"
)

// ErrNull is the error for a null where the serde's type has no place for one.
var ErrNull = errors.New("it is null; wrap the serde in serde.Nullable to accept nulls")

var errMissing = errors.New("the serde is the zero value; make one with serde.New")

// A Serde encodes and decodes values of type T. The zero Serde is unusable.
type Serde[T any] struct {
	format    string
	encode    func(T) ([]byte, error)
	decode    func([]byte) (T, error)
	nullable  bool
	partition Partitioner
}

// New makes a serde from two functions, which never deal with null. They are
// called from many goroutines. Neither may return memory that it was given, or
// that it will use again.
func New[T any](encode func(T) ([]byte, error), decode func([]byte) (T, error)) Serde[T] {
	return named(fmt.Sprint("custom ", customFormats.Add(1)), encode, decode)
}

var customFormats atomic.Int64

func named[T any](format string, encode func(T) ([]byte, error), decode func([]byte) (T, error)) Serde[T] {
	return Serde[T]{format: format, encode: encode, decode: decode}
}

// String names the serde's format. Serdes of one type that have the same name
// write the same bytes. Each call of [New] makes up another name.
func (s Serde[T]) String() string { return s.format }

// IsZero reports whether s lacks its functions.
func (s Serde[T]) IsZero() bool { return s.encode == nil || s.decode == nil }

// Encode returns the bytes of v. They are nil only for null.
func (s Serde[T]) Encode(v T) ([]byte, error) {
	if s.encode == nil {
		return nil, errMissing
	}
	data, err := s.encode(v)
	if err != nil {
		return nil, err
	}
	if data == nil && !s.nullable {
		data = []byte{}
	}
	return data, nil
}

// Decode returns the value that data holds. Nil data is null.
func (s Serde[T]) Decode(data []byte) (v T, err error) {
	switch {
	case s.decode == nil:
		return v, errMissing
	case data == nil && !s.nullable:
		return v, ErrNull
	}
	return s.decode(data)
}
