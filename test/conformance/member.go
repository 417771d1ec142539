package conformance

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A member speaks the classic group protocol, one request at a time.
type member struct {
	s                *scene
	group            group
	id               string
	instance         *string
	generation       int32
	protocolType     string
	protocols        []string
	topics           []string // its subscription
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration

	joined *kmsg.JoinGroupResponse // the last answer
}

// member returns a consumer that has not joined. As such it has generation -1
// and no id, which is also how tools and assigned consumers commit.
func (g group) member(subscriptions ...partition) *member {
	return &member{
		s: g.s, group: g, generation: -1, protocolType: "consumer", protocols: []string{"range"},
		topics:         collect(subscriptions, func(p partition) string { return p.topic }),
		sessionTimeout: longTimeout, rebalanceTimeout: longTimeout,
	}
}

// outsider commits offsets without being a member.
func (g group) outsider() *member { return g.member() }

func (g group) staticMember(instance string) *member {
	m := g.member()
	m.instance = &instance
	return m
}

// stableWith brings a new group to Stable, admitting one member at a time. The
// first leads.
func (g group) stableWith(members ...*member) {
	g.s.Helper()
	for i, m := range members {
		g.admit(m, members[:i]...)
		for _, m := range members[:i+1] {
			m.sync(members[:i+1]...)
		}
	}
}

// pair returns the leader and follower of a stable group, at generation 2.
func (g group) pair() (leader, follower *member) {
	g.s.Helper()
	leader, follower = g.member(), g.member()
	g.stableWith(leader, follower)
	return leader, follower
}

// sole returns the only member of a stable group, at generation 1.
func (g group) sole(subscriptions ...partition) *member {
	g.s.Helper()
	m := g.member(subscriptions...)
	g.stableWith(m)
	return m
}

// admit has a member join, and the others follow, up to CompletingRebalance.
func (g group) admit(m *member, others ...*member) {
	g.s.Helper()
	joins := []func() error{m.startJoin()}
	if len(others) > 0 {
		g.awaitState("PreparingRebalance")
	}
	for _, other := range others {
		joins = append(joins, other.startJoin())
	}
	for _, finish := range joins {
		g.s.ok(finish())
	}
}

func (m *member) copy() *member { return m.in(m.s) }

func (m *member) in(s *scene) *member {
	c := *m
	c.s, c.group = s, m.group.in(s)
	return &c
}

func (m *member) atGeneration(generation int32) *member {
	c := m.copy()
	c.generation = generation
	return c
}

func (m *member) named(id string) *member {
	c := m.copy()
	c.id = id
	return c
}

func (m *member) subscription() []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: m.topics}).AppendTo(nil)
}

// share is the assignment that sync gives a member.
func (m *member) share() []byte {
	return (&kmsg.ConsumerMemberAssignment{UserData: []byte("share of " + m.id)}).AppendTo(nil)
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: m.group.name, MemberID: m.id, InstanceID: m.instance, ProtocolType: m.protocolType,
		SessionTimeoutMillis: millis(m.sessionTimeout), RebalanceTimeoutMillis: millis(m.rebalanceTimeout),
		Protocols: collect(m.protocols, func(name string) kmsg.JoinGroupRequestProtocol {
			return kmsg.JoinGroupRequestProtocol{Name: name, Metadata: m.subscription()}
		}),
	}
}

// knock sends the first JoinGroup of a dynamic member, which earns it an id.
func (m *member) knock() error {
	m.s.Helper()
	m.joined = ask[*kmsg.JoinGroupResponse](m.s, m.group.coordinator(), m.joinRequest())
	m.id = m.joined.MemberID
	return errorOf(m.joined)
}

// startJoin sends JoinGroup and returns a function that waits for the answer.
func (m *member) startJoin() (finish func() error) {
	m.s.Helper()
	if m.id == "" && m.instance == nil && m.s.version(kmsg.JoinGroup) >= 4 {
		m.s.answers(m.knock(), kerr.MemberIDRequired)
	}
	join := start[*kmsg.JoinGroupResponse](m.s.connect(m.group.coordinator()), m.joinRequest())
	return func() error {
		m.s.Helper()
		if m.joined = join.await(); m.joined.ErrorCode == 0 {
			m.id, m.generation = m.joined.MemberID, m.joined.Generation
		}
		return errorOf(m.joined)
	}
}

func (m *member) tryJoin() error {
	m.s.Helper()
	return m.startJoin()()
}

func (m *member) join() {
	m.s.Helper()
	m.s.ok(m.tryJoin())
}

func (m *member) leads() bool { return m.joined != nil && m.joined.LeaderID == m.id }

// syncRequest, from the leader, gives each of the members its share.
func (m *member) syncRequest(members ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{Group: m.group.name, Generation: m.generation, MemberID: m.id, InstanceID: m.instance}
	req.ProtocolType, req.Protocol = &m.protocolType, &m.protocols[0]
	if m.joined != nil && m.joined.ErrorCode == 0 {
		req.Protocol = m.joined.Protocol
	}
	if m.leads() {
		req.GroupAssignment = collect(members, func(m *member) kmsg.SyncGroupRequestGroupAssignment {
			return kmsg.SyncGroupRequestGroupAssignment{MemberID: m.id, MemberAssignment: m.share()}
		})
	}
	return req
}

func (m *member) startSync() pending[*kmsg.SyncGroupResponse] {
	m.s.Helper()
	return start[*kmsg.SyncGroupResponse](m.s.connect(m.group.coordinator()), m.syncRequest())
}

func (m *member) trySync() error {
	m.s.Helper()
	return m.s.try(m.group.coordinator(), m.syncRequest())
}

// sync returns the member's assignment.
func (m *member) sync(members ...*member) []byte {
	m.s.Helper()
	return must[*kmsg.SyncGroupResponse](m.s, m.group.coordinator(), m.syncRequest(members...)).MemberAssignment
}

func (m *member) heartbeat() error {
	m.s.Helper()
	return m.s.try(m.group.coordinator(), &kmsg.HeartbeatRequest{
		Group: m.group.name, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
	})
}

func (m *member) leave() error {
	m.s.Helper()
	return m.s.try(m.group.coordinator(), &kmsg.LeaveGroupRequest{
		Group: m.group.name, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}},
	})
}

func (m *member) commitRequest(at partition, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group.name, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic:      at.topic,
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: at.index, Offset: offset, LeaderEpoch: -1}},
		}},
	}
}

func (m *member) tryCommit(at partition, offset int64) error {
	m.s.Helper()
	return m.s.try(m.group.coordinator(), m.commitRequest(at, offset))
}

func (m *member) commit(at partition, offset int64) {
	m.s.Helper()
	m.s.ok(m.tryCommit(at, offset))
}
