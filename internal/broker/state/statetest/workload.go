// Package statetest gives tests a seeded workload for the state machine, and a
// reader's view of the result.
package statetest

import (
	"fmt"
	"math/rand/v2"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/state"
)

// Group is the consumer group whose offsets the workload commits.
const Group = "readers"

// Topics are those that the workload writes. Their segments are small, the
// second is compacted, and the third is deleted now and then.
var Topics = []state.CreateTopic{
	{Name: "payments", Partitions: 2, Settings: map[string]string{"segment.bytes": "6000"}},
	{Name: "balances", Partitions: 1, Settings: map[string]string{"segment.bytes": "1024", "cleanup.policy": "compact", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0.1"}},
	{Name: "scratch", Partitions: 1, Settings: map[string]string{"segment.bytes": "1024"}},
}

// Bootstrap returns a cluster's first command.
func Bootstrap() state.Command {
	return &state.Bootstrap{
		Version: state.Version,
		Offsets: state.CreateTopic{ID: state.TopicID{1}, Partitions: 2},
		TxnLog:  state.CreateTopic{ID: state.TopicID{2}, Partitions: 2},
	}
}

// Workload draws commands: mostly what a correct client would send next, and
// sometimes what a zombie or a slow network would.
type Workload struct {
	random *rand.Rand
	sent   []state.Command
}

// NewWorkload returns a workload that draws from random.
func NewWorkload(random *rand.Rand) *Workload { return &Workload{random: random} }

// Next returns a command that suits the state.
func (w *Workload) Next(s *state.State) state.Command {
	cmd := w.draw(s)
	w.sent = append(w.sent, cmd)
	return cmd
}

func (w *Workload) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *Workload) draw(s *state.State) state.Command {
	for _, t := range Topics {
		if s.Topic(t.Name) == nil {
			t.ID = state.TopicID{3, byte(len(w.sent)), byte(len(w.sent) >> 8)}
			return &t
		}
	}
	n := w.random.IntN(4)
	id, v2 := fmt.Sprint("txn-", n), n%2 == 1
	txn := s.Txn(id)
	if txn == nil {
		return &state.InitProducer{TransactionalID: id, TimeoutMs: 400, Current: batch.NoProducer}
	}
	owner := txn.Producer
	if w.oneIn(15) && owner.Epoch > 0 {
		owner.Epoch--
	}
	topic := s.Topic(Topics[w.random.IntN(len(Topics))].Name)
	tp := state.TopicPartition{Topic: topic.Name, Partition: w.random.Int32N(int32(len(topic.Partitions)))}

	switch pick := w.random.IntN(100); {
	case pick < 34:
		return &state.Produce{TransactionalID: id, V2: v2, Writes: []state.Write{w.write(s, topic, tp.Partition, owner, true)}}
	case pick < 44:
		// Ids this high are never given out.
		idempotent := batch.Producer{ID: 1_000_000 + w.random.Int64N(2), Epoch: int16(len(w.sent)/150 - w.random.IntN(20)/19)}
		if idempotent.Epoch < 0 || w.oneIn(4) {
			idempotent = batch.NoProducer
		}
		return &state.Produce{Writes: []state.Write{w.write(s, topic, tp.Partition, idempotent, false)}}
	case pick < 56:
		return &state.AddToTxn{TransactionalID: id, Producer: owner, Partitions: []state.TopicPartition{tp, s.OffsetsPartition(Group)}}
	case pick < 70:
		return &state.EndTxn{TransactionalID: id, Producer: owner, Commit: !w.oneIn(3), V2: v2}
	case pick < 80:
		commit := &state.CommitOffsets{Group: Group, Offsets: []state.Offset{{TopicPartition: tp, Position: state.Position{Offset: int64(len(w.sent))}}}}
		if roster, _ := s.Roster(Group); len(roster.Members) > 0 {
			commit.MemberID, commit.Generation = roster.Members[0].ID, roster.Generation-w.random.Int32N(8)/7
		}
		if !w.oneIn(4) {
			commit.TransactionalID, commit.Producer, commit.V2 = id, owner, v2
		}
		return commit
	case pick < 88 && len(w.sent) > 0:
		return w.sent[max(0, len(w.sent)-1-w.random.IntN(12))]
	case pick < 91:
		if w.oneIn(2) {
			owner = batch.NoProducer
		}
		return &state.InitProducer{TransactionalID: id, TimeoutMs: 400, Current: owner}
	case pick < 94:
		return &state.Tick{}
	case pick < 97:
		roster, _ := s.Roster(Group)
		return &state.PutGroup{Group: Group, Roster: state.Roster{
			Phase: state.Stable, Generation: roster.Generation + 1, ProtocolType: "consumer", Protocol: "range",
			Members: []state.Member{{ID: fmt.Sprint("member-", w.random.IntN(2))}},
		}}
	case pick < 99:
		payments := s.Topic("payments")
		return &state.DeleteRecords{Cuts: []state.Cut{{Topic: payments.ID, Offset: w.random.Int64N(payments.Partitions[0].Offsets().End + 2)}}}
	}
	return &state.DeleteTopic{ID: s.Topic("scratch").ID}
}

func (w *Workload) write(s *state.State, t *state.Topic, index int32, p batch.Producer, transactional bool) state.Write {
	h := batch.Header{Producer: p, Transactional: transactional, Timestamp: int64(len(w.sent))}
	for _, known := range s.Producers(t.Partitions[index]) {
		if known.Producer == p {
			h.BaseSequence = known.LastSequence + 1
		}
	}
	if w.oneIn(15) {
		h.BaseSequence++
	}
	records := make([]batch.Record, 1+w.random.IntN(3))
	for i := range records {
		records[i].Key = fmt.Append(nil, "k", w.random.IntN(6))
		if !w.oneIn(8) {
			records[i].Value = fmt.Appendf(nil, "%d.%d%*s", len(w.sent), i, w.random.IntN(150), "")
		}
	}
	return state.Write{Topic: t.ID, Partition: index, Batch: batch.Build(h, records...)}
}
