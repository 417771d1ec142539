package conformance

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryVersionOfAMembersLife(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, key := range []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup} {
			s.eachVersion(key, func(s *scene, _ int16) {
				g := s.group()
				m := g.member()
				m.join()
				equal(s, "generation", m.generation, 1)
				equal(s, "leader", m.joined.LeaderID, m.id)
				equal(s, "protocol", m.joined.Protocol, new("range"))
				equal(s, "protocol type", m.joined.ProtocolType, since(s, kmsg.JoinGroup, 7, new("consumer"), nil))
				equal(s, "assignment", m.sync(m), m.share())
				s.ok(m.heartbeat())
				s.ok(m.leave())
				g.wantState("Empty")
				s.answers(m.heartbeat(), kerr.UnknownMemberID)
				s.answers(m.leave(), kerr.UnknownMemberID)
			})
		}
	})
}

func TestFirstJoinOnlyEarnsAMemberID(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		m := g.member()
		s.answers(m.knock(), kerr.MemberIDRequired)
		s.check(strings.HasPrefix(m.id, clientID+"-"), "member id %q does not start with the client id", m.id)
		equal(s, "generation", m.joined.Generation, -1)
		g.wantMembers()

		s.ok(m.leave())
		s.answers(m.tryJoin(), kerr.UnknownMemberID)
	})
}

func TestOnlyTheLeaderIsToldTheMembers(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, follower := g.member(s.topic()), g.member(s.topic())
		g.stableWith(leader, follower)

		got := map[string][]byte{}
		for _, m := range leader.joined.Members {
			got[m.MemberID] = m.ProtocolMetadata
		}
		equal(s, "the leader's list", got, map[string][]byte{leader.id: leader.subscription(), follower.id: follower.subscription()})
		equal(s, "length of the follower's list", len(follower.joined.Members), 0)
		equal(s, "the follower's leader", follower.joined.LeaderID, leader.id)
		equal(s, "generations", []int32{leader.generation, follower.generation}, []int32{2, 2})
	})
}

func TestRebalanceStepByStep(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g := s.topic(), s.group()
		leader, newcomer := g.sole(), g.member()

		finishJoin := newcomer.startJoin()
		g.awaitState("PreparingRebalance")
		s.answers(leader.heartbeat(), kerr.RebalanceInProgress)
		s.answers(leader.trySync(), kerr.RebalanceInProgress)
		s.ok(leader.tryCommit(orders, 1))

		leader.join()
		s.ok(finishJoin())
		g.wantState("CompletingRebalance")
		s.ok(leader.heartbeat())
		s.answers(leader.tryCommit(orders, 2), kerr.RebalanceInProgress)
		s.answers(leader.atGeneration(1).tryCommit(orders, 2), kerr.IllegalGeneration)

		sync := newcomer.startSync()
		sync.wantHeld()
		equal(s, "the leader's assignment", leader.sync(leader, newcomer), leader.share())
		equal(s, "the newcomer's assignment", sync.await().MemberAssignment, newcomer.share())
		g.wantState("Stable")
		equal(s, "its assignment when it asks again", newcomer.sync(), newcomer.share())
		g.wantOffset(orders, 1)
	})
}

func TestMemberLeftOutOfTheAssignmentGetsEmptyBytes(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, follower := g.pair()
		g.admit(leader, follower)
		leader.sync(leader, leader.named("stranger"))
		equal(s, "assignment", follower.sync(), []byte{})
		g.wantMembers(leader, follower)
	})
}

func TestWhichRejoinsStartARebalance(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, follower := g.pair()

		follower.join()
		equal(s, "generation after the follower's rejoin", follower.generation, 2)
		g.wantState("Stable")

		g.admit(leader, follower)
		equal(s, "generation after the leader's", leader.generation, 3)

		leader.join()
		equal(s, "generation after a rejoin before the sync", leader.generation, 3)
		equal(s, "members in that answer", len(leader.joined.Members), 2)
		leader.sync(leader, follower)

		follower.topics = []string{"another"}
		g.admit(follower, leader)
		equal(s, "generation after a new subscription", follower.generation, 4)
	})
}

func TestNewRebalanceReleasesAWaitingSync(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, follower := g.pair()
		g.admit(leader, follower)
		sync := follower.startSync()
		sync.wantHeld()
		g.member().startJoin()
		s.answers(errorOf(sync.await()), kerr.RebalanceInProgress)
	})
}

func TestStaleOrUnknownMemberIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g := s.topic(), s.group()
		m, _ := g.pair()
		elsewhere := m.copy()
		elsewhere.group = s.group()
		for bad, want := range map[*member]error{
			m.atGeneration(1):   kerr.IllegalGeneration,
			m.atGeneration(3):   kerr.IllegalGeneration,
			m.named("stranger"): kerr.UnknownMemberID,
		} {
			s.answers(bad.heartbeat(), want)
			s.answers(bad.trySync(), want)
			s.answers(bad.tryCommit(orders, 1), want)
		}
		s.answers(m.named("stranger").tryJoin(), kerr.UnknownMemberID)
		s.answers(m.named("stranger").leave(), kerr.UnknownMemberID)
		g.wantState("Stable")

		s.answers(elsewhere.heartbeat(), kerr.UnknownMemberID)
		s.answers(elsewhere.trySync(), kerr.UnknownMemberID)
		s.answers(elsewhere.tryJoin(), kerr.UnknownMemberID)
		s.answers(elsewhere.leave(), kerr.UnknownMemberID)
		elsewhere.group.wantState("Dead")
	})
}

func TestMembersVoteOnAProtocolTheyShare(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		a, b, c := g.member(), g.member(), g.member()
		a.protocols = []string{"sticky", "range", "roundrobin"}
		b.protocols = []string{"sticky", "roundrobin", "range"}
		c.protocols = []string{"roundrobin", "range"}
		g.stableWith(a, b, c)
		equal(s, "protocol", a.joined.Protocol, new("roundrobin"))
	})
}

func TestMemberWithNoSharedProtocolIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		m := g.sole()
		otherProtocol, otherType, none := g.member(), g.member(), s.group().member()
		otherProtocol.protocols, otherType.protocolType, none.protocols = []string{"sticky"}, "connect", nil
		for _, bad := range []*member{otherProtocol, otherType, none} {
			s.answers(bad.knock(), kerr.InconsistentGroupProtocol)
		}

		sync := m.syncRequest()
		sync.Protocol = new("sticky")
		s.answers(s.try(g.coordinator(), sync), kerr.InconsistentGroupProtocol)
		g.wantState("Stable")

		s.ok(m.leave())
		otherType.join()
	})
}

func TestJoinIsValidated(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, timeout := range []time.Duration{99 * time.Millisecond, 30*time.Minute + time.Millisecond} {
			m := s.group().member()
			m.sessionTimeout = timeout
			s.answers(m.knock(), kerr.InvalidSessionTimeout)
		}
		nameless := group{s, ""}.member()
		s.answers(nameless.knock(), kerr.InvalidGroupID)
		s.answers(nameless.heartbeat(), kerr.InvalidGroupID)
		s.answers(nameless.trySync(), kerr.InvalidGroupID)
		s.answers(nameless.leave(), kerr.InvalidGroupID)
	})
}

func TestFullGroupRefusesAnotherMember(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		g.stableWith(g.member(), g.member(), g.member(), g.member(), g.member())
		s.answers(g.member().knock(), kerr.GroupMaxSizeReached)
	})
}

func TestLeavingLeaderIsReplaced(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, follower := g.pair()
		s.ok(leader.leave())
		s.answers(follower.heartbeat(), kerr.RebalanceInProgress)
		follower.join()
		s.check(follower.leads(), "the last member does not lead")
		equal(s, "generation", follower.generation, 3)
	})
}

func TestMemberThatLeavesWhileJoiningIsAnswered(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, m := g.sole(), g.member()
		finishJoin := m.startJoin()
		g.awaitState("PreparingRebalance")
		s.ok(m.leave())
		s.answers(finishJoin(), kerr.UnknownMemberID)
		leader.join()
		g.wantMembers(leader)
	})
}

func TestRebalanceWaitsForAMemberThatWasGivenAnID(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		leader, expected := g.sole(), g.member()
		s.answers(expected.knock(), kerr.MemberIDRequired)
		finishJoin := leader.startJoin()
		g.awaitState("PreparingRebalance")
		expected.join()
		s.ok(finishJoin())
		equal(s, "generations", []int32{leader.generation, expected.generation}, []int32{2, 2})
	})
}

func TestFirstRebalanceWaitsForMoreMembers(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		g := s.group()
		g.outsider().commit(s.topic(), 1) // or this profile would soon forget the group
		began := time.Now()
		g.member().join()
		s.check(time.Since(began) > 900*time.Millisecond, "the group formed after only %v", time.Since(began))
	})
}

func TestEmptyGroupTakesAGeneration(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		s.ok(g.sole().leave())
		equal(s, "generation", g.sole().generation, 3)
	})
}

func TestSilentMemberIsRemovedAndFenced(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		leader, silent := g.sole(), g.member()
		silent.sessionTimeout = 500 * time.Millisecond
		g.admit(silent, leader)

		eventually(s, "the leader's heartbeat", leader.heartbeat, error(kerr.RebalanceInProgress))
		s.answers(silent.heartbeat(), kerr.UnknownMemberID)
		s.answers(silent.tryCommit(orders, 1), kerr.UnknownMemberID)
		s.answers(p.tryStage(silent, orders, 1), kerr.UnknownMemberID)
		leader.join()
		g.wantMembers(leader)
	})
}

func TestHeartbeatsOutlastTheSessionTimeout(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		m := g.member()
		m.sessionTimeout = 4 * time.Second
		g.stableWith(m)
		began := time.Now()
		s.await("the session timeout has passed", func() bool {
			s.ok(m.heartbeat())
			return time.Since(began) > m.sessionTimeout+time.Second
		})
	})
}

func TestMemberThatDoesNotRejoinIsDroppedAtTheRebalanceTimeout(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		stuck, newcomer := g.member(), g.member()
		stuck.rebalanceTimeout, newcomer.rebalanceTimeout = 3*time.Second, time.Second
		newcomer.sessionTimeout = 2 * time.Second // a member waiting in JoinGroup cannot heartbeat, and need not
		g.stableWith(stuck)

		began := time.Now()
		newcomer.join()
		s.check(time.Since(began) > 2900*time.Millisecond, "the longest rebalance timeout was cut to %v", time.Since(began))
		equal(s, "the member left", only(s, newcomer.joined.Members).MemberID, newcomer.id)
		s.answers(stuck.heartbeat(), kerr.UnknownMemberID)
	})
}

func TestLeaderThatNeverSyncsIsDropped(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		m := g.member()
		m.rebalanceTimeout = 500 * time.Millisecond
		m.join()
		eventually(s, "its heartbeat", m.heartbeat, error(kerr.UnknownMemberID))
		g.wantState("Empty")
	})
}

func TestEveryFindCoordinatorVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		g, p := s.group(), s.transactional()
		s.eachVersion(kmsg.FindCoordinator, func(s *scene, version int16) {
			for kind, to := range []route{g.coordinator(), p.coordinator()}[:min(version+1, 2)] {
				resp := must[*kmsg.FindCoordinatorResponse](s, controller, &kmsg.FindCoordinatorRequest{
					CoordinatorType: int8(kind), CoordinatorKey: to.name, CoordinatorKeys: []string{to.name, "another"},
				})
				if version >= 4 {
					equal(s, "keys", collect(resp.Coordinators, func(c kmsg.FindCoordinatorResponseCoordinator) string { return c.Key }),
						[]string{to.name, "another"})
					resp.Host, resp.Port = resp.Coordinators[0].Host, resp.Coordinators[0].Port
				}
				equal(s, "coordinator", hostPort(resp.Host, resp.Port), s.locate(to))
			}
		})
	})
}
