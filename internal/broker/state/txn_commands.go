package state

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/codec"
)

// InitProducer gives a producer its identity. With a transactional id, it
// aborts what was left open and fences whoever held the id.
type InitProducer struct {
	TransactionalID string
	TimeoutMs       int32
	// Current is who the caller has been, if it is recovering (KIP-360).
	Current batch.Producer
}

func (*InitProducer) kind() kind { return kindInitProducer }

func (i *InitProducer) code(c *codec.Coder) {
	codec.String(c, &i.TransactionalID)
	codec.Int(c, &i.TimeoutMs)
	codeProducer(c, &i.Current)
}

func (i *InitProducer) apply(s *State) Reply {
	if i.TransactionalID == "" {
		return Reply{Producer: s.newProducer()}
	}
	t := s.txns.edit(i.TransactionalID)
	ongoing := t != nil && t.Status == kmsg.TransactionStateOngoing
	switch {
	case t == nil:
		t = s.txns.put(i.TransactionalID, &Txn{ID: i.TransactionalID, Producer: s.newProducer(), previous: batch.NoProducer, retiredID: -1})
	case i.Current == batch.NoProducer:
		// The abort takes an epoch of its own. Were the new owner just one
		// ahead, the zombie's EndTxn would look like a retry under v2.
		if ongoing {
			s.finish(t, false, true)
		}
		s.nextEpoch(t)
		t.previous = batch.NoProducer
	case i.Current == t.Producer && ongoing:
		s.finish(t, false, true)
	case i.Current == t.Producer:
		s.nextEpoch(t)
	case i.Current != t.previous || ongoing:
		// Comparing before aborting keeps a zombie from hurting its successor.
		return Refuse(kerr.ProducerFenced, "producer %v was replaced by %v", i.Current, t.Producer)
	}
	t.Status, t.TimeoutMs, t.StartedWallMs, t.changedAtMs = kmsg.TransactionStateEmpty, i.TimeoutMs, -1, s.elapsedMs
	s.logTxn(t)
	return Reply{Producer: t.Producer}
}

// AddToTxn announces partitions that a v1 transaction is going to write: all
// of them or none.
type AddToTxn struct {
	TransactionalID string
	Producer        batch.Producer
	Partitions      []TopicPartition
}

func (*AddToTxn) kind() kind { return kindAddToTxn }

func (a *AddToTxn) code(c *codec.Coder) {
	codec.String(c, &a.TransactionalID)
	codeProducer(c, &a.Producer)
	codec.List(c, &a.Partitions, codeTopicPartition)
}

func (a *AddToTxn) apply(s *State) Reply {
	results := make([]Result, len(a.Partitions))
	unknown := false
	for i, tp := range a.Partitions {
		if results[i].Err = kerr.OperationNotAttempted; s.partition(tp) == nil {
			results[i].Err, unknown = kerr.UnknownTopicOrPartition, true
		}
	}
	if unknown {
		return Reply{Results: results}
	}
	t := s.txns.edit(a.TransactionalID)
	if err := t.checkOwner(a.Producer); err != nil {
		return Reply{Err: err}
	}
	grown := false
	for _, tp := range a.Partitions {
		grown = s.add(t, tp, false) || grown
	}
	if grown {
		s.logTxn(t)
	}
	clear(results)
	return Reply{Results: results}
}

// EndTxn commits or aborts.
type EndTxn struct {
	TransactionalID string
	Producer        batch.Producer
	Commit          bool
	// V2 gives every transaction its own epoch, so that a request which
	// arrives late cannot touch the next one (KIP-890).
	V2 bool
}

func (*EndTxn) kind() kind { return kindEndTxn }

func (e *EndTxn) code(c *codec.Coder) {
	codec.String(c, &e.TransactionalID)
	codeProducer(c, &e.Producer)
	codec.Bool(c, &e.Commit)
	codec.Bool(c, &e.V2)
}

func (e *EndTxn) apply(s *State) Reply {
	t := s.txns.edit(e.TransactionalID)
	if e.V2 && t != nil && e.Producer == t.previous && e.Producer != batch.NoProducer {
		return e.retry(t)
	}
	if err := t.checkOwner(e.Producer); err != nil {
		return Reply{Err: err, Producer: batch.NoProducer}
	}
	switch {
	case t.Status == kmsg.TransactionStateOngoing:
	case e.V2 && !e.Commit:
		// The client cannot know whether a write is still on its way. An empty
		// abort raises the epoch against it.
		t.StartedWallMs = s.stamp.WallMs
	case !e.V2 && t.Status == e.outcome():
		return Reply{Producer: t.Producer}
	default:
		return Refuse(kerr.InvalidTxnState, "the transaction is %v", t.Status)
	}
	t.v2 = e.V2
	s.finish(t, e.Commit, e.V2)
	return Reply{Producer: t.Producer}
}

// retry answers a v2 client that has not heard how its transaction ended.
func (e *EndTxn) retry(t *Txn) Reply {
	switch t.Status {
	case e.outcome():
		return Reply{Producer: t.Producer}
	case kmsg.TransactionStateCompleteCommit:
		return Refuse(kerr.InvalidTxnState, "the transaction was committed")
	}
	return Refuse(kerr.ProducerFenced, "the transaction is %v at epoch %d", t.Status, t.Producer.Epoch)
}

func (e *EndTxn) outcome() kmsg.TransactionState {
	if e.Commit {
		return kmsg.TransactionStateCompleteCommit
	}
	return kmsg.TransactionStateCompleteAbort
}

// AbortTxn is an operator's abort (KIP-664). It names one partition, but ends
// the whole transaction and raises the epoch, as anything less would tear it.
type AbortTxn struct {
	Producer  batch.Producer
	Partition TopicPartition
}

func (*AbortTxn) kind() kind { return kindAbortTxn }

func (a *AbortTxn) code(c *codec.Coder) {
	codeProducer(c, &a.Producer)
	codeTopicPartition(c, &a.Partition)
}

func (a *AbortTxn) apply(s *State) Reply {
	part := s.partition(a.Partition)
	if part == nil {
		return Reply{Err: kerr.UnknownTopicOrPartition}
	}
	_, open := part.OpenTxn(a.Producer.ID)
	t := s.txns.edit(s.ongoing[a.Producer.ID])
	switch {
	case !open || t == nil:
		// Nothing is held back here, which is what the operator wants.
	case t.Producer != a.Producer:
		return Reply{Err: kerr.InvalidProducerEpoch}
	default:
		s.finish(t, false, true)
	}
	return Reply{}
}
