package conformance

import (
	"math"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRetriedBatchIsStoredOnce(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.Produce, func(s *scene, _ int16) {
			orders, p := s.topic(), s.idempotent()
			orders.write("x")
			s.storedAt(p.send(orders, 0, "a", "b"), 1)
			s.storedAt(p.send(orders, 0, "a", "b"), 1)
			s.storedAt(p.send(orders, 2, "c"), 3)
			orders.wantLog("x a b c")
		})
	})
}

func TestOnlyTheLastFiveBatchesAreRecognised(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		for i := range 6 {
			p.write(orders, strconv.Itoa(i))
		}
		for i := int32(1); i < 6; i++ {
			s.storedAt(p.send(orders, i, "again"), int64(i))
		}
		s.refused(p.send(orders, 0, "again"), kerr.OutOfOrderSequenceNumber)
		orders.wantLog("0 1 2 3 4 5")
	})
}

func TestRetryMustMatchFirstAndLastSequence(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		p.write(orders, "a", "b")
		s.refused(p.send(orders, 0, "a"), kerr.OutOfOrderSequenceNumber)
		s.refused(p.send(orders, 1, "b"), kerr.OutOfOrderSequenceNumber)
		s.refused(p.send(orders, 0, "a", "b", "c"), kerr.OutOfOrderSequenceNumber)
		orders.wantLog("a b")
	})
}

func TestSequenceGapIsRefusedUntilFilled(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		p.write(orders, "a")
		s.refused(p.send(orders, 2, "c"), kerr.OutOfOrderSequenceNumber)
		s.storedAt(p.send(orders, 1, "b"), 1)
		s.storedAt(p.send(orders, 2, "c"), 2)
	})
}

func TestSequencesArePerProducerAndPartition(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p, q := s.partitions(2), s.idempotent(), s.idempotent()
		s.storedAt(p.send(orders[0], 0, "a"), 0)
		s.storedAt(q.send(orders[0], 0, "b"), 1)
		s.storedAt(p.send(orders[1], 0, "c"), 0)
		orders[0].wantLog("a b")
		orders[1].wantLog("c")
	})
}

func TestUnknownProducerMayStartAtAnySequence(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		orders.write("x")
		s.storedAt(p.send(orders, 41, "a"), 1)
		s.storedAt(p.send(orders, 42, "b"), 2)
		s.refused(p.send(orders, 0, "c"), kerr.OutOfOrderSequenceNumber)
	})
}

func TestSecondBatchOvertakesTheFirstOnANeverWrittenPartition(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		s.refused(p.send(orders, 1, "b"), differs[error](s, "first-sequence-is-zero", accepted, kerr.OutOfOrderSequenceNumber))
		s.refused(p.send(orders, 0, "a"), differs[error](s, "first-sequence-is-zero", kerr.OutOfOrderSequenceNumber, accepted))
		s.ok(errorOf(p.send(orders, 1, "b")))
		orders.wantLog(differs(s, "first-sequence-is-zero", "b", "a b"))
	})
}

func TestProducerRaisesItsOwnEpoch(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, old := s.topic(), s.idempotent()
		old.write(orders, "a")
		old.write(orders, "b")

		p := old.atEpoch(1)
		s.refused(p.send(orders, 2, "c"), kerr.OutOfOrderSequenceNumber)
		s.storedAt(p.send(orders, 0, "c"), 2)
		s.storedAt(p.send(orders, 1, "d"), 3) // not taken for a retry of b

		s.refused(old.send(orders, 2, "late"), kerr.InvalidProducerEpoch)
		s.refused(old.send(orders, 1, "b"), kerr.InvalidProducerEpoch)
		orders.wantLog("a b c d")
	})
}

func TestSequenceWrapsToZero(t *testing.T) {
	scenario(t, func(s *scene) {
		s.part("between batches", func(s *scene) {
			orders, p := s.topic(), s.idempotent()
			orders.write("x")
			s.storedAt(p.send(orders, math.MaxInt32, "a"), 1)
			s.storedAt(p.send(orders, 0, "b"), 2)
		})
		s.part("inside a batch", func(s *scene) {
			orders, p := s.topic(), s.idempotent()
			orders.write("x")
			s.storedAt(p.send(orders, math.MaxInt32-1, "a", "b", "c"), 1)
			s.storedAt(p.send(orders, math.MaxInt32-1, "a", "b", "c"), 1)
			s.refused(p.send(orders, 0, "d"), kerr.OutOfOrderSequenceNumber)
			s.storedAt(p.send(orders, 1, "d"), 4)
		})
	})
}

func TestFiveBatchesInFlightAreRetriedOnANewConnection(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		for range 2 {
			line := s.connect(orders.leader())
			var inFlight []pending[*kmsg.ProduceResponse]
			for i := range 5 {
				req := p.produceRequest(orders, p.batch(int32(i), strconv.Itoa(i)))
				inFlight = append(inFlight, start[*kmsg.ProduceResponse](line, req))
			}
			for i, produce := range inFlight {
				s.storedAt(s.produced(produce.await()), int64(i))
			}
		}
		orders.wantLog("0 1 2 3 4")
	})
}

func TestBatchesBehindARefusedOneAreRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic("max.message.bytes=200"), s.idempotent()
		p.write(orders, "a")
		line := s.connect(orders.leader())
		first := start[*kmsg.ProduceResponse](line, p.produceRequest(orders, p.batch(1, filler(300))))
		second := start[*kmsg.ProduceResponse](line, p.produceRequest(orders, p.batch(2, "c")))
		s.refused(s.produced(first.await()), kerr.MessageTooLarge)
		s.refused(s.produced(second.await()), kerr.OutOfOrderSequenceNumber)
		orders.wantLog("a")
	})
}

func TestSequencesOutliveTheirRecords(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		p.write(orders, "a")
		orders.trim(1)
		s.storedAt(p.send(orders, 0, "a"), 0)
		s.refused(p.send(orders, 5, "f"), kerr.OutOfOrderSequenceNumber)
		s.storedAt(p.send(orders, 1, "b"), 1)
	})
}

func TestRecreatedTopicForgetsSequences(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		p.write(orders, "old")
		orders.deleteTopic()
		orders = orders.recreate()
		s.storedAt(p.send(orders, 0, "new"), 0)
		orders.wantLog("new")
	})
}
