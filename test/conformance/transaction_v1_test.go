package conformance

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// wantNotAdded checks the refusal of a write to a partition that is not in the
// transaction. Kafka verifies concurrent writes together, and words all their
// refusals for the version of the first, so the other wording may come instead.
func wantNotAdded(s *scene, abortable bool, write func() error) {
	s.Helper()
	want, other := error(kerr.InvalidTxnState), error(kerr.TransactionAbortable)
	if abortable {
		want, other = other, want
	}
	got := write()
	for wait := newWait(); !s.target.semel && errors.Is(got, other) && wait.again(); {
		got = write()
	}
	s.answers(got, want)
}

func TestV1SequencesRunOnAcrossTransactions(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.speaking(v1).transactional()
		p.commits(orders, "a")
		p.wantState("CompleteCommit", 0)

		s.ok(p.add(orders))
		s.storedAt(p.send(orders, 1, "b"), 2)
		s.storedAt(p.send(orders, 0, "a"), 0)
	})
}

func TestV1WriteNeedsItsPartitionAdded(t *testing.T) {
	scenario(t, func(s *scene) {
		added, other, p := s.topic(), s.topic(), s.speaking(v1).transactional()
		notAdded := func() {
			for version := int16(3); version <= 11; version++ {
				p := p.in(s.at(kmsg.Produce, version))
				wantNotAdded(s, version >= 11, func() error { return p.tryWrite(other, "a") })
			}
		}
		notAdded()
		s.ok(p.add(added))
		notAdded()
		other.wantLog("")
	})
}

func TestV1OffsetsNeedTheirGroupAdded(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.speaking(v1).transactional()
		p.write(orders, "a")
		for version := range int16(5) {
			p := p.in(s.at(kmsg.TxnOffsetCommit, version))
			wantNotAdded(s, version >= 4, func() error { return p.tryStage(g.outsider(), orders, 1) })
		}
		p.commit()
		g.wantOffset(orders, noOffset)
	})
}

// Accepting it would open a transaction that no marker ever ends.
func TestV1WriteAfterTheEndIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.speaking(v1).transactional()
		p.aborts(orders, "a")
		wantNotAdded(s, true, func() error { return p.tryWrite(orders, "late") })
		orders.wantOffsets(0, 2, 2)
	})
}

func TestV1RetryAfterTheEndIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.speaking(v1).transactional()
		p.commits(orders, "a")
		wantNotAdded(s, true, func() error { return errorOf(p.send(orders, 0, "a")) })
		orders.wantLog("a COMMIT")
	})
}

func TestV1ProducerMayStartAtAnySequence(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.speaking(v1).transactional()
		orders.write("x")
		s.ok(p.add(orders))
		s.storedAt(p.send(orders, 9, "a"), 1)
	})
}

func TestAddingAnUnknownPartitionAddsNothing(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, missing, p := s.topic(), s.missingTopic(), s.speaking(v1).transactional()
		got := map[string]error{}
		for _, t := range ask[*kmsg.AddPartitionsToTxnResponse](s, p.coordinator(), p.addRequest(orders, missing)).Topics {
			got[t.Topic] = errorOf(t)
		}
		equal(s, "errors", got, map[string]error{orders.topic: kerr.OperationNotAttempted, missing.topic: kerr.UnknownTopicOrPartition})
		s.answers(p.add(orders.sibling(1)), kerr.UnknownTopicOrPartition)
		p.wantState("Empty", 0)
	})
}

func TestPartitionAddedButNeverWrittenGetsAMarker(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.speaking(v1).transactional()
		s.ok(p.add(orders))
		s.ok(p.add(orders))
		p.wantState("Ongoing", 0)
		orders.write("x")
		orders.wantOffsets(0, 1, 1)

		p.abort()
		orders.wantLog("x ABORT")
		equal(s, "aborted list", orders.fetch(0, committed).aborts(), nil)
	})
}
