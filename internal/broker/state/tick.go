package state

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/codec"
)

// Tick moves log time on, and acts on what has become due. It names nothing:
// a command that named a producer could hit that producer's next transaction.
//
// Every tick aborts the transactions that have timed out. Each lifetime that
// is above 0 also expires what has been idle for so long.
type Tick struct {
	TxnIDLifeMs, ProducerLifeMs, OffsetLifeMs int64
}

func (*Tick) kind() kind { return kindTick }

func (t *Tick) code(c *codec.Coder) {
	codec.Int(c, &t.TxnIDLifeMs)
	codec.Int(c, &t.ProducerLifeMs)
	codec.Int(c, &t.OffsetLifeMs)
}

// IsDue reports whether the tick would do anything at the given log time.
func (s *State) IsDue(t Tick, nowMs int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.timedOut(nowMs)) > 0 || len(t.idleTxnIDs(s, nowMs)) > 0 ||
		len(t.idleProducers(s, nowMs)) > 0 || len(t.lapsingGroups(s, nowMs)) > 0
}

func (t *Tick) apply(s *State) Reply {
	now := s.elapsedMs
	for _, id := range s.timedOut(now) {
		s.finish(s.txns.edit(id), false, true)
	}
	for _, id := range t.idleTxnIDs(s, now) {
		s.txns.delete(id)
		s.logTxnDropped(id)
	}
	for part, ids := range t.idleProducers(s, now) {
		for _, id := range ids {
			part.producers.delete(id)
		}
		s.producers.Add(-int64(len(ids)))
	}
	for _, id := range t.lapsingGroups(s, now) {
		s.dropOffsets(id, t.lapsed(s.groups.get(id), now))
		if t.isAbandoned(s.groups.get(id)) {
			(&DeleteGroup{id}).apply(s)
		}
	}
	return Reply{}
}

func (s *State) timedOut(nowMs int64) []string {
	var ids []string
	for _, id := range s.ongoing {
		if t := s.txns.get(id); nowMs-t.startedAtMs > int64(t.TimeoutMs) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (t *Tick) idleTxnIDs(s *State, nowMs int64) []string {
	if t.TxnIDLifeMs <= 0 {
		return nil
	}
	return s.txns.where(func(_ string, txn *Txn) bool {
		return txn.Status != kmsg.TransactionStateOngoing && nowMs-txn.changedAtMs >= t.TxnIDLifeMs
	})
}

func (t *Tick) idleProducers(s *State, nowMs int64) map[*Partition][]int64 {
	if t.ProducerLifeMs <= 0 {
		return nil
	}
	idle := map[*Partition][]int64{}
	for _, topic := range s.topics {
		for _, part := range topic.Partitions {
			for id, p := range part.producers.all() {
				if nowMs-p.activeAtMs < t.ProducerLifeMs {
					continue
				}
				if _, open := part.OpenTxn(id); !open {
					idle[part] = append(idle[part], id)
				}
			}
		}
	}
	return idle
}

func (t *Tick) lapsingGroups(s *State, nowMs int64) []string {
	if t.OffsetLifeMs <= 0 {
		return nil
	}
	return s.groups.where(func(_ string, g *group) bool { return t.isAbandoned(g) || len(t.lapsed(g, nowMs)) > 0 })
}

func (*Tick) isAbandoned(g *group) bool {
	return g.Phase == Empty && len(g.offsets) == 0 && len(g.pending) == 0
}

// lapsed returns the partitions whose offsets have expired (KIP-211): those
// of a group that has long been empty, and old ones that no member reads.
func (t *Tick) lapsed(g *group, nowMs int64) []TopicPartition {
	subscribed, known := g.subscriptions()
	if !known || g.Phase != Empty && g.Phase != Stable {
		return nil
	}
	return g.partitionsWhere(func(tp TopicPartition) bool {
		since, lifeMs := g.offsets[tp].atMs, t.OffsetLifeMs
		if asked := g.offsets[tp].lifeMs; asked > 0 {
			lifeMs = asked
		} else if g.Phase == Empty {
			since = max(since, g.changedAtMs)
		}
		return nowMs-since >= lifeMs && !subscribed[tp.Topic] && !g.isPending(tp)
	})
}
