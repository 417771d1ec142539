package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// endOfEpoch sends OffsetForLeaderEpoch from a client that believes in current.
func (p partition) endOfEpoch(current, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	resp := ask[*kmsg.OffsetForLeaderEpochResponse](p.s, p.leader(), &kmsg.OffsetForLeaderEpochRequest{
		ReplicaID: -1,
		Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: p.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
			{Partition: p.index, CurrentLeaderEpoch: current, LeaderEpoch: epoch},
		}}},
	})
	return only(p.s, only(p.s, resp.Topics).Partitions)
}

// wantEpochAnswer checks every read that carries the client's leader epoch.
func wantEpochAnswer(p partition, epoch int32, want error) {
	p.s.Helper()
	fetch := fetchRequest(0, uncommitted, p)
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
	p.s.answers(p.s.try(p.leader(), fetch), want)

	list := p.listOffsetsRequest(latest, uncommitted)
	list.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
	p.s.answers(p.s.try(p.leader(), list), want)

	p.s.answers(errorOf(p.endOfEpoch(epoch, 0)), want)
}

func TestLeaderEpochOfANewTopic(t *testing.T) {
	scenario(t, func(s *scene) {
		equal(s, "the epoch starts at 0", s.topic().leaderEpoch() == 0, differs(s, "leader-epoch-is-the-term", true, false))
	})
}

func TestLeaderEpochFromTheFutureIsUnknown(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		wantEpochAnswer(orders, -1, accepted)
		wantEpochAnswer(orders, orders.leaderEpoch(), accepted)
		wantEpochAnswer(orders, orders.leaderEpoch()+1, kerr.UnknownLeaderEpoch)
	})
}

func TestCurrentLeaderEpochEndsWithTheLog(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		orders.write("a", "b")
		epoch := orders.leaderEpoch()
		s.eachVersion(kmsg.OffsetForLeaderEpoch, func(s *scene, _ int16) {
			for asked, want := range map[int32][]int64{epoch: {int64(epoch), 2}, epoch + 1: {-1, -1}, -1: {-1, -1}} {
				got := orders.in(s).endOfEpoch(epoch, asked)
				s.ok(errorOf(got))
				equal(s, "epoch and end offset", []int64{int64(got.LeaderEpoch), got.EndOffset}, want)
			}
			s.answers(errorOf(s.missingTopic().endOfEpoch(-1, 0)), kerr.UnknownTopicOrPartition)
		})
	})
}

func TestLeaderEpochFromBeforeARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		orders := s.topic()
		orders.write("a")
		old := orders.leaderEpoch()
		s.restart()
		orders.write("b")

		current := orders.leaderEpoch()
		s.check(current > old, "the leader epoch went from %d to %d", old, current)
		wantEpochAnswer(orders, old, kerr.FencedLeaderEpoch)
		equal(s, "epochs of the batches", collect(orders.batches(), func(b *batch) int32 { return b.PartitionLeaderEpoch }), []int32{old, current})
		equal(s, "end of the old epoch", orders.endOfEpoch(current, old).EndOffset, differs[int64](s, "no-epoch-is-truncated", 1, 2))
	})
}
