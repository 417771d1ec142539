package state

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/codec"
)

// Produce appends batches that batch.Admit has passed.
type Produce struct {
	TransactionalID string
	// V2 adds each partition to the transaction as it is written (KIP-890).
	V2     bool
	Writes []Write
}

// Write is one partition's batch.
type Write struct {
	Topic     TopicID
	Partition int32
	Batch     batch.Batch
}

func (*Produce) kind() kind { return kindProduce }

func (p *Produce) code(c *codec.Coder) {
	codec.String(c, &p.TransactionalID)
	codec.Bool(c, &p.V2)
	codec.List(c, &p.Writes, func(c *codec.Coder, w *Write) {
		codec.ID(c, &w.Topic)
		codec.Int(c, &w.Partition)
		codec.View(c, (*[]byte)(&w.Batch))
	})
}

// encodedBytes is room enough for the command to be encoded in one piece.
func (p *Produce) encodedBytes() int {
	const overheadBytes = 32
	n := len(p.TransactionalID)
	for _, w := range p.Writes {
		n += overheadBytes + len(w.Batch)
	}
	return n
}

func (p *Produce) apply(s *State) Reply {
	results := make([]Result, len(p.Writes))
	// Partitions join the transaction first, so one record tells of them all.
	grown := false
	for i, w := range p.Writes {
		var added bool
		added, results[i].Err = p.enlist(s, w)
		grown = grown || added
	}
	if grown {
		s.logTxn(s.txns.get(p.TransactionalID))
	}
	for i, w := range p.Writes {
		if results[i].Err == nil {
			results[i] = p.write(s, w)
		}
	}
	return Reply{Results: results}
}

// enlist checks that the producer may write to the partition at all.
func (p *Produce) enlist(s *State, w Write) (added bool, _ *kerr.Error) {
	topic := s.topicsByID[w.Topic]
	part := topic.Partition(w.Partition)
	switch {
	case part == nil:
		return false, kerr.UnknownTopicOrPartition
	case IsInternal(topic.Name):
		return false, kerr.InvalidTopicException
	case !w.Batch.IsWhole() || w.Batch.IsControl() || w.Batch.LastOffsetDelta() < 0:
		return false, kerr.InvalidRecord
	}
	id := w.Batch.Producer()
	if known := part.producers.get(id.ID); known != nil && id.Epoch < known.epoch {
		return false, kerr.InvalidProducerEpoch
	}
	if !w.Batch.IsTransactional() {
		return false, nil
	}
	return s.enlist(p.TransactionalID, id, TopicPartition{topic.Name, w.Partition}, p.V2)
}

func (p *Produce) write(s *State, w Write) Result {
	part, b := s.topicsByID[w.Topic].Partition(w.Partition), w.Batch
	offsets := part.Offsets()
	if id := b.Producer().ID; id >= 0 {
		known := part.producers.get(id)
		if first, ok := known.original(b); ok {
			return Result{Offset: first.offset, StartOffset: offsets.Start, AppendMs: first.appendMs}
		}
		// On a partition never written, nothing can have been forgotten: a
		// later sequence means that the first batch was refused (KAFKA-15591).
		mustBeFirst := offsets.End == 0 || p.V2 && b.IsTransactional()
		if err := known.checkSequence(b, mustBeFirst); err != nil {
			return Result{Err: err, StartOffset: offsets.Start}
		}
		if _, open := part.OpenTxn(id); open && !b.IsTransactional() {
			return Result{Err: kerr.InvalidTxnState, StartOffset: offsets.Start}
		}
	}
	written := s.append(part, b)
	return Result{Offset: written.offset, StartOffset: offsets.Start, AppendMs: written.appendMs}
}
