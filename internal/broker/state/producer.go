package state

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/partition"
)

// remembered is how many batches a producer may have in flight, and so retry.
const remembered = 5

// producer is what one partition knows of one producer id.
type producer struct {
	epoch            int16
	recent           []sent // of this epoch, oldest first
	lastWritten      int64  // last offset of its last batch, or lacking one its marker
	lastTimestamp    int64
	coordinatorEpoch int32 // of its last marker, or -1
	activeAtMs       int64 // log time
}

// sent is a batch that was appended.
type sent struct {
	firstSequence, lastSequence int32
	offset, appendMs            int64
}

func (p *producer) Clone() *producer {
	c := *p
	c.recent = slices.Clone(p.recent)
	return &c
}

func (p *producer) code(c *codec.Coder) {
	codec.Int(c, &p.epoch)
	codec.List(c, &p.recent, func(c *codec.Coder, b *sent) {
		codec.Int(c, &b.firstSequence)
		codec.Int(c, &b.lastSequence)
		codec.Int(c, &b.offset)
		codec.Int(c, &b.appendMs)
	})
	codec.Int(c, &p.lastWritten)
	codec.Int(c, &p.lastTimestamp)
	codec.Int(c, &p.coordinatorEpoch)
	codec.Int(c, &p.activeAtMs)
}

func (p *producer) lastSequence() int32 {
	if len(p.recent) == 0 {
		return -1
	}
	return p.recent[len(p.recent)-1].lastSequence
}

// original returns the batch of which b is a retry. The producer may be nil.
func (p *producer) original(b batch.Batch) (sent, bool) {
	if p != nil && p.epoch == b.Producer().Epoch {
		for _, earlier := range p.recent {
			if earlier.firstSequence == b.BaseSequence() && earlier.lastSequence == b.LastSequence() {
				return earlier, true
			}
		}
	}
	return sent{}, false
}

// checkSequence refuses a batch that is not the producer's next. A producer
// that is nil may have been forgotten, so it can go on from anywhere unless
// mustBeFirst rules that out.
func (p *producer) checkSequence(b batch.Batch, mustBeFirst bool) *kerr.Error {
	var want int32
	switch {
	case p == nil && !mustBeFirst:
		return nil
	case p != nil && p.epoch == b.Producer().Epoch:
		want = batch.AddSequence(p.lastSequence(), 1)
	}
	if b.BaseSequence() != want {
		return kerr.OutOfOrderSequenceNumber
	}
	return nil
}

// touch returns the producer's state on a partition, ready for a write.
func (s *State) touch(part *Partition, id batch.Producer, timestamp int64) *producer {
	p := part.producers.edit(id.ID)
	if p == nil {
		p = part.producers.put(id.ID, &producer{epoch: id.Epoch, coordinatorEpoch: -1})
		s.producers.Add(1)
	}
	if id.Epoch > p.epoch {
		p.epoch, p.recent = id.Epoch, p.recent[:0]
	}
	p.lastTimestamp, p.activeAtMs = timestamp, s.elapsedMs
	return p
}

// append writes a batch that has passed every check.
func (s *State) append(part *Partition, b batch.Batch) sent {
	written := sent{b.BaseSequence(), b.LastSequence(), part.Append(b, s.stamp), -1}
	if b.HasAppendTime() {
		written.appendMs = b.MaxTimestamp()
	}
	if b.Producer().ID >= 0 {
		p := s.touch(part, b.Producer(), b.MaxTimestamp())
		if len(p.recent) == remembered {
			p.recent = slices.Delete(p.recent, 0, 1)
		}
		p.recent = append(p.recent, written)
		p.lastWritten = written.offset + int64(b.LastOffsetDelta())
	}
	return written
}

func (s *State) appendMarker(part *Partition, id batch.Producer, commit bool) {
	offset := part.AppendMarker(id, commit, s.stamp)
	p := s.touch(part, id, s.stamp.WallMs)
	if p.coordinatorEpoch = s.stamp.LeaderEpoch; len(p.recent) == 0 {
		p.lastWritten = offset
	}
}

// ProducerInfo describes a producer on one partition.
type ProducerInfo struct {
	batch.Producer
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	TxnFirstOffset   int64 // -1 unless it has a transaction open here
}

// Producers lists the producers that a partition knows, by id.
func (s *State) Producers(part *Partition) []ProducerInfo {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var infos []ProducerInfo
	for _, id := range part.producers.where(func(int64, *producer) bool { return true }) {
		p := part.producers.get(id)
		first, _ := part.OpenTxn(id)
		infos = append(infos, ProducerInfo{
			batch.Producer{ID: id, Epoch: p.epoch}, p.lastSequence(), p.lastTimestamp, p.coordinatorEpoch, first,
		})
	}
	return infos
}

// PlanCompaction returns the pass that a partition is due, or nil.
func (s *State) PlanCompaction(part *Partition, nowMs int64) *partition.Compaction {
	pass := part.PlanCompaction(nowMs)
	if pass == nil {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	pass.LastWritten = map[int64]int64{}
	for id, p := range part.producers.all() {
		pass.LastWritten[id] = p.lastWritten
	}
	return pass
}
