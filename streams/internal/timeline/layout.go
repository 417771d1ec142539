// Package timeline keeps entries by key and time in a state store, so that they
// can be read for one key or swept in time order. Windows, sessions, joins,
// buffers and versions are all kept this way.
//
// What expires is deleted by the task, through the changelog. So the bytes do
// not depend on any retention setting, and the changelog needs no time limit,
// which would take open windows with it when old input is replayed.
package timeline

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/state"
)

// Forever is later than any entry.
const Forever int64 = math.MaxInt64 - 1

// The first byte of a store key; see docs/streams-formats.md.
const (
	tagEntry = 'e'
	tagIndex = 'i'
	tagMark  = 'm'
)

// A Slot is the place of an entry. Its numbers are never negative.
type Slot struct {
	Key  []byte
	Time int64
	// Extra tells apart entries with the same key and time.
	Extra int64
}

// A Layout is the number of bytes that a Slot's Extra takes.
type Layout int

const (
	// Timed has no Extra.
	Timed Layout = 0
	// Sequenced has a sequence number, as in Java's window stores.
	Sequenced Layout = 4
	// Spanned has a session's start after its end, as in Java's.
	Spanned Layout = 8
)

const timeBytes = 8

func appendTime(b []byte, time int64) []byte { return binary.BigEndian.AppendUint64(b, uint64(time)) }
func readTime(b []byte) int64                { return int64(binary.BigEndian.Uint64(b)) }

func (l Layout) appendExtra(b []byte, extra int64) []byte {
	var wide [8]byte
	binary.BigEndian.PutUint64(wide[:], uint64(extra))
	return append(b, wide[8-l:]...)
}

func (l Layout) readExtra(b []byte) int64 {
	var wide [8]byte
	copy(wide[8-l:], b)
	return readTime(wide[:])
}

// keyHeadBytes is the tag and the key's length.
const keyHeadBytes = 5

func keyPrefix(key []byte) []byte {
	b := append(make([]byte, 0, keyHeadBytes+len(key)+2*timeBytes), tagEntry)
	return append(binary.BigEndian.AppendUint32(b, uint32(len(key))), key...)
}

// Key returns the store key of an entry.
func (l Layout) Key(s Slot) []byte {
	return l.appendExtra(appendTime(keyPrefix(s.Key), s.Time), s.Extra)
}

// LogKey returns the key that an entry has in the changelog.
func (l Layout) LogKey(s Slot) []byte { return l.Key(s)[keyHeadBytes:] }

// Slot is the inverse of Key.
func (l Layout) Slot(storeKey []byte) Slot { return l.split(storeKey[keyHeadBytes:]) }

func (l Layout) split(logKey []byte) Slot {
	end := len(logKey) - timeBytes - int(l)
	return Slot{logKey[:end:end], readTime(logKey[end:]), l.readExtra(logKey[end+timeBytes:])}
}

// Span returns a key's entries with times from from to to, both included.
func Span(key []byte, from, to int64) state.Span {
	return state.Span{From: appendTime(keyPrefix(key), max(from, 0)), To: appendTime(keyPrefix(key), max(min(to, Forever)+1, 0))}
}

// Entries returns the span of all entries, by key and then time.
func Entries() state.Span { return state.Prefix([]byte{tagEntry}) }

// indexKey sorts slots in the order that Java emits them.
func (l Layout) indexKey(s Slot) []byte {
	b := appendTime(append(make([]byte, 0, 1+2*timeBytes+len(s.Key)), tagIndex), s.Time)
	if l == Spanned {
		return append(l.appendExtra(b, s.Extra), s.Key...)
	}
	return l.appendExtra(append(b, s.Key...), s.Extra)
}

func (l Layout) indexSlot(indexKey []byte) Slot {
	time, rest := readTime(indexKey[1:]), indexKey[1+timeBytes:]
	if l == Spanned {
		return Slot{rest[l:], time, l.readExtra(rest)}
	}
	end := len(rest) - int(l)
	return Slot{rest[:end:end], time, l.readExtra(rest[end:])}
}

// Spec describes a store with this layout. Its index is not logged, but is
// rebuilt from the entries.
func (l Layout) Spec(name string) *state.Spec { return l.spec(name, true) }

func (l Layout) spec(name string, indexed bool) *state.Spec {
	return &state.Spec{
		Name: name, Scanned: true,
		ToLog: func(w state.Write) (state.Write, bool) {
			switch w.Key[0] {
			case tagEntry:
				w.Key = w.Key[keyHeadBytes:]
			case tagMark:
				w.Key = w.Key[1:]
			default:
				return w, false
			}
			return w, true
		},
		FromLog: func(r *kgo.Record, put func(state.Write)) error {
			at := r.Timestamp.UnixMilli()
			if isMark(r.Key, r.Value) {
				put(state.Write{Key: markKey(MarkName(r.Key)), Value: r.Value, Time: at})
				return nil
			}
			if len(r.Key) < timeBytes+int(l) {
				return fmt.Errorf("key %q is too short to hold a time; the topic belongs to another kind of store", r.Key)
			}
			s := l.split(r.Key)
			put(state.Write{Key: l.Key(s), Value: r.Value, Time: at})
			if indexed {
				index := state.Write{Key: l.indexKey(s), Time: at}
				if r.Value != nil {
					index.Value = []byte{}
				}
				put(index)
			}
			return nil
		},
	}
}
