package streams

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
	"github.com/semel-stream/semel/streams/serde"
)

// Regroup aggregates a table's rows by another key, through a repartition topic
// named after the store. When a row changes, its old value is subtracted from
// its old group, and then the new value is added to its new group: one update
// if they are the same group, else two. A null group leaves the row out.
//
// The rules for results are those of [Aggregate].
func Regroup[K, V, G, A any](t Table[K, V], store Store[G, A], groupOf func(K, V) (G, error), add, subtract func(group G, value V, sum A) (A, error)) Table[G, A] {
	n := storeNode("Regroup", t.graph, store)
	t.needValueSerde(n)
	t.retract(n)
	moves := Stream[G, change[V]]{port: groupChanges(t, store, groupOf), keys: store.keys, values: changeSerde(t.values)}.
		through(&graph.Node{Op: n.Op, Name: n.Name, Caller: n.Caller})

	present := presence[A]()
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		update := updateSums(w, store)
		return []graph.Handler{input(w, func(r Record[G, change[V]]) error {
			key, err := store.encodeKey(r.Key)
			if err != nil {
				return err
			}
			return update(with(r, r.Key, adder[A](func(sum Opt[A]) (_ Opt[A], err error) {
				if old := r.Value.old; old.Valid && sum.Valid {
					sum.Value, err = subtract(r.Key, old.Value, sum.Value)
					if !present(sum.Value).Valid {
						sum.Value = *new(A)
					}
				}
				if added := r.Value.new; added.Valid && err == nil {
					sum.Value, err = add(r.Key, added.Value, sum.Value)
					sum.Valid = true
				}
				return sum, err
			})), key)
		})}, nil
	}
	return storedTable(attach(n, moves.port), store)
}

// groupChanges keys each change of t by the groups that it touches.
func groupChanges[K, V, G, A any](t Table[K, V], store Store[G, A], groupOf func(K, V) (G, error)) port {
	nullGroup := nullTest[G]()
	find := func(key K, value Opt[V]) (group G, encoded []byte, err error) {
		if !value.Valid {
			return group, nil, nil
		}
		if group, err = groupOf(key, value.Value); err != nil || nullGroup(group) {
			return group, nil, err
		}
		encoded, err = store.encodeKey(group)
		return group, encoded, err
	}
	return step(newNode("GroupBy", store.Name()), t.port, func(_ *task.Task, emit Emit[G, change[V]]) Emit[K, change[V]] {
		return func(r Record[K, change[V]]) error {
			c := r.Value
			if c.stale {
				return nil
			}
			from, fromBytes, errFrom := find(r.Key, c.old)
			to, toBytes, errTo := find(r.Key, c.new)
			err := cmp.Or(errFrom, errTo)
			if err == nil && fromBytes != nil && toBytes != nil && bytes.Equal(fromBytes, toBytes) {
				return emit(with(r, to, c))
			}
			if err == nil && fromBytes != nil {
				err = emit(with(r, from, change[V]{old: c.old}))
			}
			if err == nil && toBytes != nil {
				err = emit(with(r, to, change[V]{new: c.new}))
			}
			return err
		}
	})
}

// The last byte of an encoded change says what it holds. The first three are
// Java's.
const (
	holdsOld byte = iota
	holdsNew
	holdsBoth
	holdsNeither
)

var errBadChange = errors.New("it is not a table's change; the internal topic holds records of another step")

func changeSerde[V any](plain serde.Serde[V]) serde.Serde[change[V]] {
	values := serde.Nullable(plain)
	encode := func(c change[V]) ([]byte, error) {
		added, errNew := values.Encode(c.new)
		old, errOld := values.Encode(c.old)
		switch err := cmp.Or(errNew, errOld); {
		case err != nil:
			return nil, err
		case added == nil && old == nil:
			return []byte{holdsNeither}, nil
		case added == nil:
			return append(old, holdsOld), nil
		case old == nil:
			return append(added, holdsNew), nil
		}
		return slices.Concat(binary.AppendVarint(nil, int64(len(added))), added, old, []byte{holdsBoth}), nil
	}
	decode := func(data []byte) (c change[V], err error) {
		if len(data) == 0 {
			return c, errBadChange
		}
		var added, old []byte
		switch body := data[:len(data)-1]; data[len(body)] {
		case holdsNeither:
		case holdsOld:
			old = body
		case holdsNew:
			added = body
		case holdsBoth:
			size, n := binary.Varint(body)
			if n <= 0 || size < 0 || size > int64(len(body)-n) {
				return c, errBadChange
			}
			added, old = body[n:][:size], body[n:][size:]
		default:
			return c, errBadChange
		}
		if c.new, err = values.Decode(added); err == nil {
			c.old, err = values.Decode(old)
		}
		return c, err
	}
	return serde.New(encode, decode)
}
