// Package codec is the binary form of commands, checkpoints and peer messages.
//
// One function describes a type in both directions: given an encoder it writes
// the fields it names, and given a decoder it fills them. So the two cannot
// drift apart. An encoder never changes a value.
//
// Integers are zigzag varints. Strings, bytes, lists and maps start with their
// length, and maps are in order of key.
package codec

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// ErrMalformed reports bytes that no encoder wrote.
var ErrMalformed = errors.New("malformed encoding")

// Coder encodes or decodes.
type Coder struct {
	buf      []byte // written so far, or left to read
	decoding bool
	failed   bool
}

// Append encodes what describe names after buf.
func Append(buf []byte, describe func(*Coder)) []byte {
	c := Coder{buf: buf}
	describe(&c)
	return c.buf
}

// Decode fills what describe names from the whole of data.
func Decode(data []byte, describe func(*Coder)) error {
	c := Coder{buf: data, decoding: true}
	describe(&c)
	if c.failed || len(c.buf) > 0 {
		return ErrMalformed
	}
	return nil
}

func (c *Coder) fail() { c.buf, c.failed = nil, true }

// take returns the next n bytes, or nil if there are not so many.
func (c *Coder) take(n int) []byte {
	if n > len(c.buf) {
		c.fail()
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}

// length codes a count of things that each take at least a byte.
func (c *Coder) length(n int) int {
	Int(c, &n)
	if c.decoding && (n < 0 || n > len(c.buf)) {
		c.fail()
		return 0
	}
	return n
}

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint32 | ~uint64
}

// Int codes an integer.
func Int[T integer](c *Coder, v *T) {
	if !c.decoding {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
		return
	}
	n, size := binary.Varint(c.buf)
	if size <= 0 || int64(T(n)) != n {
		c.fail()
		return
	}
	*v, c.buf = T(n), c.buf[size:]
}

// Bool codes a flag.
func Bool(c *Coder, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if Int(c, &n); c.decoding {
		*v = n != 0
	}
}

// String codes a string.
func String(c *Coder, v *string) {
	if n := c.length(len(*v)); c.decoding {
		*v = string(c.take(n))
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// View codes bytes. Decoded, they are a part of the input.
func View(c *Coder, v *[]byte) {
	if n := c.length(len(*v)); c.decoding {
		*v = c.take(n)
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// Bytes codes bytes. Decoded, they are a copy.
func Bytes(c *Coder, v *[]byte) {
	if View(c, v); c.decoding {
		*v = slices.Clone(*v)
	}
}

// ID codes a 16-byte identifier, with no length.
func ID[T ~[16]byte](c *Coder, v *T) {
	if c.decoding {
		copy((*v)[:], c.take(len(*v)))
	} else {
		c.buf = append(c.buf, (*v)[:]...)
	}
}

// List codes a slice.
func List[T any](c *Coder, v *[]T, element func(*Coder, *T)) {
	n := c.length(len(*v))
	for i := 0; i < n && !c.failed; i++ {
		if c.decoding {
			// Growing as elements arrive keeps a false count from costing memory.
			*v = append(*v, *new(T))
		}
		element(c, &(*v)[i])
	}
}

// Map codes a map whose keys have a natural order.
func Map[K cmp.Ordered, V any](c *Coder, m *map[K]V, key func(*Coder, *K), value func(*Coder, *V)) {
	MapFunc(c, m, cmp.Compare[K], key, value)
}

// MapFunc codes a map whose keys are ordered by compare. Decoded, it is not nil.
func MapFunc[K comparable, V any](c *Coder, m *map[K]V, compare func(a, b K) int, key func(*Coder, *K), value func(*Coder, *V)) {
	n := c.length(len(*m))
	if !c.decoding {
		for _, k := range slices.SortedFunc(maps.Keys(*m), compare) {
			v := (*m)[k]
			key(c, &k)
			value(c, &v)
		}
		return
	}
	*m = map[K]V{}
	for i := 0; i < n && !c.failed; i++ {
		var (
			k K
			v V
		)
		key(c, &k)
		value(c, &v)
		(*m)[k] = v
	}
}

// Pointer returns the function that codes a non-nil *T, given T's own method.
func Pointer[T any](method func(*T, *Coder)) func(*Coder, **T) {
	return func(c *Coder, p **T) {
		if c.decoding {
			*p = new(T)
		}
		method(*p, c)
	}
}
