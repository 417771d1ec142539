package state

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/codec"
)

// lastEpoch is the highest epoch that a producer is given. The one above is
// kept for the markers that fence it.
const lastEpoch = math.MaxInt16 - 1

// Txn is a transactional id. Its status is Empty, Ongoing, CompleteCommit or
// CompleteAbort: one command takes it from Ongoing to complete.
type Txn struct {
	ID       string
	Producer batch.Producer
	// previous is who the same owner was before the last new epoch, and may
	// still retry as. After a takeover it is NoProducer.
	previous batch.Producer
	// retiredID is the producer id whose epochs ran out, or -1.
	retiredID int64
	v2        bool // as its client last spoke

	TimeoutMs  int32
	Status     kmsg.TransactionState
	Partitions []TopicPartition // in order; none unless Ongoing
	groups     []string         // that hold its pending offsets

	StartedWallMs int64 // -1 while Empty
	startedAtMs   int64 // log time
	changedAtMs   int64 // log time
}

func (t *Txn) Clone() *Txn {
	c := *t
	c.Partitions, c.groups = slices.Clone(t.Partitions), slices.Clone(t.groups)
	return &c
}

func (t *Txn) code(c *codec.Coder) {
	codec.String(c, &t.ID)
	codeProducer(c, &t.Producer)
	codeProducer(c, &t.previous)
	codec.Int(c, &t.retiredID)
	codec.Bool(c, &t.v2)
	codec.Int(c, &t.TimeoutMs)
	codec.Int(c, &t.Status)
	codec.List(c, &t.Partitions, codeTopicPartition)
	codec.List(c, &t.groups, codec.String)
	codec.Int(c, &t.StartedWallMs)
	codec.Int(c, &t.startedAtMs)
	codec.Int(c, &t.changedAtMs)
}

// Txn returns a copy of a transactional id's state, or nil.
func (s *State) Txn(id string) *Txn {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.txns.get(id); t != nil {
		return t.Clone()
	}
	return nil
}

// Txns returns copies of all transactional ids, without their partitions, in
// no order.
func (s *State) Txns() []Txn {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := make([]Txn, 0, len(s.txns.rows))
	for _, t := range s.txns.all() {
		all = append(all, *t)
		all[len(all)-1].Partitions = nil
	}
	return all
}

// TxnStats sums up the transactions.
type TxnStats struct {
	Commits, Aborts int64 // since the state was opened
	Open            int
	OldestWallMs    int64 // when the oldest that is open began
}

// TxnStats returns the figures as they are now.
func (s *State) TxnStats() TxnStats {
	s.mu.RLock()
	defer s.mu.RUnlock()
	stats := TxnStats{s.commits, s.aborts, len(s.ongoing), math.MaxInt64}
	for _, id := range s.ongoing {
		stats.OldestWallMs = min(stats.OldestWallMs, s.txns.get(id).StartedWallMs)
	}
	return stats
}

// checkOwner refuses all but the current holder of the id, which may be nil.
func (t *Txn) checkOwner(p batch.Producer) *kerr.Error {
	switch {
	case t == nil || p.ID < 0 || p.ID != t.Producer.ID && p.ID != t.retiredID:
		return kerr.InvalidProducerIDMapping
	case p != t.Producer:
		return kerr.ProducerFenced
	}
	return nil
}

// enlist checks a transactional write, and under v2 adds its partition.
func (s *State) enlist(txnID string, p batch.Producer, tp TopicPartition, v2 bool) (added bool, _ *kerr.Error) {
	t := s.txns.get(txnID)
	switch err := t.checkOwner(p); {
	case err == kerr.ProducerFenced:
		return false, kerr.InvalidProducerEpoch // a write knows it by no other name
	case err != nil:
		return false, err
	}
	if _, ok := slices.BinarySearchFunc(t.Partitions, tp, TopicPartition.compare); ok {
		return false, nil
	}
	if !v2 {
		return false, kerr.InvalidTxnState
	}
	return s.add(s.txns.edit(txnID), tp, v2), nil
}

// add puts a partition in the transaction. The first one begins it.
func (s *State) add(t *Txn, tp TopicPartition, v2 bool) (added bool) {
	i, ok := slices.BinarySearchFunc(t.Partitions, tp, TopicPartition.compare)
	if ok {
		return false
	}
	if t.Status != kmsg.TransactionStateOngoing {
		t.Status, t.StartedWallMs, t.startedAtMs = kmsg.TransactionStateOngoing, s.stamp.WallMs, s.elapsedMs
		s.ongoing[t.Producer.ID] = t.ID
	}
	t.Partitions, t.v2, t.changedAtMs = slices.Insert(t.Partitions, i, tp), v2, s.elapsedMs
	return true
}

// finish ends the transaction everywhere at once: markers, offsets and the
// transaction log. With newEpoch, the markers fence the epoch that wrote it.
func (s *State) finish(t *Txn, commit, newEpoch bool) {
	marker := t.Producer
	if newEpoch {
		marker.Epoch++
	}
	prepare, complete := kmsg.TransactionStatePrepareAbort, kmsg.TransactionStateCompleteAbort
	if commit {
		prepare, complete = kmsg.TransactionStatePrepareCommit, kmsg.TransactionStateCompleteCommit
		s.commits++
	} else {
		s.aborts++
	}
	for _, tp := range t.Partitions {
		if part := s.partition(tp); part != nil {
			s.appendMarker(part, marker, commit)
		}
	}
	for _, id := range t.groups {
		if g := s.groups.edit(id); g != nil {
			g.settle(marker.ID, commit)
		}
	}
	prepared := *t
	prepared.Producer, prepared.Status = marker, prepare

	delete(s.ongoing, marker.ID)
	t.Status, t.Partitions, t.groups, t.changedAtMs = complete, nil, nil, s.elapsedMs
	if newEpoch {
		s.nextEpoch(t)
	}
	s.logTxn(&prepared, t)
}

// nextEpoch moves the id on to a new epoch, or when those run out to a new
// producer id.
func (s *State) nextEpoch(t *Txn) {
	t.previous = t.Producer
	if t.Producer.Epoch < lastEpoch {
		t.Producer.Epoch++
	} else {
		t.retiredID, t.Producer = t.Producer.ID, s.newProducer()
	}
}

func (s *State) newProducer() batch.Producer {
	s.nextProducerID++
	return batch.Producer{ID: s.nextProducerID - 1}
}
