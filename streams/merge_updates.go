package streams

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/task"
)

// MergeUpdates passes on only the last change of each key in each commit, as
// Java's record cache does. It needs no store, but which changes remain depends
// on timing. Joins see the rows as they were last emitted.
func (t Table[K, V]) MergeUpdates() Table[K, V] {
	n, keys := t.holdingNode("MergeUpdates", ""), t.keys
	buffer := func(tk *task.Task) *mergeBuffer[K, V] { return task.Local[mergeBuffer[K, V]](tk, n) }
	p := step(n, t.port, func(tk *task.Task, emit Emit[K, change[V]]) Emit[K, change[V]] {
		b := buffer(tk)
		tk.BeforeCommit(func() error { return b.flush(tk, emit) })
		return func(r Record[K, change[V]]) error {
			key, err := keys.Encode(r.Key)
			if err == nil {
				b.add(tk, string(key), r)
			}
			return err
		}
	})
	return t.heldBack(p, func(tk *task.Task) func(K) (Opt[change[V]], error) {
		b := buffer(tk)
		return func(key K) (Opt[change[V]], error) {
			k, err := keys.Encode(key)
			r, ok := b.last[string(k)]
			return Opt[change[V]]{Value: r.Value, Valid: ok}, err
		}
	})
}

// A mergeBuffer is the changes of one table in one task since the last commit.
type mergeBuffer[K, V any] struct {
	order []string
	last  map[string]Record[K, change[V]]
}

func (b *mergeBuffer[K, V]) add(t *task.Task, key string, r Record[K, change[V]]) {
	if b.last == nil {
		b.last = make(map[string]Record[K, change[V]])
	}
	if before, ok := b.last[key]; ok {
		r.Value.old = before.Value.old
		t.OnUndo(func() { b.last[key] = before })
	} else {
		b.order = append(b.order, key)
		t.OnUndo(func() {
			delete(b.last, key)
			b.order = b.order[:len(b.order)-1]
		})
	}
	b.last[key] = r
}

func (b *mergeBuffer[K, V]) flush(t *task.Task, emit Emit[K, change[V]]) error {
	for _, key := range b.order {
		r := b.last[key]
		delete(b.last, key)
		held := func() *kgo.Record { return &kgo.Record{Key: []byte(key)} }
		if err := t.Apart(held, func() error { return emit(r) }); err != nil {
			return err
		}
	}
	b.order = nil
	return nil
}
