package streams

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/serde"
)

// MergeUpdates passes on only the last change of each key in each commit, as
// Java's record cache does. It needs no store, but which changes remain depends
// on timing. Joins see the rows as they were last emitted.
func (t Table[K, V]) MergeUpdates() Table[K, V] {
	n, keys := t.holdingNode("MergeUpdates", ""), t.keys
	buffer := func(tk *task.Task) *mergeBuffer[K, V] { return task.Local[mergeBuffer[K, V]](tk, n) }
	p := step(n, t.port, func(tk *task.Task, emit Emit[K, change[V]]) Emit[K, change[V]] {
		b := buffer(tk)
		b.index, b.save = make(map[string]int), task.Journal(tk, b.undo)
		tk.BeforeCommit(func() error { return b.flush(tk, emit) })
		return func(r Record[K, change[V]]) error {
			key, err := keys.Encode(r.Key)
			if err == nil {
				b.add(key, r)
			}
			return err
		}
	})
	return t.heldBack(p, func(tk *task.Task) func(K) (Opt[change[V]], error) {
		b := buffer(tk)
		return func(key K) (Opt[change[V]], error) {
			k, err := keys.Encode(key)
			if i, ok := b.index[string(k)]; ok {
				return serde.Some(b.changes[i].Value), err
			}
			return Opt[change[V]]{}, err
		}
	})
}

// A mergeBuffer is the changes of one table in one task since the last commit.
type mergeBuffer[K, V any] struct {
	changes []keyedChange[K, V] // in the order of each key's first
	index   map[string]int
	save    func(replaced[K, V])
}

type keyedChange[K, V any] struct {
	key string
	Record[K, change[V]]
}

// replaced is the change that an index held, or that it was new.
type replaced[K, V any] struct {
	index  int
	isNew  bool
	before Record[K, change[V]]
}

func (b *mergeBuffer[K, V]) add(key []byte, r Record[K, change[V]]) {
	if i, ok := b.index[string(key)]; ok {
		last := &b.changes[i].Record
		b.save(replaced[K, V]{index: i, before: *last})
		r.Value.old = last.Value.old
		*last = r
		return
	}
	b.save(replaced[K, V]{index: len(b.changes), isNew: true})
	c := keyedChange[K, V]{string(key), r}
	b.index[c.key], b.changes = len(b.changes), append(b.changes, c)
}

func (b *mergeBuffer[K, V]) undo(r replaced[K, V]) {
	if !r.isNew {
		b.changes[r.index].Record = r.before
		return
	}
	delete(b.index, b.changes[r.index].key)
	b.changes = b.changes[:r.index]
}

func (b *mergeBuffer[K, V]) flush(t *task.Task, emit Emit[K, change[V]]) error {
	for i := range b.changes {
		c := &b.changes[i]
		delete(b.index, c.key)
		held := func() *kgo.Record { return &kgo.Record{Key: []byte(c.key)} }
		if err := t.Apart(held, func() error { return emit(c.Record) }); err != nil {
			return err
		}
	}
	b.changes = make([]keyedChange[K, V], 0, len(b.changes))
	return nil
}
