package streams

import (
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/serde"
)

// A Record is what flows between steps.
type Record[K, V any] struct {
	Key   K
	Value V
	// Time is the event's time. Kafka keeps it to the millisecond.
	Time    time.Time
	Headers []Header
}

// A Header is a record header: a string Key and a []byte Value.
type Header = kgo.RecordHeader

// A KeyValue is a key with its value.
type KeyValue[K, V any] struct {
	Key   K
	Value V
}

// An Opt is a value or null. Make one with [serde.Some].
type Opt[T any] = serde.Opt[T]

// A Position is the place of a record in a topic.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// An Emit passes a record to the following steps, which have run by the time
// it returns. After an error the input record fails, even if the error is
// dropped.
type Emit[K, V any] func(Record[K, V]) error

// with returns a record with r's time and headers.
func with[K, V, K2, V2 any](r Record[K, V], key K2, value V2) Record[K2, V2] {
	return Record[K2, V2]{key, value, r.Time, r.Headers}
}

// at returns r with another time.
func (r Record[K, V]) at(ms int64) Record[K, V] {
	r.Time = time.UnixMilli(ms)
	return r
}

// presence returns a function that wraps a value in an Opt, which is null if
// the value itself is.
func presence[T any]() func(T) Opt[T] {
	isNull := nullTest[T]()
	return func(v T) Opt[T] { return Opt[T]{Value: v, Valid: !isNull(v)} }
}

// nullTest returns a function that reports whether a T is a null Opt.
func nullTest[T any]() func(T) bool {
	type nullable interface{ IsNull() bool }
	if reflect.TypeFor[T]().PkgPath() != reflect.TypeFor[Opt[bool]]().PkgPath() {
		return func(T) bool { return false }
	}
	return func(v T) bool {
		o, ok := any(v).(nullable)
		return ok && o.IsNull()
	}
}
