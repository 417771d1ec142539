package state_test

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
)

// model is exactly-once at its plainest. It keeps everything that was ever
// written, each write pointing at its transaction, and answers every question
// by reading that history again.
type model struct {
	nowMs      int64
	names      map[state.TopicID]string
	logs       map[state.TopicPartition]*modelLog
	ids        map[string]*modelID
	commits    []modelCommit
	generation int32
	member     string
}

type modelLog struct {
	start, end int64
	writes     []modelWrite
}

type modelWrite struct {
	offset   int64
	producer batch.Producer
	batch    batch.Batch // nil for a marker
	txn      *modelTxn
}

type modelCommit struct {
	state.Offset
	txn *modelTxn
}

type modelID struct {
	producer, previous batch.Producer
	last               *modelTxn // nil since InitProducer
}

type modelTxn struct {
	beganMs            int64
	partitions         []state.TopicPartition
	committed, aborted bool
}

func (t *modelTxn) isOpen() bool    { return t != nil && !t.committed && !t.aborted }
func (t *modelTxn) isVisible() bool { return t == nil || t.committed }

// offsetsHome stands for whichever partition holds the group's offsets.
var offsetsHome = state.TopicPartition{Topic: state.OffsetsTopic}

func newModel() *model {
	return &model{names: map[state.TopicID]string{}, logs: map[state.TopicPartition]*modelLog{}, ids: map[string]*modelID{}}
}

// outcome is the part of a reply that the model predicts.
type outcome struct {
	err    *kerr.Error
	offset int64
	epoch  int16
}

func (m *model) apply(cmd state.Command) outcome {
	switch c := cmd.(type) {
	case *state.CreateTopic:
		if m.logs[state.TopicPartition{Topic: c.Name}] != nil {
			return outcome{err: kerr.TopicAlreadyExists}
		}
		m.names[c.ID] = c.Name
		for i := range c.Partitions {
			m.logs[state.TopicPartition{Topic: c.Name, Partition: i}] = new(modelLog)
		}
	case *state.DeleteTopic:
		name, ok := m.names[c.ID]
		if !ok {
			return outcome{err: kerr.UnknownTopicOrPartition}
		}
		delete(m.names, c.ID)
		delete(m.logs, state.TopicPartition{Topic: name})
		m.commits = slices.DeleteFunc(m.commits, func(c modelCommit) bool { return c.Topic == name })
	case *state.DeleteRecords:
		log := m.logs[state.TopicPartition{Topic: m.names[c.Cuts[0].Topic]}]
		if c.Cuts[0].Offset > log.end {
			return outcome{err: kerr.OffsetOutOfRange}
		}
		log.start = max(log.start, c.Cuts[0].Offset)
	case *state.PutGroup:
		m.generation, m.member = c.Roster.Generation, c.Roster.Members[0].ID
	case *state.Tick:
		for _, name := range slices.Sorted(maps.Keys(m.ids)) {
			if id := m.ids[name]; id.last.isOpen() && m.nowMs-id.last.beganMs > 400 {
				m.end(id, false, true)
			}
		}
	case *state.InitProducer:
		return m.initProducer(c)
	case *state.AddToTxn:
		id := m.ids[c.TransactionalID]
		if id.producer != c.Producer {
			return outcome{err: kerr.ProducerFenced}
		}
		m.add(id, c.Partitions[0])
		m.add(id, offsetsHome)
	case *state.EndTxn:
		return m.endTxn(c)
	case *state.Produce:
		return m.produce(c)
	case *state.CommitOffsets:
		return outcome{err: m.commitOffsets(c)}
	}
	return outcome{}
}

func (m *model) initProducer(c *state.InitProducer) outcome {
	id := m.ids[c.TransactionalID]
	switch {
	case id == nil:
		id = &modelID{producer: batch.Producer{ID: int64(len(m.ids))}, previous: batch.NoProducer}
		m.ids[c.TransactionalID] = id
	case c.Current == batch.NoProducer:
		if id.last.isOpen() {
			m.end(id, false, true)
		}
		id.producer.Epoch++
		id.previous = batch.NoProducer
	case c.Current == id.producer:
		m.end(id, false, true)
	case c.Current != id.previous || id.last.isOpen():
		return outcome{err: kerr.ProducerFenced}
	}
	id.last = nil
	return outcome{epoch: id.producer.Epoch}
}

func (m *model) add(id *modelID, tp state.TopicPartition) {
	if !id.last.isOpen() {
		id.last = &modelTxn{beganMs: m.nowMs}
	}
	if !slices.Contains(id.last.partitions, tp) {
		id.last.partitions = append(id.last.partitions, tp)
	}
}

func (m *model) end(id *modelID, commit, newEpoch bool) {
	if !id.last.isOpen() {
		id.last = new(modelTxn)
	}
	if newEpoch {
		id.previous = id.producer
		id.producer.Epoch++
	}
	id.last.committed, id.last.aborted = commit, !commit
	for _, tp := range id.last.partitions {
		if log := m.logs[tp]; log != nil {
			log.writes = append(log.writes, modelWrite{offset: log.end, producer: id.producer, txn: id.last})
			log.end++
		}
	}
}

func (m *model) endTxn(c *state.EndTxn) outcome {
	id := m.ids[c.TransactionalID]
	sameEnd := id.last != nil && !id.last.isOpen() && id.last.committed == c.Commit
	switch retry := c.V2 && c.Producer == id.previous; {
	case retry && sameEnd:
	case retry && id.last != nil && id.last.committed:
		return outcome{err: kerr.InvalidTxnState}
	case c.Producer != id.producer:
		return outcome{err: kerr.ProducerFenced}
	case id.last.isOpen() || c.V2 && !c.Commit:
		m.end(id, c.Commit, c.V2)
	case c.V2 || !sameEnd:
		return outcome{err: kerr.InvalidTxnState}
	}
	return outcome{epoch: id.producer.Epoch}
}

// enlist returns the transaction that a write belongs to, if any.
func (m *model) enlist(name string, p batch.Producer, tp state.TopicPartition, v2 bool) (*modelTxn, *kerr.Error) {
	id := m.ids[name]
	switch {
	case id == nil:
		return nil, nil
	case id.producer != p:
		return nil, kerr.InvalidProducerEpoch
	case v2:
		m.add(id, tp)
	case !id.last.isOpen() || !slices.Contains(id.last.partitions, tp):
		return nil, kerr.InvalidTxnState
	}
	return id.last, nil
}

func (m *model) produce(c *state.Produce) outcome {
	w := c.Writes[0]
	tp, p := state.TopicPartition{Topic: m.names[w.Topic], Partition: w.Partition}, w.Batch.Producer()
	log := m.logs[tp]
	if log == nil {
		return outcome{err: kerr.UnknownTopicOrPartition}
	}
	known := false
	var sent []modelWrite // at this epoch
	for _, earlier := range log.writes {
		if earlier.producer.ID != p.ID || p == batch.NoProducer {
			continue
		}
		if known = true; earlier.producer.Epoch > p.Epoch {
			return outcome{err: kerr.InvalidProducerEpoch}
		} else if earlier.producer == p && earlier.batch != nil {
			sent = append(sent, earlier)
		}
	}
	txn, err := m.enlist(c.TransactionalID, p, tp, c.V2)
	if err != nil {
		return outcome{err: err}
	}
	var next int32
	for _, earlier := range sent[max(0, len(sent)-5):] {
		if earlier.batch.BaseSequence() == w.Batch.BaseSequence() && earlier.batch.Count() == w.Batch.Count() {
			return outcome{offset: earlier.offset}
		}
		next = earlier.batch.BaseSequence() + earlier.batch.Count()
	}
	if p != batch.NoProducer && (known || c.V2 || log.end == 0) && w.Batch.BaseSequence() != next {
		return outcome{err: kerr.OutOfOrderSequenceNumber}
	}
	log.writes = append(log.writes, modelWrite{log.end, p, w.Batch, txn})
	log.end += int64(w.Batch.Count())
	return outcome{offset: log.end - int64(w.Batch.Count())}
}

func (m *model) commitOffsets(c *state.CommitOffsets) *kerr.Error {
	txn, err := m.enlist(c.TransactionalID, c.Producer, offsetsHome, c.V2)
	switch {
	case err != nil:
		return err
	case m.member == "":
		return kerr.GroupIDNotFound
	case c.MemberID != m.member:
		return kerr.UnknownMemberID
	case c.Generation != m.generation:
		return kerr.IllegalGeneration
	}
	m.commits = append(m.commits, modelCommit{c.Offsets[0], txn})
	return nil
}

func (m *model) committed(tp state.TopicPartition) (offset int64, pending bool) {
	offset = -1
	for _, c := range m.commits {
		if c.TopicPartition == tp && c.txn.isVisible() {
			offset = c.Offset.Offset
		}
		pending = pending || c.TopicPartition == tp && c.txn.isOpen()
	}
	return offset, pending
}

func (l *modelLog) offsets() partition.Offsets {
	for _, w := range l.writes {
		if w.txn.isOpen() {
			return partition.Offsets{Start: l.start, Stable: max(l.start, w.offset), End: l.end}
		}
	}
	return partition.Offsets{Start: l.start, Stable: l.end, End: l.end}
}

func (l *modelLog) consume(from int64, committedOnly bool) (records []statetest.Record) {
	limit := l.offsets().Visible(committedOnly)
	for _, w := range l.writes {
		if w.batch == nil || committedOnly && !w.txn.isVisible() {
			continue
		}
		_ = w.batch.Each(func(r *batch.Record) error {
			if offset := w.offset + r.Offset; offset >= from && offset < limit {
				records = append(records, statetest.Record{Offset: offset, Key: string(r.Key), Value: string(r.Value)})
			}
			return nil
		})
	}
	return records
}

// aborted lists the first offsets of the aborted transactions that reach into [from, to).
func (l *modelLog) aborted(from, to int64) (firsts []int64) {
	first := map[*modelTxn]int64{}
	for _, w := range l.writes {
		began, seen := first[w.txn]
		switch {
		case w.txn == nil || !w.txn.aborted:
		case w.batch != nil && !seen:
			first[w.txn] = w.offset
		case w.batch == nil && seen && began < to && w.offset >= from:
			firsts = append(firsts, began)
		}
	}
	slices.Sort(firsts)
	return firsts
}
