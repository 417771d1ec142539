package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestIdempotentProducerAlwaysGetsAFreshID(t *testing.T) {
	scenario(t, func(s *scene) {
		seen := map[int64]bool{}
		s.eachVersion(kmsg.InitProducerID, func(s *scene, _ int16) {
			p := s.idempotent()
			for _, p := range []*producer{p, p.copy().init()} {
				s.check(p.pid >= 0 && !seen[p.pid], "producer id %d is not fresh", p.pid)
				equal(s, "epoch", p.epoch, 0)
				seen[p.pid] = true
			}
		})
		s.ok(s.newProducer(nil, -time.Millisecond).tryInit()) // its timeout means nothing
	})
}

func TestEachInstanceOfATransactionalIDGetsTheNextEpoch(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.InitProducerID, func(s *scene, _ int16) {
			p := s.transactional()
			p.wantState("Empty", 0)
			p.successor().is(p.pid, 1)
			p.successor().is(p.pid, 2)
			p.wantState("Empty", 2)
		})
	})
}

func TestMalformedInitIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		s.answers(s.newProducer(new(""), time.Minute).tryInit(), kerr.InvalidRequest)
		p := s.transactional()
		s.answers(p.as(p.pid, -1).tryInit(), kerr.InvalidRequest)
		s.answers(p.as(-1, 0).tryInit(), kerr.InvalidRequest)
		p.wantState("Empty", 0)
	})
}

func TestTransactionTimeoutIsBounded(t *testing.T) {
	scenario(t, func(s *scene) {
		initWith := func(timeout time.Duration) error { return s.newProducer(new(unique("txn")), timeout).tryInit() }
		s.answers(initWith(-time.Millisecond), kerr.InvalidTransactionTimeout)
		s.answers(initWith(0), kerr.InvalidTransactionTimeout)
		s.ok(initWith(time.Millisecond))
		s.ok(initWith(15 * time.Minute))
		s.answers(initWith(15*time.Minute+time.Millisecond), kerr.InvalidTransactionTimeout)
	})
}

// KIP-360.
func TestOwnerRaisesItsEpochAndMayRetry(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, version := range []int16{3, 4, 5} {
			s := s.at(kmsg.InitProducerID, version)
			p := s.transactional()
			p.atEpoch(0).init().is(p.pid, 1)
			p.atEpoch(0).init().is(p.pid, 1)
			p.atEpoch(1).init().is(p.pid, 2)

			s.answers(p.atEpoch(0).tryInit(), s.fenced(kmsg.InitProducerID))
			s.answers(p.atEpoch(3).tryInit(), s.fenced(kmsg.InitProducerID))
			s.answers(p.as(p.pid+1, 2).tryInit(), s.fenced(kmsg.InitProducerID))
			p.wantState("Empty", 2)
		}
	})
}

func TestZombieCannotPassItsInitOffAsARetry(t *testing.T) {
	scenario(t, func(s *scene) {
		zombie := s.transactional()
		zombie.successor()
		s.answers(zombie.tryInit(), kerr.ProducerFenced)
	})
}

func TestUnknownTransactionalIDIgnoresTheClaimedProducerID(t *testing.T) {
	scenario(t, func(s *scene) {
		other := s.idempotent()
		p := s.newProducer(new(unique("txn")), time.Minute).as(other.pid, 7).init()
		s.check(p.pid != other.pid, "the claimed producer id %d was granted", p.pid)
		equal(s, "epoch", p.epoch, 0)
	})
}

func TestInitAfterATransactionLeavesTheStateEmpty(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.commits(orders, "a")
			p.successor().wantState("Empty", p.epoch+1)
			orders.wantLog("a COMMIT")
		})
	})
}

func TestNewInstanceAbortsTheOpenTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, zombie := s.topic(), s.transactional()
			zombie.write(orders, "a")

			p := zombie.successor()
			p.is(zombie.pid, 2)
			p.wantState("Empty", 2)
			orders.wantLog("a ABORT")
			equal(s, "the marker's epoch", orders.batches()[1].ProducerEpoch, 1)

			p.commits(orders, "b")
			orders.wantVisible("b")
		})
	})
}

func TestFirstAnswerToAnInitThatAborts(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, zombie := s.topic(), s.transactional()
		zombie.write(orders, "a")
		first := askOnce[kmsg.Response](s, zombie.coordinator(), zombie.as(-1, -1).initRequest())
		s.answers(errorOf(first), differs[error](s, "init-aborts-at-once", kerr.ConcurrentTransactions, accepted))
		eventually(s, "the log", orders.log, "a ABORT")
	})
}

func TestOwnerAbortsItsOpenTransactionWithInit(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.write(orders, "a")
			retry := p.copy()
			p.init().is(retry.pid, 1)
			retry.init().is(p.pid, 1)
			p.commits(orders, "b")
			orders.wantLog("a ABORT b COMMIT")
		})
	})
}

func TestZombieInitDuringItsSuccessorsTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, zombie := s.topic(), s.transactional()
			p := zombie.successor()
			p.write(orders, "a")

			s.answers(zombie.tryInit(), kerr.ProducerFenced)
			s.answers(p.tryCommit(), differs(s, "zombie-init-is-harmless", s.commitAfterAbort(), accepted))
			orders.wantLog(differs(s, "zombie-init-is-harmless", "a ABORT", "a COMMIT"))
		})
	})
}

// A client that never heard how its transaction ended starts over this way.
func TestV2OwnerMayInitWithTheEpochOfItsLastTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		unsure := p.copy()
		p.commits(orders, "a")
		unsure.init().is(p.pid, 1)
		unsure.commits(orders, "b")
		orders.wantVisible("a b")
	})
}
