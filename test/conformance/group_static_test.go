package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func staticPair(g group) (leader, follower *member) {
	leader, follower = g.staticMember("leader"), g.staticMember("follower")
	g.stableWith(leader, follower)
	return leader, follower
}

func TestStaticMemberJoinsInOneRequest(t *testing.T) {
	scenario(t, func(s *scene) {
		m := s.group().staticMember("one")
		s.ok(m.knock())
		equal(s, "instance id in the member list", only(s, m.joined.Members).InstanceID, new("one"))
	})
}

func TestReturningStaticMemberKeepsItsAssignment(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, old := staticPair(g)
		returned := g.staticMember("follower")
		returned.join()

		s.check(returned.id != old.id, "the member id %s was reused", old.id)
		equal(s, "generation", returned.generation, old.generation)
		equal(s, "leader", returned.joined.LeaderID, leader.id)
		equal(s, "assignment", returned.sync(), old.share())
		s.ok(leader.heartbeat())
		g.wantMembers(leader, returned)
	})
}

func TestReturningStaticLeaderIsKeptFromAssigning(t *testing.T) {
	scenario(t, func(s *scene) {
		s.at(kmsg.JoinGroup, 9).part("by a flag", func(s *scene) {
			g := s.group()
			old, _ := staticPair(g)
			returned := g.staticMember("leader")
			returned.join()
			s.check(returned.leads() && returned.joined.SkipAssignment, "it should lead and skip the assignment: %+v", returned.joined)
			equal(s, "members listed", len(returned.joined.Members), 2)
			equal(s, "assignment", returned.sync(), old.share())
		})
		s.at(kmsg.JoinGroup, 8).part("by naming its old self the leader", func(s *scene) {
			g := s.group()
			old, _ := staticPair(g)
			returned := g.staticMember("leader")
			returned.join()
			equal(s, "leader", returned.joined.LeaderID, old.id)
			equal(s, "members listed", len(returned.joined.Members), 0)
			equal(s, "assignment", returned.sync(), old.share())
		})
	})
}

func TestReplacedStaticMemberIsFenced(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		_, old := staticPair(g)
		returned := g.staticMember("follower")
		returned.join()

		s.answers(old.heartbeat(), kerr.FencedInstanceID)
		s.answers(old.trySync(), kerr.FencedInstanceID)
		s.answers(old.tryCommit(orders, 1), kerr.FencedInstanceID)
		s.answers(p.tryStage(old, orders, 1), kerr.FencedInstanceID)
		s.answers(old.leave(), kerr.FencedInstanceID)
		s.answers(old.tryJoin(), kerr.FencedInstanceID)
		s.ok(p.tryStage(returned, orders, 1))
	})
}

func TestStaticMemberReplacedWhileJoiningIsFenced(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, follower := staticPair(g)
		finishOld := leader.startJoin()
		g.awaitState("PreparingRebalance")
		returned := g.staticMember("leader")
		finishNew := returned.startJoin()
		s.answers(finishOld(), kerr.FencedInstanceID)

		follower.join()
		s.ok(finishNew())
		g.wantMembers(returned, follower)
	})
}

// The leader may already have assigned to the old member id.
func TestStaticMemberReturningBeforeTheSyncStartsARebalance(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, follower := staticPair(g)
		g.admit(leader, follower)
		g.admit(g.staticMember("follower"), leader)
		equal(s, "generation", leader.generation, follower.generation+1)
	})
}

func TestReturningStaticMemberRebalancesOnlyForAnotherProtocol(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		g.stableWith(g.staticMember("one"))

		resubscribed := g.staticMember("one")
		resubscribed.topics = []string{"another"}
		resubscribed.join()
		equal(s, "generation after a new subscription", resubscribed.generation, 1)

		upgraded := g.staticMember("one")
		upgraded.protocols = []string{"sticky", "range"}
		upgraded.join()
		equal(s, "generation after a new protocol", upgraded.generation, 2)
	})
}

func TestStaticMemberOutlastsTheRebalanceTimeout(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		away, newcomer := g.staticMember("away"), g.member()
		away.rebalanceTimeout, newcomer.rebalanceTimeout = 3*time.Second, 3*time.Second
		g.stableWith(away)
		newcomer.join()
		s.check(newcomer.leads(), "the absent member still leads")
		equal(s, "members listed", len(newcomer.joined.Members), 2)
	})
}

func TestStaticMemberIsRemovedAtItsSessionTimeout(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		m := g.staticMember("one")
		m.sessionTimeout = 500 * time.Millisecond
		m.join()
		g.awaitState("Empty")
		s.answers(m.heartbeat(), kerr.UnknownMemberID)
		s.answers(m.tryJoin(), kerr.UnknownMemberID)
	})
}

func TestOperatorRemovesStaticMembersByInstanceID(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, _ := staticPair(g)
		resp := ask[*kmsg.LeaveGroupResponse](s, g.coordinator(), &kmsg.LeaveGroupRequest{
			Group: g.name, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: new("follower")}, {InstanceID: new("stranger")}},
		})
		equal(s, "the group's error code", resp.ErrorCode, 0)
		equal(s, "the members' errors", collect(resp.Members, errorOf), []error{accepted, kerr.UnknownMemberID})
		s.answers(leader.heartbeat(), kerr.RebalanceInProgress)
		g.wantMembers(leader)
	})
}
