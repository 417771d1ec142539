package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (p partition) awaitProducers(n int) {
	p.s.Helper()
	eventually(p.s, "producers the partition remembers", func() int { return len(p.producers()) }, n)
}

func (p *producer) awaitForgotten() {
	p.s.Helper()
	eventually(p.s, "describing the id", func() error { return errorOf(p.describe()) }, error(kerr.TransactionalIDNotFound))
}

func TestForgottenProducerCarriesOn(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		p.write(orders, "a")
		orders.awaitProducers(0)
		s.storedAt(p.send(orders, 1, "b"), 1)
		orders.wantLog("a b")
	})
}

func TestForgottenProducerCarriesOnInAnEmptiedLog(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		p.write(orders, "a")
		orders.trim(1)
		orders.awaitProducers(0)
		s.storedAt(p.send(orders, 1, "b"), 1)
	})
}

func TestProducerOfOldTimestamps(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		orders, early, replaying := s.topic(), s.idempotent(), s.idempotent()
		// The first batch looks young for most of an hour, the second two days old.
		s.storedAt(early.sendBatch(orders, early.batch(0, "a").stamped(ago(-50*time.Minute))), 0)
		s.storedAt(replaying.sendBatch(orders, replaying.batch(0, "b").stamped(ago(48*time.Hour))), 1)
		orders.awaitProducers(differs(s, "producers-expire-by-log-time", 1, 0))
	})
}

func TestOpenTransactionIsNeverForgotten(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		p.write(orders, "a")
		later := s.transactional()
		later.commits(orders, "b")
		later.awaitForgotten()
		orders.awaitProducers(1)

		s.storedAt(p.send(orders, 0, "a"), 0)
		p.commit()
		orders.wantVisible("a b")
	})
}

func TestIdleTransactionalIDExpires(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, unused, p := s.topic(), s.transactional(), s.transactional()
			p.commits(orders, "a")
			unused.awaitForgotten()
			p.awaitForgotten()

			s.answers(p.add(orders), kerr.InvalidProducerIDMapping)
			s.answers(p.tryWrite(orders, "b"), kerr.InvalidProducerIDMapping)
			s.answers(p.tryAbort(), kerr.InvalidProducerIDMapping)
			history := p.history()
			equal(s, "its last record", history[len(history)-1].State, kmsg.TransactionStateDead)

			old := p.pid
			p.init()
			s.check(p.pid != old && p.epoch == 0, "got producer id %d at epoch %d, want a fresh one", p.pid, p.epoch)
			p.commits(orders, "c")
			orders.wantVisible("a c")
		})
	})
}

// Up to v4, a commit may carry its own retention time.
func TestOffsetExpiresAtItsOwnRetentionTime(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		orders, g := s.topic(), s.group()
		req := g.outsider().commitRequest(orders, 1)
		req.RetentionTimeMillis = 100
		s.ok(s.at(kmsg.OffsetCommit, 4).try(g.coordinator(), req))
		g.awaitState("Dead")
		equal(s, "records", g.offsetHistory(orders), "1 null")
	})
}
