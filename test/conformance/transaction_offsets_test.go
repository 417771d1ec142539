package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestStagedOffsetsFollowTheirTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, g, p := s.topic(), s.group(), s.transactional()
			p.stage(g.outsider(), orders, 4)
			p.stage(g.outsider(), orders, 5)
			equal(s, "offset before the commit", g.offset(orders), noOffset)
			p.commit()
			g.wantOffset(orders, 5)

			p.stage(g.outsider(), orders, 9)
			equal(s, "offset before the abort", g.offset(orders), 5)
			p.abort()
			g.wantOffset(orders, 5)
		})
	})
}

func TestStableFetchRefusesOnlyThePendingPartition(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, refunds, g, p := s.topic(), s.topic(), s.group(), s.transactional()
		g.outsider().commit(orders, 1)
		g.outsider().commit(refunds, 2)
		p.stage(g.outsider(), orders, 5)
		for version := int16(7); version <= 9; version++ {
			g := g.in(s.at(kmsg.OffsetFetch, version))
			for _, offsets := range [][]committedOffset{g.fetchOffsets(true, orders, refunds), g.fetchOffsets(true)} {
				got := map[string]string{}
				for _, o := range offsets {
					got[o.topic] = show(o.Offset) + " " + errorName(errorOf(o))
				}
				equal(s, "offsets", got, map[string]string{orders.topic: "-1 UNSTABLE_OFFSET_COMMIT", refunds.topic: "2 success"})
			}
		}
	})
}

func TestFirstOffsetOfAPartitionIsUnstableWhilePending(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		p.stage(g.outsider(), orders, 5)
		s.answers(g.stability(orders), kerr.UnstableOffsetCommit)
		equal(s, "all stable offsets", g.fetchOffsets(true), nil)
		g.wantState("Empty")
	})
}

func TestOffsetStaysUnstableUntilEveryTransactionEnds(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p, q := s.topic(), s.group(), s.transactional(), s.transactional()
		p.stage(g.outsider(), orders, 1)
		q.stage(g.outsider(), orders, 2)
		p.commit()
		s.answers(g.stability(orders), kerr.UnstableOffsetCommit)
		q.abort()
		g.wantOffset(orders, 1)
	})
}

func TestLaterOffsetWriteWinsWhicheverCommitsLast(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.part("plain, then staged", func(s *scene) {
			g, p := s.group(), s.transactional()
			g.outsider().commit(orders, 9)
			p.stage(g.outsider(), orders, 5)
			p.commit()
			g.wantOffset(orders, 5)
		})
		s.part("staged, then plain", func(s *scene) {
			g, p := s.group(), s.transactional()
			p.stage(g.outsider(), orders, 9)
			g.outsider().commit(orders, 5)
			p.commit()
			g.wantOffset(orders, 5)
		})
		s.part("staged twice", func(s *scene) {
			g, p, q := s.group(), s.transactional(), s.transactional()
			p.stage(g.outsider(), orders, 9)
			q.stage(g.outsider(), orders, 5)
			q.commit()
			p.commit()
			g.wantOffset(orders, 5)
		})
	})
}

func TestNewInstanceDiscardsStagedOffsets(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, g, zombie := s.topic(), s.group(), s.transactional()
			zombie.stage(g.outsider(), orders, 5)
			zombie.successor()
			g.wantOffset(orders, noOffset)
			s.answers(zombie.tryStage(g.outsider(), orders, 6), kerr.InvalidProducerEpoch)
		})
	})
}

// KIP-447.
func TestGroupFencesStagedOffsets(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, g, p := s.topic(), s.group(), s.transactional()
			m := g.staticMember("one")
			g.stableWith(m, g.member())
			p.stage(m, orders, 1)

			s.answers(p.tryStage(m.atGeneration(m.generation-1), orders, 2), kerr.IllegalGeneration)
			s.answers(p.tryStage(m.atGeneration(m.generation+1), orders, 2), kerr.IllegalGeneration)
			s.answers(p.tryStage(m.named("usurper"), orders, 2), kerr.FencedInstanceID)
			s.answers(p.tryStage(g.member().named("stranger").atGeneration(m.generation), orders, 2), kerr.UnknownMemberID)
			s.answers(p.tryStage(g.member().named("stranger"), orders, 2), kerr.UnknownMemberID)
			s.answers(p.tryStage(g.member().atGeneration(m.generation), orders, 2), kerr.UnknownMemberID)
			p.commit()
			g.wantOffset(orders, 1)
		})
	})
}

func TestOffsetsStagedWithoutMembershipAreNotChecked(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, g, p := s.topic(), s.group(), s.transactional()
			g.sole()
			p.stage(g.outsider(), orders, 3)
			p.commit()
			g.wantOffset(orders, 3)
		})
	})
}

func TestStagingForAnUnknownGroupNeedsGenerationMinusOne(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, g, p := s.topic(), s.group(), s.transactional()
			s.ok(p.addOffsets(g))
			s.answers(p.tryStage(g.member().named("a").atGeneration(1), orders, 1), kerr.IllegalGeneration)
			g.wantState("Dead")
		})
	})
}

func TestStagedOffsetsAreCheckedOneByOne(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		s.answers(p.tryStage(g.outsider(), s.missingTopic(), 1), kerr.UnknownTopicOrPartition)
		s.answers(p.tryStage(g.outsider(), orders.sibling(1), 1), kerr.UnknownTopicOrPartition)

		req := p.stageRequest(g.outsider(), orders, 1)
		staged := &req.Topics[0].Partitions[0]
		staged.Metadata = new(filler(4097))
		s.answers(s.try(g.coordinator(), req), kerr.OffsetMetadataTooLarge)
		staged.Metadata, staged.LeaderEpoch = new("note"), 3
		s.ok(s.try(g.coordinator(), req))
		p.commit()

		got := only(s, g.fetchOffsets(true))
		equal(s, "metadata", got.Metadata, new("note"))
		equal(s, "leader epoch", got.LeaderEpoch, 3)
	})
}

func TestOffsetsAreStagedAndCommittedDuringARebalance(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, g, p := s.topic(), s.group(), s.transactional()
			m := g.sole()
			p.stage(m, orders, 1)
			finishJoin := g.member().startJoin()
			g.awaitState("PreparingRebalance")
			p.stage(m, orders, 2)
			p.commit()
			g.wantOffset(orders, 2)

			m.join()
			s.ok(finishJoin())
			g.wantState("CompletingRebalance")
			p.stage(m, orders, 3)
			p.commit()
			g.wantOffset(orders, 3)
		})
	})
}

// Only staging is fenced, which is why the next owner must wait for stability.
func TestStagedOffsetCommitsAfterItsMemberHasLeft(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		m := g.sole()
		p.stage(m, orders, 5)
		s.ok(m.leave())
		g.sole()
		s.answers(g.stability(orders), kerr.UnstableOffsetCommit)
		p.commit()
		g.wantOffset(orders, 5)
	})
}

func TestTransactionHoldsAnOffsetsPartitionRatherThanAGroup(t *testing.T) {
	scenario(t, func(s *scene) {
		// Java gives "Aa" and "BB" one hash code.
		prefix := unique("group")
		added, twin := s.groupNamed(prefix+"Aa"), s.groupNamed(prefix+"BB")
		orders, p := s.topic(), s.speaking(v1).transactional()
		s.ok(p.addOffsets(added))
		s.ok(p.tryStage(twin.outsider(), orders, 5))
		p.commit()
		twin.wantOffset(orders, 5)
		added.wantOffset(orders, noOffset)
	})
}

func TestDeletionDiscardsStagedOffsets(t *testing.T) {
	scenario(t, func(s *scene) {
		for name, remove := range map[string]func(group, partition) error{
			"of the offset": group.deleteOffset,
			"of the group":  func(g group, _ partition) error { return g.delete() },
		} {
			s.part(name, func(s *scene) {
				orders, g, p := s.topic(), s.group(), s.transactional()
				p.stage(g.outsider(), orders, 5)
				s.ok(remove(g, orders))
				g.wantOffset(orders, noOffset)
				p.commit()
				g.wantOffset(orders, noOffset)
			})
		}
	})
}
