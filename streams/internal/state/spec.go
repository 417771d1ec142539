// Package state keeps the stores of one instance.
//
// A [Shard] is the committed contents of one partition of a store, in Pebble.
// A [Store] is a task's view of a shard: its staged writes and a cache on top.
// Keys are ordered bytes, and every value has a timestamp.
package state

import "github.com/twmb/franz-go/pkg/kgo"

// A Write sets a key, or deletes it if Value is nil.
type Write struct {
	Key, Value []byte
	Time       int64 // Unix milliseconds
}

// A Spec describes a store.
type Spec struct {
	Name     string
	InMemory bool
	// Scanned says that the task reads ranges of keys for most records.
	Scanned bool

	// Changelog is the topic that restores the store. The planner names it,
	// unless it is Borrowed.
	Changelog string
	// Borrowed says that Changelog is an input topic, which is never written.
	// A task's store then follows the offsets that the task has committed.
	Borrowed bool
	// Global says that each instance loads every partition of a borrowed
	// changelog into one shard, which tasks only read.
	Global bool

	// ToLog returns the changelog record for a write, or false for none.
	// Nil means the write as it is.
	ToLog func(Write) (Write, bool)
	// FromLog turns a changelog record into writes. Nil means the record as
	// it is. It is called from many goroutines.
	FromLog func(r *kgo.Record, put func(Write)) error
}

// PrefixEnd returns the first key after all that start with prefix, or nil if
// there is none.
func PrefixEnd(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return append(prefix[:i:i], prefix[i]+1)
		}
	}
	return nil
}

// A Span is the keys from From up to, but not including, To. Nil is unbounded.
type Span struct {
	From, To []byte
	Reverse  bool
}

// Prefix returns the span of keys that start with prefix.
func Prefix(prefix []byte) Span { return Span{From: prefix, To: PrefixEnd(prefix)} }
