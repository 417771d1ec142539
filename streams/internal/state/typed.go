package state

import (
	"fmt"
	"reflect"
	"time"

	"github.com/semel-stream/semel/streams/serde"
)

// Typed reads and writes a Store's values as V.
//
// User code can change in place whatever it is handed. So a value is encoded
// when it is put, and is cached in decoded form only if a copy of it shares no
// memory with it. Any other value is decoded afresh for each reader.
type Typed[V any] struct {
	*Store
	serde    serde.Serde[V]
	remember bool
}

// NewTyped returns a typed view of s.
func NewTyped[V any](s *Store, values serde.Serde[V]) Typed[V] {
	t := reflect.TypeFor[V]()
	// A lone number decodes faster than it can be boxed.
	compound := t.Kind() == reflect.Struct || t.Kind() == reflect.Array
	return Typed[V]{s, values, compound && Immutable(t)}
}

// Get returns the value of key and its timestamp, and whether there is one.
func (t Typed[V]) Get(key []byte) (v V, time int64, ok bool, err error) {
	e, err := t.load(key, t.remember)
	if err != nil || e.value == nil {
		return v, 0, false, err
	}
	if t.remember {
		if v, ok := e.decoded.(V); ok {
			return v, e.time, true, nil
		}
	}
	if v, err = t.Decode(e.value); err != nil {
		return v, 0, false, err
	}
	if t.remember {
		t.set(e, e.value, e.time, v)
	}
	return v, e.time, true, nil
}

// Decode decodes a value that a scan returned.
func (t Typed[V]) Decode(value []byte) (V, error) {
	v, err := t.serde.Decode(value)
	if err != nil {
		err = fmt.Errorf("decoding a value of store %q: %w", t.Shard.Spec.Name, err)
	}
	return v, err
}

// Put stages v for key. It reports false if v is null, which deletes the key.
func (t Typed[V]) Put(key []byte, v V, time int64) (stored bool, err error) {
	value, err := t.serde.Encode(v)
	if err != nil {
		return false, fmt.Errorf("encoding a value for store %q: %w", t.Shard.Spec.Name, err)
	}
	var decoded any
	if t.remember && value != nil {
		decoded = v
	}
	t.put(Write{key, value, time}, decoded)
	return value != nil, nil
}

// Delete stages the removal of key.
func (t Typed[V]) Delete(key []byte, time int64) { t.put(Write{Key: key, Time: time}, nil) }

// Immutable reports whether nothing can be changed through a copy of a t.
func Immutable(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	case reflect.Array:
		return Immutable(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return true
		}
		for field := range t.Fields() {
			if !Immutable(field.Type) {
				return false
			}
		}
	}
	return true
}
