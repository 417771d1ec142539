package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestTopicsSurviveARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		orders, deleted, cluster := s.topic("retention.bytes=1000000"), s.topic(), s.metadata().ClusterID
		orders.write("a")
		orders.write("b")
		orders.trim(1)
		orders.configure("segment.ms=5000000")
		s.ok(s.try(controller, growRequest(orders.topic, 2)))
		deleted.deleteTopic()
		s.restart()

		equal(s, "cluster id", s.metadata().ClusterID, cluster)
		equal(s, "topic id", s.awaitTopic(orders.topic, 2)[0].topicID, orders.topicID)
		wantValues(orders.configs(), map[string]string{"retention.bytes": "1000000", "segment.ms": "5000000"})
		eventually(s, "the log", orders.log, "b")
		s.storedAt(orders.produce(plain("c")), 2)
		s.wantNoTopic(deleted.topic)
	})
}

func TestSequencesSurviveARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		for range 5 {
			p.write(orders, "a")
		}
		s.restart()

		s.storedAt(p.send(orders, 4, "a"), 4)
		s.refused(p.send(orders, 0, "a"), differs[error](s, "five-batches-survive-a-restart", kerr.OutOfOrderSequenceNumber, accepted))
		s.refused(p.send(orders, 6, "gap"), kerr.OutOfOrderSequenceNumber)
		s.storedAt(p.send(orders, 5, "b"), 5)
		s.check(s.idempotent().pid > p.pid, "a producer id from before the restart may be given out again")
	})
}

func TestOpenTransactionsSurviveARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		var finishes []func()
		for _, s := range []*scene{s.speaking(v1), s.speaking(v2)} {
			for _, commit := range []bool{true, false} {
				orders, input, late, g, p := s.topic(), s.topic(), s.topic(), s.group(), s.transactional()
				p.write(orders, "a")
				p.stage(g.outsider(), input, 1)
				finishes = append(finishes, func() {
					orders.wantOffsets(0, 0, 1)
					s.answers(g.stability(input), kerr.UnstableOffsetCommit)
					p.write(orders, "b")
					p.stage(g.outsider(), late, 2)
					s.ok(p.tryEnd(commit))

					visible, offsets := "", []int64{noOffset, noOffset}
					if commit {
						visible, offsets = "a b", []int64{1, 2}
					}
					orders.wantVisible(visible)
					equal(s, "offsets", []int64{g.offset(input), g.offset(late)}, offsets)
				})
			}
		}
		s.restart()
		for _, finish := range finishes {
			finish()
		}
	})
}

func TestOutcomesSurviveARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		p.stage(g.outsider(), orders, 9)
		p.aborts(orders, "a")
		p.stage(g.outsider(), orders, 1)
		p.write(orders, "b")
		retry := p.copy()
		p.commit()
		s.restart()

		retry.commit()
		retry.is(p.pid, p.epoch)
		orders.wantLog("a ABORT b COMMIT")
		orders.wantVisible("b")
		g.wantOffset(orders, 1)
	})
}

func TestZombieStaysFencedAfterARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		orders, zombie := s.topic(), s.transactional()
		zombie.write(orders, "a")
		p := zombie.successor()
		s.restart()

		s.answers(zombie.tryWrite(orders, "b"), kerr.InvalidProducerEpoch)
		s.answers(zombie.tryCommit(), kerr.ProducerFenced)
		s.answers(zombie.tryInit(), kerr.ProducerFenced)
		p.successor().is(p.pid, p.epoch+1)
	})
}

func TestTransactionTimesOutAfterARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		orders, p := s.topic(), s.timingOutAfter(5*time.Second)
		p.write(orders, "a")
		s.restart()
		p.awaitState("CompleteAbort")
		orders.wantVisible("")
		orders.wantOffsets(0, orders.end(), orders.end())
	})
}

func TestStableGroupSurvivesARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		leader, old := staticPair(g)
		follower := g.staticMember("follower")
		follower.join()
		leader.commit(orders, 1)
		s.restart()

		g.wantState("Stable")
		g.wantOffset(orders, 1)
		s.ok(leader.heartbeat())
		equal(s, "assignment", follower.sync(), old.share())
		s.answers(old.heartbeat(), kerr.FencedInstanceID)
		s.answers(p.tryStage(leader.atGeneration(1), orders, 2), kerr.IllegalGeneration)
		s.ok(p.tryStage(leader, orders, 2))

		g.admit(leader, follower)
		equal(s, "the next generation", leader.generation, 3)
	})
}

func TestSilentMemberIsRemovedAfterARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		g := s.group()
		m := g.member()
		m.sessionTimeout = 5 * time.Second
		g.stableWith(m)
		s.restart()
		g.awaitState("Empty")
	})
}

func TestRestartDuringARebalance(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		orders, g := s.topic(), s.group()
		leader, follower := g.pair()
		g.admit(leader, follower)
		s.restart()

		// Kafka stores a generation only with its assignments, and so goes back one.
		s.answers(follower.atGeneration(2).tryCommit(orders, 1), differs[error](s, "generations-never-go-back", accepted, kerr.IllegalGeneration))
	})
}
