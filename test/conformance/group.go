package conformance

import (
	"math"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A group is a consumer group's name. The broker learns of it on first use.
type group struct {
	s    *scene
	name string
}

// homeOf returns the partition of an internal topic that holds a key's records.
func homeOf(key string) int32 {
	var hash int32 // as Java's String.hashCode
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % 50
}

// quietHome is left free of the transactions that scenarios keep open, which
// would hold back its compaction.
const quietHome = 0

func (s *scene) group() group {
	s.Helper()
	for {
		if name := unique("group"); homeOf(name) != quietHome {
			return s.groupNamed(name)
		}
	}
}

// groupNamed waits for the group's coordinator to have loaded, so that requests
// sent without retries find it ready.
func (s *scene) groupNamed(name string) group {
	s.Helper()
	g := group{s, name}
	g.fetchOffsets(false)
	return g
}

func (g group) in(s *scene) group { return group{s, g.name} }

func (g group) coordinator() route { return route{role: coordinatingGroup, name: g.name} }

func (g group) describe() kmsg.DescribeGroupsResponseGroup {
	g.s.Helper()
	req := &kmsg.DescribeGroupsRequest{Groups: []string{g.name}}
	return only(g.s, ask[*kmsg.DescribeGroupsResponse](g.s, g.coordinator(), req).Groups)
}

func (g group) state() string { return g.describe().State }

func (g group) wantState(want string) {
	g.s.Helper()
	equal(g.s, "group state", g.state(), want)
}

func (g group) awaitState(want string) {
	g.s.Helper()
	eventually(g.s, "group state", g.state, want)
}

func (g group) wantMembers(want ...*member) {
	g.s.Helper()
	got := collect(g.describe().Members, func(m kmsg.DescribeGroupsResponseGroupMember) string { return m.MemberID })
	equal(g.s, "members", sorted(got), sorted(collect(want, func(m *member) string { return m.id })))
}

func sorted(list []string) []string { return slices.Sorted(slices.Values(list)) }

func (g group) delete() error {
	g.s.Helper()
	return g.s.try(g.coordinator(), &kmsg.DeleteGroupsRequest{Groups: []string{g.name}})
}

// committedOffset is one partition of an OffsetFetch response of any version.
type committedOffset struct {
	topic string
	kmsg.OffsetFetchResponseTopicPartition
}

// fetchOffsets asks for the given partitions or, given none, for all.
func (g group) fetchOffsets(stable bool, partitions ...partition) []committedOffset {
	g.s.Helper()
	req := &kmsg.OffsetFetchRequest{
		Group: g.name, RequireStable: stable, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.name, MemberEpoch: -1}},
	}
	for _, p := range partitions {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: p.topic, Partitions: []int32{p.index}})
		req.Groups[0].Topics = append(req.Groups[0].Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: p.topic, Partitions: []int32{p.index}})
	}
	resp := ask[*kmsg.OffsetFetchResponse](g.s, g.coordinator(), req)
	equal(g.s, "OffsetFetch's error code", resp.ErrorCode, 0)
	var offsets []committedOffset
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			offsets = append(offsets, committedOffset{t.Topic, p})
		}
	}
	for _, group := range resp.Groups {
		equal(g.s, "the group's error code", group.ErrorCode, 0)
		for _, t := range group.Topics {
			for _, p := range t.Partitions {
				offsets = append(offsets, committedOffset{t.Topic, kmsg.OffsetFetchResponseTopicPartition(p)})
			}
		}
	}
	return offsets
}

// noOffset is what OffsetFetch gives for a partition without a commit.
const noOffset = -1

// offset returns the last committed offset, even if another is pending.
func (g group) offset(at partition) int64 {
	g.s.Helper()
	found := only(g.s, g.fetchOffsets(false, at))
	g.s.ok(errorOf(found))
	return found.Offset
}

// stability returns the error of a fetch that requires stable offsets.
func (g group) stability(at partition) error {
	g.s.Helper()
	return errorOf(only(g.s, g.fetchOffsets(true, at)))
}

// wantOffset checks the committed offset, and that none is pending.
func (g group) wantOffset(at partition, want int64) {
	g.s.Helper()
	found := only(g.s, g.fetchOffsets(true, at))
	g.s.ok(errorOf(found))
	equal(g.s, "committed offset", found.Offset, want)
}

func (g group) deleteOffset(at partition) error {
	g.s.Helper()
	return g.s.try(g.coordinator(), &kmsg.OffsetDeleteRequest{Group: g.name, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: at.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: at.index}},
	}}})
}
