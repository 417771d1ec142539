package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCommitShowsEveryPartition(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, audit, p := s.partitions(2), s.topic(), s.transactional()
			all := append(orders, audit)
			for _, part := range all {
				p.write(part, "a", "b")
			}
			for _, part := range all {
				part.wantLog("a b")
				part.wantVisible("")
			}
			p.commit()
			for _, part := range all {
				part.wantLog("a b COMMIT")
				part.wantVisible("a b")
			}
		})
	})
}

func TestAbortHidesEveryPartition(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, audit, p := s.topic(), s.topic(), s.transactional()
			p.write(orders, "a")
			p.write(audit, "a")
			p.abort()
			for _, part := range []partition{orders, audit} {
				part.wantLog("a ABORT")
				part.wantVisible("")
				part.wantOffsets(0, 2, 2)
			}
		})
	})
}

func TestEveryVersionOfTheV1RequestsCommits(t *testing.T) {
	scenario(t, func(s *scene) {
		s = s.speaking(v1)
		for _, key := range []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
			s.eachVersion(key, func(s *scene, _ int16) {
				orders, g, p := s.topic(), s.group(), s.transactional()
				p.stage(g.outsider(), orders, 7)
				p.commits(orders, "a")
				orders.wantVisible("a")
				g.wantOffset(orders, 7)
			})
		}
	})
}

func TestMarkerFormat(t *testing.T) {
	scenario(t, func(s *scene) {
		s.steady()
		s.eachProtocol(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.aborts(orders, "a")
			p.commits(orders, "b")
			log := orders.batches()
			for kind, marker := range []*batch{log[1], log[3]} {
				equal(s, "attributes", marker.Attributes, transactionalBit|controlBit)
				equal(s, "producer id", marker.ProducerID, p.pid)
				equal(s, "epoch", marker.ProducerEpoch, byProtocol(s, 0, int16(kind+1)))
				equal(s, "base sequence", marker.FirstSequence, -1)
				equal(s, "last offset delta", marker.LastOffsetDelta, 0)
				equal(s, "leader epoch", marker.PartitionLeaderEpoch, orders.leaderEpoch())
				s.check(marker.MaxTimestamp >= log[0].MaxTimestamp, "the marker's time %d is before its data's", marker.MaxTimestamp)

				record := only(s, marker.records)
				equal(s, "key", record.Key, []byte{0, 0, 0, byte(kind)})
				equal(s, "length of the value", len(record.Value), 6)
				equal(s, "version of the value", record.Value[:2], []byte{0, 0})
			}
		})
	})
}

func TestRetriedTransactionalBatchIsStoredOnce(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.write(orders, "a")
			s.storedAt(p.send(orders, 0, "a"), 0)
			s.refused(p.send(orders, 2, "c"), kerr.OutOfOrderSequenceNumber)
			p.commit()
			orders.wantLog("a COMMIT")
		})
	})
}

func TestPlainBatchInsideATransactionIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.write(orders, "a")
			outside := p.copy()
			outside.id = nil
			s.answers(outside.tryWrite(orders, "b"), kerr.InvalidTxnState)
		})
	})
}

func TestTransactionalBatchNeedsATransactionalID(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			s.refused(orders.produce(p.batch(0, "a")), kerr.TransactionalIDAuthorizationFailed)
		})
	})
}

func TestZombieIsFencedFromEveryRequest(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			written, untouched, g, zombie := s.topic(), s.topic(), s.group(), s.transactional()
			zombie.write(written, "a")
			zombie.successor()

			s.answers(zombie.tryWrite(written, "b"), kerr.InvalidProducerEpoch)
			s.answers(zombie.tryWrite(untouched, "b"), kerr.InvalidProducerEpoch)
			s.answers(zombie.add(untouched), s.fenced(kmsg.AddPartitionsToTxn))
			s.answers(zombie.addOffsets(g), s.fenced(kmsg.AddOffsetsToTxn))
			s.answers(zombie.tryStage(g.outsider(), written, 1), kerr.InvalidProducerEpoch)
			s.answers(zombie.tryCommit(), s.fenced(kmsg.EndTxn))
			s.answers(zombie.tryAbort(), s.fenced(kmsg.EndTxn))

			written.wantLog("a ABORT")
			untouched.wantLog("")
			g.wantOffset(written, noOffset)
		})
	})
}

func TestFencedCodeDependsOnTheVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, zombie := s.topic(), s.group(), s.transactional()
		zombie.successor()
		s.eachVersion(kmsg.AddPartitionsToTxn, func(s *scene, _ int16) {
			s.answers(zombie.in(s).add(orders), s.fenced(kmsg.AddPartitionsToTxn))
		})
		s.eachVersion(kmsg.AddOffsetsToTxn, func(s *scene, _ int16) {
			s.answers(zombie.in(s).addOffsets(g), s.fenced(kmsg.AddOffsetsToTxn))
		})
		s.eachVersion(kmsg.EndTxn, func(s *scene, _ int16) {
			s.answers(zombie.in(s).tryAbort(), s.fenced(kmsg.EndTxn))
		})
	})
}

func TestEpochFromTheFutureIsFenced(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, g, p := s.topic(), s.group(), s.transactional().atEpoch(5)
			s.answers(p.add(orders), s.fenced(kmsg.AddPartitionsToTxn))
			s.answers(p.tryWrite(orders, "a"), kerr.InvalidProducerEpoch)
			s.answers(p.tryStage(g.outsider(), orders, 1), kerr.InvalidProducerEpoch)
			s.answers(p.tryAbort(), s.fenced(kmsg.EndTxn))
		})
	})
}

func TestWrongIdentityHasNoProducerIDMapping(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, g, owner := s.topic(), s.group(), s.transactional()
			unknownID := owner.copy()
			unknownID.id = new(unique("unknown"))
			for _, p := range []*producer{unknownID, owner.as(s.idempotent().pid, 0)} {
				s.answers(p.add(orders), kerr.InvalidProducerIDMapping)
				s.answers(p.addOffsets(g), kerr.InvalidProducerIDMapping)
				s.answers(p.tryWrite(orders, "a"), kerr.InvalidProducerIDMapping)
				s.answers(p.tryStage(g.outsider(), orders, 1), kerr.InvalidProducerIDMapping)
				s.answers(p.tryCommit(), kerr.InvalidProducerIDMapping)
				s.answers(p.tryAbort(), kerr.InvalidProducerIDMapping)
			}
			owner.wantState("Empty", 0)
		})
	})
}

func TestEmptyTransactionalIDIsInvalid(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		p.id = new("")
		s.answers(p.add(orders), kerr.InvalidRequest)
		s.answers(p.addOffsets(g), kerr.InvalidRequest)
		s.answers(p.tryCommit(), kerr.InvalidRequest)
	})
}

func TestTransactionEndsThoughOneOfItsTopicsIsGone(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, doomed, p := s.topic(), s.topic(), s.transactional()
			p.write(orders, "a")
			p.write(doomed, "a")
			doomed.deleteTopic()
			p.commit()
			orders.wantLog("a COMMIT")
		})
	})
}

func TestTransactionalIDMovesBetweenProtocols(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.speaking(v1).transactional()
		p.commits(orders, "a")
		p = p.in(s.speaking(v2)).successor()
		p.aborts(orders, "b")
		p.commits(orders, "c")
		p = p.in(s.speaking(v1)).successor()
		p.commits(orders, "d")
		orders.wantVisible("a c d")
	})
}

func TestTransactionCarriesOnInARecreatedTopic(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.write(orders, "old")
			orders.deleteTopic()
			orders = orders.recreate()
			s.storedAt(p.send(orders, 0, "new"), 0)
			orders.wantOffsets(0, 0, 1)
			p.abort()
			orders.wantLog("new ABORT")
			orders.wantVisible("")
		})
	})
}
