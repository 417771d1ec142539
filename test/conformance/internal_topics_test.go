package conformance

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	transactionState = "__transaction_state"
	consumerOffsets  = "__consumer_offsets"
)

// internalPartition is where a transactional id or a group has its records.
func (s *scene) internalPartition(topic, key string) partition {
	return partition{s, topic, s.describeTopic(topic).TopicID, homeOf(key)}
}

// history returns the values that __transaction_state holds for the producer.
func (p *producer) history() (values []kmsg.TxnMetadataValue) {
	key := (&kmsg.TxnMetadataKey{TransactionalID: *p.id}).AppendTo(nil)
	for _, b := range p.s.internalPartition(transactionState, *p.id).batches() {
		for _, r := range b.records {
			if !bytes.Equal(r.Key, key) {
				continue
			}
			value := kmsg.TxnMetadataValue{State: kmsg.TransactionStateDead}
			if r.Value != nil {
				p.s.ok(value.ReadFrom(r.Value))
			}
			values = append(values, value)
		}
	}
	return values
}

// offsetHistory lists the group's offset records, and the markers of the
// transactions that wrote any.
func (g group) offsetHistory(at partition) string {
	key := (&kmsg.OffsetCommitKey{Version: 1, Group: g.name, Topic: at.topic, Partition: at.index}).AppendTo(nil)
	var history []string
	writers := map[int64]bool{}
	for _, b := range g.s.internalPartition(consumerOffsets, g.name).batches() {
		if b.isMarker() && writers[b.ProducerID] {
			history = append(history, b.texts()...)
		}
		for _, r := range b.records {
			if !bytes.Equal(r.Key, key) {
				continue
			}
			entry := "null"
			if r.Value != nil {
				var value kmsg.OffsetCommitValue
				g.s.ok(value.ReadFrom(r.Value))
				g.s.check(value.CommitTimestamp > ago(time.Hour), "the commit time %d is not the present", value.CommitTimestamp)
				entry = show(value.Offset)
			}
			if b.Attributes&transactionalBit != 0 {
				entry, writers[b.ProducerID] = "staged:"+entry, true
			}
			history = append(history, entry)
		}
	}
	return strings.Join(history, " ")
}

// lastRecord returns the group's own record, or nil if that is a tombstone.
func (g group) lastRecord() (last *kmsg.GroupMetadataValue) {
	key := (&kmsg.GroupMetadataKey{Version: 2, Group: g.name}).AppendTo(nil)
	for _, b := range g.s.internalPartition(consumerOffsets, g.name).batches() {
		for _, r := range b.records {
			if !bytes.Equal(r.Key, key) {
				continue
			}
			if last = nil; r.Value != nil {
				last = new(kmsg.GroupMetadataValue)
				g.s.ok(last.ReadFrom(r.Value))
			}
		}
	}
	return last
}

// internalTopics has Kafka create them, which it does on first use.
func (s *scene) internalTopics() []partition {
	return []partition{s.internalPartition(transactionState, *s.transactional().id), s.internalPartition(consumerOffsets, s.group().name)}
}

func TestInternalTopicsAreCompactedAndClosedToClients(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, internal := range s.internalTopics() {
			described := s.describeTopic(internal.topic)
			equal(s, "internal", described.IsInternal, true)
			equal(s, "partitions", len(described.Partitions), 50)
			internal.configs().await("cleanup.policy", "compact", fromTopic)

			s.refused(internal.produce(plain("k=v")), kerr.InvalidTopicException)
			_, err := internal.deleteBefore(0)
			s.answers(err, kerr.InvalidTopicException)
			s.answers(errorOf(s.createTopic(newTopic(internal.topic, 1))), kerr.TopicAlreadyExists)
		}
	})
}

func TestTransactionStateRecordsEveryStep(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, p := s.partitions(2), s.transactional()
			p.write(orders[0], "a")
			p.write(orders[0], "b")
			p.commits(orders[1], "c")
			p.aborts(orders[1], "d")
			p.successor()

			steps := collect(p.history(), func(v kmsg.TxnMetadataValue) string {
				equal(s, "producer id", v.ProducerID, p.pid)
				equal(s, "timeout", v.TimeoutMillis, millis(longTimeout))
				equal(s, "version of the value", v.Version, 1)
				s.check(v.LastUpdateTimestamp > ago(time.Hour), "the update time %d is not the present", v.LastUpdateTimestamp)
				partitions := 0
				for _, t := range v.Topics {
					equal(s, "topic", t.Topic, orders[0].topic)
					partitions += len(t.Partitions)
				}
				return fmt.Sprintf("%v@%d/%d", v.State, v.ProducerEpoch, partitions)
			})
			equal(s, "state@epoch/partitions", strings.Join(steps, " "), byProtocol(s,
				"Empty@0/0 Ongoing@0/1 Ongoing@0/2 PrepareCommit@0/2 CompleteCommit@0/0 Ongoing@0/1 PrepareAbort@0/1 CompleteAbort@0/0 Empty@1/0",
				"Empty@0/0 Ongoing@0/1 Ongoing@0/2 PrepareCommit@1/2 CompleteCommit@1/0 Ongoing@1/1 PrepareAbort@2/1 CompleteAbort@2/0 Empty@3/0"))
		})
	})
}

func TestInternalPartitionIsChosenByJavasHash(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		// The last has the hash code -2^31, which has no absolute value.
		for _, name := range []string{unique("주문"), unique("💳"), "polygenelubricants"} {
			equal(s, "records of "+name, len(s.newProducer(&name, longTimeout).init().history()) > 0, true)
			g := s.groupNamed(name)
			g.outsider().commit(orders, 1)
			equal(s, "offsets of "+name, g.offsetHistory(orders), "1")
		}
	})
}

func TestConsumerOffsetsRecordsCommitsAndMarkers(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, g, p := s.topic(), s.group(), s.transactional()
			g.outsider().commit(orders, 1)
			p.stage(g.outsider(), orders, 2)
			offsets := s.internalPartition(consumerOffsets, g.name)
			s.check(offsets.stable() < offsets.end(), "a staged offset does not hold read_committed readers back")
			p.commit()
			p.stage(g.outsider(), orders, 3)
			p.abort()
			s.ok(g.deleteOffset(orders))
			equal(s, "records", g.offsetHistory(orders), "1 staged:2 COMMIT staged:3 ABORT null")
		})
	})
}

func TestConsumerOffsetsRecordsTheGroup(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g := s.topic(), s.group()
		m := g.staticMember("one")
		m.rebalanceTimeout = time.Hour
		g.stableWith(m)
		m.commit(orders, 1)

		got := g.lastRecord()
		s.check(got.CurrentStateTimestamp > ago(time.Hour), "the state time %d is not the present", got.CurrentStateTimestamp)
		equal(s, "record", got, &kmsg.GroupMetadataValue{
			Version: 3, ProtocolType: "consumer", Generation: 1, Protocol: new("range"), Leader: &m.id,
			CurrentStateTimestamp: got.CurrentStateTimestamp,
			Members: []kmsg.GroupMetadataValueMember{{
				MemberID: m.id, InstanceID: m.instance, ClientID: clientID, ClientHost: "/127.0.0.1",
				RebalanceTimeoutMillis: millis(time.Hour), SessionTimeoutMillis: millis(longTimeout),
				Subscription: m.subscription(), Assignment: m.share(),
			}},
		})

		s.ok(m.leave())
		got = g.lastRecord()
		equal(s, "generation once empty", got.Generation, 2)
		equal(s, "members once empty", len(got.Members), 0)

		s.ok(g.delete())
		equal(s, "record once deleted", g.lastRecord(), nil)
		equal(s, "offset records once deleted", g.offsetHistory(orders), "1 null")
	})
}

func TestGrowingAnInternalTopic(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, internal := range s.internalTopics() {
			dryRun := growRequest(internal.topic, 51)
			dryRun.ValidateOnly = true
			s.answers(s.try(controller, dryRun), differs[error](s, "internal-topics-are-fixed", accepted, kerr.InvalidRequest))
		}
	})
}

func TestInternalTopicsAreCompactedWithNothingLost(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		// Java gives "Aa" and "BB" one hash code, so the twins keep the segments rolling.
		prefix, orders := unique("name"), s.topic()
		for homeOf(prefix+"Aa") != quietHome {
			prefix = unique("name")
		}
		g, p := s.groupNamed(prefix+"Aa"), s.newProducer(new(prefix+"Aa"), longTimeout).init()
		twinGroup, twin := s.groupNamed(prefix+"BB"), s.newProducer(new(prefix+"BB"), longTimeout)
		g.outsider().commit(orders, 1)
		p.stage(g.outsider(), orders, 2)
		p.commit()
		p.stage(g.outsider(), orders, 3)
		p.abort()

		for _, internal := range s.internalTopics() {
			internal.configure("segment.ms=500")
			internal.configure("min.cleanable.dirty.ratio=0.0")
		}
		eventually(s, "offset records", func() string {
			twinGroup.outsider().commit(orders, 1)
			history, _, _ := strings.Cut(g.offsetHistory(orders), " ABORT")
			return history
		}, "staged:2 COMMIT")
		eventually(s, "transaction records", func() int {
			twin.init()
			return len(p.history())
		}, 1)

		s.restart()
		g.wantOffset(orders, 2)
		p.wantState("CompleteAbort", 2)
	})
}
