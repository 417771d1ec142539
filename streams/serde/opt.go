package serde

import "fmt"

// An Opt is a value or null. The zero Opt is null.
type Opt[T any] struct {
	Value T
	Valid bool // false for null
}

// Some returns an Opt that holds v.
func Some[T any](v T) Opt[T] { return Opt[T]{v, true} }

// Get returns the value, and whether there is one.
func (o Opt[T]) Get() (T, bool) { return o.Value, o.Valid }

// Or returns the value, or fallback for null.
func (o Opt[T]) Or(fallback T) T {
	if o.Valid {
		return o.Value
	}
	return fallback
}

// IsNull reports whether o holds no value.
func (o Opt[T]) IsNull() bool { return !o.Valid }

// String prints the value, or "null".
func (o Opt[T]) String() string {
	if !o.Valid {
		return "null"
	}
	return fmt.Sprint(o.Value)
}

// Nullable extends s to null.
func Nullable[T any](s Serde[T]) Serde[Opt[T]] {
	if s.IsZero() {
		return Serde[Opt[T]]{}
	}
	return Serde[Opt[T]]{
		format:    "nullable " + s.format,
		nullable:  true,
		partition: s.partition,
		encode: func(o Opt[T]) ([]byte, error) {
			if !o.Valid {
				return nil, nil
			}
			return s.Encode(o.Value)
		},
		decode: func(data []byte) (Opt[T], error) {
			if data == nil {
				return Opt[T]{}, nil
			}
			v, err := s.Decode(data)
			return Opt[T]{v, err == nil}, err
		},
	}
}
