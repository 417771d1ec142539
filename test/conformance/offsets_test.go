package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryOffsetCommitVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.eachVersion(kmsg.OffsetCommit, func(s *scene, _ int16) {
			g := s.group()
			req := g.sole().commitRequest(orders, 42)
			req.Topics[0].Partitions[0].LeaderEpoch, req.Topics[0].Partitions[0].Metadata = 7, new("note")
			s.ok(s.try(g.coordinator(), req))

			got := only(s, g.fetchOffsets(true, orders))
			equal(s, "offset", got.Offset, 42)
			equal(s, "metadata", got.Metadata, new("note"))
			equal(s, "leader epoch", got.LeaderEpoch, since[int32](s, kmsg.OffsetCommit, 6, 7, -1))
		})
	})
}

func TestEveryOffsetFetchVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, unknown := s.partitions(2), s.group(), s.group()
		g.outsider().commit(orders[0], 42)
		s.eachVersion(kmsg.OffsetFetch, func(s *scene, version int16) {
			g := g.in(s)
			g.wantOffset(orders[0], 42)
			g.wantOffset(orders[1], noOffset)
			g.wantOffset(s.missingTopic(), noOffset)
			unknown.in(s).wantOffset(orders[0], noOffset)
			for _, p := range orders {
				equal(s, "metadata", only(s, g.fetchOffsets(false, p)).Metadata, new(""))
			}
			if version >= 2 {
				equal(s, "the one offset there is", only(s, g.fetchOffsets(false)).Offset, 42)
			}
		})
	})
}

func TestOffsetFetchAnswersSeveralGroups(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, a, b := s.topic(), s.group(), s.group()
		a.outsider().commit(orders, 1)
		b.outsider().commit(orders, 2)
		got := map[string]int64{}
		for _, g := range must[*kmsg.OffsetFetchResponse](s, a.coordinator(), &kmsg.OffsetFetchRequest{
			Groups: []kmsg.OffsetFetchRequestGroup{{Group: a.name, MemberEpoch: -1}, {Group: b.name, MemberEpoch: -1}},
		}).Groups {
			got[g.Group] = only(s, only(s, g.Topics).Partitions).Offset
		}
		equal(s, "offsets", got, map[string]int64{a.name: 1, b.name: 2})
	})
}

func TestOffsetMayMoveAnywhere(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g := s.topic(), s.group()
		for _, offset := range []int64{1 << 40, 3, 0, -1} {
			g.outsider().commit(orders, offset)
			g.wantOffset(orders, offset)
		}
	})
}

func TestOutsiderCommitsOnlyToAnEmptyGroup(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g := s.topic(), s.group()
		g.outsider().commit(orders, 1)
		m := g.sole()
		s.answers(g.outsider().tryCommit(orders, 2), kerr.UnknownMemberID)
		g.wantOffset(orders, 1)

		s.ok(m.leave())
		s.answers(m.tryCommit(orders, 3), kerr.UnknownMemberID)
		g.outsider().commit(orders, 4)
		g.wantOffset(orders, 4)
	})
}

func TestMemberOfAnUnknownGroupCannotCommit(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.eachVersion(kmsg.OffsetCommit, func(s *scene, _ int16) {
			m := s.group().member().named("a").atGeneration(1)
			s.answers(m.tryCommit(orders, 1), since(s, kmsg.OffsetCommit, 9, kerr.GroupIDNotFound, kerr.IllegalGeneration))
		})
	})
}

func TestEachPartitionOfACommitIsAnsweredAlone(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g := s.partitions(2), s.group()
		req := g.outsider().commitRequest(orders[0], 0)
		req.Topics[0].Partitions = []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: 0, Offset: 5, Metadata: new(filler(4096))},
			{Partition: 1, Offset: 5, Metadata: new(filler(4097))},
			{Partition: 2, Offset: 5},
		}
		got := map[int32]error{}
		for _, t := range ask[*kmsg.OffsetCommitResponse](s, g.coordinator(), req).Topics {
			for _, p := range t.Partitions {
				got[p.Partition] = errorOf(p)
			}
		}
		equal(s, "errors", got, map[int32]error{0: accepted, 1: kerr.OffsetMetadataTooLarge, 2: kerr.UnknownTopicOrPartition})
		equal(s, "the one partition committed", only(s, g.fetchOffsets(true)).Partition, 0)
		s.answers(g.outsider().tryCommit(s.missingTopic(), 1), kerr.UnknownTopicOrPartition)
	})
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, kept, g, p := s.topic(), s.topic(), s.group(), s.transactional()
		g.outsider().commit(orders, 5)
		g.outsider().commit(kept, 6)
		p.stage(g.outsider(), orders, 7)
		orders.deleteTopic()
		eventually(s, "the deleted topic's offset", func() int64 { return g.offset(orders) }, noOffset)

		orders = orders.recreate()
		p.commit()
		g.wantOffset(orders, noOffset)
		g.wantOffset(kept, 6)
	})
}

// Old clients that were given no group id commit under the empty one.
func TestEmptyGroupIDHoldsOffsets(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g := s.topic(), s.groupNamed("")
		g.outsider().commit(orders, 3)
		g.wantOffset(orders, 3)
		equal(s, "state", g.state(), "Empty")
	})
}
