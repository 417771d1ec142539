package streams

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/subscription"
	"github.com/semel-stream/semel/streams/serde"
)

// JoinForeignKey joins each left row with the right row that foreignKey names,
// and keeps the results in store under the left key. A change to either row
// updates the result, and a row whose foreign key is null or unknown has none.
//
// The tables need not have equal partitions. Rows meet through two internal
// topics named after the store, so a result follows a change by two commits,
// and one that is outdated by then is left out.
func JoinForeignKey[K, L, FK, R, V any](left Table[K, L], right Table[FK, R], store Store[K, V], foreignKey func(K, L) (Opt[FK], error), join func(K, L, R) (V, error)) Table[K, V] {
	joinFound := func(key K, l L, r Opt[R]) (V, error) { return join(key, l, r.Value) }
	return foreignJoin[K, L, FK, R, V]{innerJoin, left, right, store, foreignKey, joinFound}.add("JoinForeignKey")
}

// LeftJoinForeignKey is [JoinForeignKey] with a result for every left row.
func LeftJoinForeignKey[K, L, FK, R, V any](left Table[K, L], right Table[FK, R], store Store[K, V], foreignKey func(K, L) (Opt[FK], error), join func(K, L, Opt[R]) (V, error)) Table[K, V] {
	return foreignJoin[K, L, FK, R, V]{leftJoin, left, right, store, foreignKey, join}.add("LeftJoinForeignKey")
}

type foreignJoin[K, L, FK, R, V any] struct {
	kind       joinKind
	left       Table[K, L]
	right      Table[FK, R]
	store      Store[K, V]
	foreignKey func(K, L) (Opt[FK], error)
	join       func(K, L, Opt[R]) (V, error)
}

type message = subscription.Message

func (j foreignJoin[K, L, FK, R, V]) add(op string) Table[K, V] {
	n := storeNode(op, j.left.graph, j.store)
	j.left.needValueSerde(n)
	j.right.needValueSerde(n)
	j.left.retract(n)
	messages := serde.New(subscription.Encode, subscription.Decode)
	helper := func(op string, build func(*graph.Wiring) ([]graph.Handler, error)) *graph.Node {
		return &graph.Node{Op: op, Name: n.Name, Caller: n.Caller, Build: build}
	}

	requests := helper(op, j.subscribe)
	requests.Suffix, requests.Read = "-subscription-registration-topic", NewTopic("", serde.Nullable(j.right.keys), messages).read

	answers := helper("Subscriptions", j.answer)
	answers.Owns, answers.Copartition = []*state.Spec{{Name: n.Name + "-subscriptions"}}, true

	replies := helper(op, func(w *graph.Wiring) ([]graph.Handler, error) {
		return []graph.Handler{input(w, func(r Record[[]byte, message]) error { return sendMessage(w, r.Value.Partition, r) })}, nil
	})
	replies.Suffix, replies.Read = "-subscription-response-topic", NewTopic("", j.left.keys, messages).read

	n.Build, n.Copartition = j.resolve, true
	answered := attach(answers, attach(requests, j.left.port), j.right.port)
	return storedTable(attach(n, attach(replies, answered), j.left.port), j.store)
}

func sendMessage(w *graph.Wiring, partition int32, r Record[[]byte, message]) error {
	value, err := subscription.Encode(r.Value)
	if err != nil {
		return err
	}
	return w.Task.Send(w.Node.Topic, partition, r.Key, value, r.Time.UnixMilli(), r.Headers)
}

// encodeForeignKey returns nil if the row or its foreign key is null.
func (j foreignJoin[K, L, FK, R, V]) encodeForeignKey(key K, value Opt[L]) ([]byte, error) {
	if !value.Valid {
		return nil, nil
	}
	foreign, err := j.foreignKey(key, value.Value)
	if err != nil || !foreign.Valid {
		return nil, err
	}
	return j.right.keys.Encode(foreign.Value)
}

func (j foreignJoin[K, L, FK, R, V]) hash(value Opt[L]) (subscription.Hash, error) {
	if !value.Valid {
		return subscription.Hash{}, nil
	}
	data, err := j.left.values.Encode(value.Value)
	return subscription.HashOf(data), err
}

// subscribe turns the left table's changes into requests. Every change asks for
// a reply, since it outdates any that is on its way. Java's inner join asks for
// some only if there is a right row, and can keep a stale result for that.
func (j foreignJoin[K, L, FK, R, V]) subscribe(w *graph.Wiring) ([]graph.Handler, error) {
	return []graph.Handler{input(w, func(r Record[K, change[L]]) error {
		c := r.Value
		if c.stale || !c.old.Valid && !c.new.Valid {
			return nil
		}
		key, errKey := j.left.keys.Encode(r.Key)
		from, errFrom := j.encodeForeignKey(r.Key, c.old)
		to, errTo := j.encodeForeignKey(r.Key, c.new)
		hash, errHash := j.hash(c.new)
		if err := cmp.Or(errKey, errFrom, errTo, errHash); err != nil {
			return err
		}
		send := func(foreign []byte, flags subscription.Flags) error {
			partition, err := w.Task.Choose(w.Node.Topic, j.right.keys.Partitioner(), foreign)
			if err != nil {
				return err
			}
			return sendMessage(w, partition, with(r, foreign, message{Flags: flags, Hash: hash, Partition: w.Task.ID.Partition, Body: key}))
		}
		flags := subscription.Subscribe | subscription.Reply
		switch moved := from != nil && (to == nil || !bytes.Equal(from, to)); {
		case moved && to == nil && j.kind == innerJoin:
			return send(from, subscription.Reply)
		case moved:
			if err := send(from, 0); err != nil {
				return err
			}
		case j.kind == innerJoin:
			flags |= subscription.Quiet
		}
		return send(to, flags)
	})}, nil
}

// answer keeps the subscriptions, and replies to requests and to the right
// table's changes.
func (j foreignJoin[K, L, FK, R, V]) answer(w *graph.Wiring) ([]graph.Handler, error) {
	subscriptions, getRight := w.Task.Store(w.Node.Owns[0].Name), j.right.open(w.Task)
	emit, rows := output[[]byte, message](w, 0), serde.Nullable(j.right.values)
	reply := func(to Record[[]byte, message], flags subscription.Flags, row []byte) error {
		if row != nil {
			flags |= subscription.Found
		}
		return emit(with(to, to.Value.Body, message{Flags: flags, Hash: to.Value.Hash, Partition: to.Value.Partition, Body: row}))
	}

	request := func(r Record[Opt[FK], message]) error {
		m, at := r.Value, r.Time.UnixMilli()
		var found row[R]
		if r.Key.Valid {
			foreign, err := j.right.keys.Encode(r.Key.Value)
			write := state.Write{Key: subscription.StoreKey(foreign, m.Body), Time: at}
			if err == nil && m.Flags&subscription.Subscribe != 0 {
				write.Value, err = subscription.Encode(m)
			}
			if err == nil {
				found, err = getRight.latest(r.Key.Value)
			}
			if err != nil {
				return err
			}
			subscriptions.Put(write)
		}
		if m.Flags&subscription.Reply == 0 {
			return nil
		}
		at = max(at, found.timeIfAny())
		found.Valid = found.Valid && m.Flags&subscription.Subscribe != 0
		row, err := rows.Encode(found.Opt)
		if err != nil {
			return err
		}
		return reply(with(r, []byte(nil), m).at(at), m.Flags&subscription.Quiet, row)
	}

	rightChanged := func(r Record[FK, change[R]]) error {
		if r.Value.stale {
			return nil
		}
		foreign, row, err := encodeRecord(j.right.keys, rows, with(r, r.Key, r.Value.new))
		if err != nil {
			return err
		}
		for stored, err := range subscriptions.Scan(state.Prefix(subscription.StoreKey(foreign, nil))) {
			var m message
			if err == nil {
				m, err = subscription.Decode(stored.Value)
			}
			if err == nil {
				err = reply(with(r, []byte(nil), m), 0, row)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return []graph.Handler{input(w, request), input(w, rightChanged)}, nil
}

// resolve joins each reply with the left row, if that is still the one that
// asked.
func (j foreignJoin[K, L, FK, R, V]) resolve(w *graph.Wiring) ([]graph.Handler, error) {
	getLeft, put := j.left.open(w.Task), writeTable(w, j.store, true)
	getResult := storedTable(port{}, j.store).open(w.Task)
	return []graph.Handler{input(w, func(r Record[K, message]) error {
		m := r.Value
		left, err := getLeft.latest(r.Key)
		if err != nil {
			return err
		}
		if hash, err := j.hash(left.Opt); err != nil || hash != m.Hash {
			return err
		}
		right := Opt[R]{Valid: m.Flags&subscription.Found != 0}
		if right.Valid {
			if right.Value, err = j.right.values.Decode(m.Body); err != nil {
				return fmt.Errorf("decoding the right row: %w", err)
			}
		}
		result := Opt[V]{Valid: left.Valid && (right.Valid || j.kind == leftJoin)}
		if result.Valid {
			if result.Value, err = j.join(r.Key, left.Value, right); err != nil {
				return err
			}
		} else if m.Flags&subscription.Quiet != 0 {
			if before, err := getResult.latest(r.Key); err != nil || !before.Valid {
				return err
			}
		}
		return put(with(r, r.Key, result))
	}), ignore[K, change[L]]()}, nil
}
