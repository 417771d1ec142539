package conformance

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestDescribeGroupsShowsAStableGroup(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		m := g.staticMember("one")
		m.topics = []string{"orders"}
		g.stableWith(m)
		s.eachVersion(kmsg.DescribeGroups, func(s *scene, _ int16) {
			got := g.in(s).describe()
			equal(s, "group", []string{got.Group, got.State, got.ProtocolType, got.Protocol}, []string{g.name, "Stable", "consumer", "range"})
			equal(s, "member", only(s, got.Members), kmsg.DescribeGroupsResponseGroupMember{
				MemberID: m.id, InstanceID: since(s, kmsg.DescribeGroups, 4, m.instance, nil),
				ClientID: clientID, ClientHost: "/127.0.0.1",
				ProtocolMetadata: m.subscription(), MemberAssignment: m.share(),
			})
		})
	})
}

func TestDescribeGroupsWithholdsSubscriptionsDuringARebalance(t *testing.T) {
	scenario(t, func(s *scene) {
		g := s.group()
		m := g.sole()
		m.join()
		got := g.describe()
		equal(s, "group", []string{got.State, got.ProtocolType, got.Protocol}, []string{"CompletingRebalance", "consumer", ""})
		equal(s, "subscription", only(s, got.Members).ProtocolMetadata, []byte{})
		equal(s, "the previous assignment", only(s, got.Members).MemberAssignment, m.share())
	})
}

func TestUnknownGroupIsDead(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.DescribeGroups, func(s *scene, _ int16) {
			got := s.group().describe()
			equal(s, "state", got.State, "Dead")
			s.answers(errorOf(got), since[error](s, kmsg.DescribeGroups, 6, kerr.GroupIDNotFound, accepted))
		})
	})
}

func TestListGroups(t *testing.T) {
	scenario(t, func(s *scene) {
		prefix, orders := unique("group"), s.topic()
		s.groupNamed(prefix + "stable").sole()
		s.ok(s.groupNamed(prefix + "left").sole().leave())
		s.groupNamed(prefix+"offsets").outsider().commit(orders, 1)

		list := func(s *scene, req *kmsg.ListGroupsRequest) (listed []string) {
			for _, g := range must[*kmsg.ListGroupsResponse](s, controller, req).Groups {
				if name, ours := strings.CutPrefix(g.Group, prefix); ours {
					listed = append(listed, strings.Join([]string{name, g.ProtocolType, g.GroupState, g.GroupType}, "/"))
				}
			}
			return sorted(listed)
		}
		all := []string{"left/consumer/Empty/classic", "offsets//Empty/classic", "stable/consumer/Stable/classic"}
		equal(s, "all groups", list(s, &kmsg.ListGroupsRequest{}), all)
		equal(s, "stable ones", list(s, &kmsg.ListGroupsRequest{StatesFilter: []string{"STABLE", "Dead"}}), all[2:])
		equal(s, "classic ones", list(s, &kmsg.ListGroupsRequest{TypesFilter: []string{"Classic"}}), all)
		equal(s, "KIP-848 ones", list(s, &kmsg.ListGroupsRequest{TypesFilter: []string{"Consumer"}}), nil)
		s.eachVersion(kmsg.ListGroups, func(s *scene, _ int16) {
			equal(s, "groups", len(list(s, &kmsg.ListGroupsRequest{})), 3)
		})
	})
}

func TestOnlyAnEmptyGroupIsDeleted(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.eachVersion(kmsg.DeleteGroups, func(s *scene, _ int16) {
			g := s.group()
			m := g.sole()
			m.commit(orders, 1)
			s.answers(g.delete(), kerr.NonEmptyGroup)

			s.ok(m.leave())
			s.ok(g.delete())
			g.wantState("Dead")
			g.wantOffset(orders, noOffset)
			s.answers(g.delete(), kerr.GroupIDNotFound)
			equal(s, "generation of a new group of that name", g.sole().generation, 1)
		})
	})
}

func TestOffsetDeleteSparesSubscribedTopics(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, former, g := s.topic(), s.topic(), s.group()
		m := g.sole(orders)
		m.commit(orders, 1)
		m.commit(former, 2)

		s.answers(g.deleteOffset(orders), kerr.GroupSubscribedToTopic)
		s.ok(g.deleteOffset(former))
		s.ok(g.deleteOffset(former))
		g.wantOffset(orders, 1)
		g.wantOffset(former, noOffset)

		s.ok(m.leave())
		s.ok(g.deleteOffset(orders))
		g.wantOffset(orders, noOffset)
	})
}

func TestOffsetDeleteRefusals(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, g := s.topic(), s.group()
		s.answers(g.deleteOffset(orders), kerr.GroupIDNotFound)

		g.outsider().commit(orders, 1)
		s.answers(g.deleteOffset(s.missingTopic()), kerr.UnknownTopicOrPartition)
		s.answers(g.deleteOffset(orders.sibling(1)), kerr.UnknownTopicOrPartition)

		worker := g.member()
		worker.protocolType = "connect" // whose subscriptions a broker cannot read
		g.stableWith(worker)
		s.answers(g.deleteOffset(orders), kerr.NonEmptyGroup)
	})
}
