package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/semel-stream/semel/internal/broker/codec"
)

// table is a map whose rows are copied on write, so that a checkpoint can
// encode them at leisure while Apply goes on. The zero table is empty.
type table[K cmp.Ordered, V interface{ Clone() V }] struct {
	rows    map[K]row[V]
	freezes uint32
}

type row[V any] struct {
	value   V
	freezes uint32 // if fewer than the table's, a frozen copy shares value
}

// get returns a row that must not be changed, or nil.
func (t *table[K, V]) get(key K) V { return t.rows[key].value }

// edit returns a row that may be changed, or nil.
func (t *table[K, V]) edit(key K) V {
	r, ok := t.rows[key]
	if ok && r.freezes != t.freezes {
		return t.put(key, r.value.Clone())
	}
	return r.value
}

func (t *table[K, V]) put(key K, value V) V {
	if t.rows == nil {
		t.rows = map[K]row[V]{}
	}
	t.rows[key] = row[V]{value, t.freezes}
	return value
}

func (t *table[K, V]) delete(key K) { delete(t.rows, key) }

// all visits the rows in no order.
func (t *table[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key, r := range t.rows {
			if !yield(key, r.value) {
				return
			}
		}
	}
}

// where returns the keys of the rows that match, in order.
func (t *table[K, V]) where(match func(K, V) bool) []K {
	var keys []K
	for key, value := range t.all() {
		if match(key, value) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// freeze returns a copy that later edits do not reach.
func (t *table[K, V]) freeze() table[K, V] {
	t.freezes++
	return table[K, V]{rows: maps.Clone(t.rows)}
}

func (t *table[K, V]) code(c *codec.Coder, key func(*codec.Coder, *K), value func(*codec.Coder, *V)) {
	codec.Map(c, &t.rows, key, func(c *codec.Coder, r *row[V]) { value(c, &r.value) })
}
