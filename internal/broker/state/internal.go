package state

import (
	"math"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/batch"
)

// The internal topics are written in Kafka's formats, for the tools that read
// them. Semel itself never reads them.
const (
	OffsetsTopic = "__consumer_offsets"
	TxnTopic     = "__transaction_state"
)

// IsInternal reports whether only the broker writes to the topic.
func IsInternal(topic string) bool { return topic == OffsetsTopic || topic == TxnTopic }

// OffsetsPartition returns the partition that holds a group's offsets.
func (s *State) OffsetsPartition(groupID string) TopicPartition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.home(OffsetsTopic, groupID)
}

// home picks a key's partition as Kafka does, by Java's String.hashCode.
func (s *State) home(topic, key string) TopicPartition {
	var hash int32
	for _, r := range key {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	if t := s.topics[topic]; t != nil && hash != math.MinInt32 {
		return TopicPartition{topic, max(hash, -hash) % int32(len(t.Partitions))}
	}
	return TopicPartition{Topic: topic}
}

// log writes records to the home of a key, and returns the offset of the first.
func (s *State) log(topic, key string, writer batch.Producer, records ...batch.Record) int64 {
	part := s.partition(s.home(topic, key))
	if part == nil || len(records) == 0 {
		return -1
	}
	h := batch.Header{Producer: writer, BaseSequence: -1, Timestamp: s.stamp.WallMs}
	if writer != batch.NoProducer {
		h.BaseSequence, h.Transactional = 0, true
	}
	return s.append(part, batch.Build(h, records...)).offset
}

func txnKey(id string) []byte { return (&kmsg.TxnMetadataKey{TransactionalID: id}).AppendTo(nil) }

// logTxn writes one record for each step of one transactional id.
func (s *State) logTxn(steps ...*Txn) {
	key := txnKey(steps[0].ID)
	records := make([]batch.Record, len(steps))
	for i, t := range steps {
		v := kmsg.NewTxnMetadataValue()
		v.Version, v.ProducerID, v.ProducerEpoch, v.PreviousProducerID = 1, t.Producer.ID, t.Producer.Epoch, t.retiredID
		v.TimeoutMillis, v.State, v.LastUpdateTimestamp, v.StartTimestamp = t.TimeoutMs, t.Status, s.stamp.WallMs, t.StartedWallMs
		if t.v2 {
			v.ClientTransactionVersion = 2
		}
		if t.Status != kmsg.TransactionStateEmpty {
			v.Topics = []kmsg.TxnMetadataValueTopic{} // Kafka writes null only for Empty
		}
		for topic, partitions := range ByTopic(t.Partitions) {
			v.Topics = append(v.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: partitions})
		}
		records[i] = batch.Record{Key: key, Value: v.AppendTo(make([]byte, 0, 128))}
	}
	s.log(TxnTopic, steps[0].ID, batch.NoProducer, records...)
}

func (s *State) logTxnDropped(id string) {
	s.log(TxnTopic, id, batch.NoProducer, batch.Record{Key: txnKey(id)})
}

func offsetKey(groupID string, tp TopicPartition) []byte {
	key := kmsg.OffsetCommitKey{Version: 1, Group: groupID, Topic: tp.Topic, Partition: tp.Partition}
	return key.AppendTo(make([]byte, 0, 10+len(groupID)+len(tp.Topic)))
}

func (s *State) logOffsets(groupID string, writer batch.Producer, offsets []Offset) int64 {
	records := make([]batch.Record, len(offsets))
	for i, o := range offsets {
		v := kmsg.OffsetCommitValue{Version: 3, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata, CommitTimestamp: s.stamp.WallMs}
		records[i] = batch.Record{Key: offsetKey(groupID, o.TopicPartition), Value: v.AppendTo(make([]byte, 0, 24+len(o.Metadata)))}
	}
	return s.log(OffsetsTopic, groupID, writer, records...)
}

func (s *State) logOffsetsDropped(groupID string, partitions []TopicPartition) {
	const perBatch = 1000
	for chunk := range slices.Chunk(partitions, perBatch) {
		records := make([]batch.Record, len(chunk))
		for i, tp := range chunk {
			records[i].Key = offsetKey(groupID, tp)
		}
		s.log(OffsetsTopic, groupID, batch.NoProducer, records...)
	}
}

// logRoster writes a group's record or, with no roster, its tombstone.
func (s *State) logRoster(groupID string, r *Roster) {
	record := batch.Record{Key: (&kmsg.GroupMetadataKey{Version: 2, Group: groupID}).AppendTo(nil)}
	if r != nil {
		v := kmsg.GroupMetadataValue{
			Version: 3, ProtocolType: r.ProtocolType, Generation: r.Generation,
			Protocol: Nullable(r.Protocol), Leader: Nullable(r.Leader), CurrentStateTimestamp: s.stamp.WallMs,
		}
		for _, m := range r.Members {
			subscription, _ := m.Metadata(r.Protocol)
			v.Members = append(v.Members, kmsg.GroupMetadataValueMember{
				MemberID: m.ID, InstanceID: Nullable(m.InstanceID), ClientID: m.ClientID, ClientHost: m.Host,
				RebalanceTimeoutMillis: m.RebalanceTimeoutMs, SessionTimeoutMillis: m.SessionTimeoutMs,
				Subscription: subscription, Assignment: m.Assignment,
			})
		}
		record.Value = v.AppendTo(nil)
	}
	s.log(OffsetsTopic, groupID, batch.NoProducer, record)
}

// Nullable gives a string as Kafka's formats do, where null stands for none.
func Nullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
