package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const shortTimeout = 2 * time.Second

// timedOut returns a producer, at epoch 0, whose transaction the broker has
// aborted after it wrote "a".
func timedOut(s *scene, orders partition) *producer {
	p := s.timingOutAfter(shortTimeout)
	p.write(orders, "a")
	p.awaitState("CompleteAbort")
	return p
}

func TestSilentTransactionIsAborted(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, p := s.topic(), s.timingOutAfter(shortTimeout)
			began := time.Now()
			p.write(orders, "a")
			p.awaitState("CompleteAbort")
			s.check(time.Since(began) >= shortTimeout, "aborted after only %v", time.Since(began))
			p.wantState("CompleteAbort", 1)
			orders.write("b")

			s.answers(p.tryWrite(orders, "late"), kerr.InvalidProducerEpoch)
			s.answers(p.add(orders), s.fenced(kmsg.AddPartitionsToTxn))
			s.answers(p.tryCommit(), s.commitAfterAbort())
			orders.wantLog("a ABORT b")
			orders.wantVisible("b")
		})
	})
}

func TestTimeoutReleasesAWaitingReader(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.timingOutAfter(shortTimeout).write(orders, "a")
		orders.write("b")
		s.ok(orders.fetchWith(pollRequest(0, committed, orders)).err())
		orders.wantVisible("b")
	})
}

func TestTimeoutDiscardsStagedOffsets(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.timingOutAfter(shortTimeout)
		g.outsider().commit(orders, 1)
		p.stage(g.outsider(), orders, 2)
		p.awaitState("CompleteAbort")
		g.wantOffset(orders, 1)
	})
}

func TestWritesDoNotExtendTheTimeout(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.timingOutAfter(shortTimeout)
		eventually(s, "the answer to yet another write", func() error { return p.tryWrite(orders, "a") }, error(kerr.InvalidProducerEpoch))
	})
}

func TestTimeoutRunsOnlyDuringATransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		idle := s.timingOutAfter(time.Millisecond)
		timedOut(s, s.topic())
		idle.wantState("Empty", 0)
	})
}

func TestV2ProducerRecoversFromATimeoutByAborting(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		p := timedOut(s, orders)
		p.abort()
		equal(s, "epoch", p.epoch, 1)
		orders.wantLog("a ABORT")
		s.ok(p.tryWrite(orders, "b"))
	})
}

func TestProducerRecoversFromATimeoutByReinitialising(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders := s.topic()
			p := timedOut(s, orders)
			if !s.speaksV2() {
				s.answers(p.tryAbort(), kerr.ProducerFenced)
			}
			p.timeout = longTimeout
			p.init()
			equal(s, "epoch", p.epoch, 1)
			p.commits(orders, "b")
			orders.wantVisible("b")
		})
	})
}

func TestTimedOutProducerCannotRecoverOnceReplaced(t *testing.T) {
	scenario(t, func(s *scene) {
		zombie := timedOut(s, s.topic())
		zombie.successor().is(zombie.pid, 2)
		s.answers(zombie.tryAbort(), kerr.ProducerFenced)
		s.answers(zombie.tryInit(), kerr.ProducerFenced)
	})
}
