package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestV2GivesEachTransactionANewEpoch(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		pid := p.pid
		p.commits(orders, "a")
		p.is(pid, 1)
		p.aborts(orders, "b")
		p.is(pid, 2)

		s.refused(p.send(orders, 1, "c"), kerr.OutOfOrderSequenceNumber)
		s.storedAt(p.send(orders, 0, "c"), 4)
	})
}

func TestV2WriteAddsItsPartition(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		s.ok(p.tryWrite(orders, "a"))
		p.wantState("Ongoing", 0)
		equal(s, "topic in the transaction", only(s, p.describe().Topics).Topic, orders.topic)
	})
}

func TestV2OffsetsAddTheirGroup(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		s.ok(p.tryStage(g.outsider(), orders, 3))
		p.wantState("Ongoing", 0)
		equal(s, "topic in the transaction", only(s, p.describe().Topics).Topic, "__consumer_offsets")
	})
}

func TestV2ProducerMustStartAtSequenceZero(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		orders.write("x")
		s.refused(p.send(orders, 9, "a"), kerr.OutOfOrderSequenceNumber)
		s.storedAt(p.send(orders, 0, "a"), 1)
	})
}

// The client cannot tell how far a refused write got, so it aborts.
func TestV2RefusedFirstWriteCanBeAborted(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		s.refused(p.send(orders, 9, "a"), kerr.OutOfOrderSequenceNumber)
		p.abort()
		p.commits(orders, "b")
		orders.wantVisible("b")
	})
}

func TestV2LateWriteCannotJoinTheNextTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, other, g, p := s.topic(), s.topic(), s.group(), s.transactional()
		p.write(orders, "a")
		late := p.copy()
		p.abort()
		p.write(orders, "b")

		s.answers(late.tryWrite(orders, "late"), kerr.InvalidProducerEpoch)
		s.refused(late.send(orders, 0, "a"), kerr.InvalidProducerEpoch)
		s.answers(late.tryWrite(other, "late"), kerr.InvalidProducerEpoch)
		s.answers(late.tryStage(g.outsider(), orders, 1), kerr.InvalidProducerEpoch)

		p.commit()
		orders.wantLog("a ABORT b COMMIT")
		other.wantLog("")
		g.wantOffset(orders, noOffset)
	})
}

func TestV2LateWriteCannotOpenATransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, other, p := s.topic(), s.topic(), s.transactional()
		late := p.copy()
		p.commits(orders, "a")
		s.answers(late.tryWrite(other, "late"), kerr.InvalidProducerEpoch)
		p.wantState("CompleteCommit", 1)
	})
}
