package member

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/streams/internal/assign"
	"github.com/semel-stream/semel/streams/internal/cluster"
)

const (
	protocolType = "consumer"
	protocolName = "semel-streams"
	// A live member rejoins within a heartbeat, whatever its tasks are doing.
	minRebalanceTimeout = 30 * time.Second
)

// Run keeps the member in the group until ctx ends or it is refused for good.
func (m *Member) Run(ctx context.Context) error {
	for {
		var probe <-chan time.Time
		err := m.client.Retry(ctx, "join group "+m.Group, func() (err error) {
			probe, err = m.rebalance(ctx)
			return m.react(err)
		})
		if err == nil {
			err = m.heartbeat(ctx, probe)
		}
		if err != nil {
			return err
		}
	}
}

// react draws the consequences of a group request's error, and returns it.
func (m *Member) react(err error) error {
	switch {
	case errors.Is(err, kerr.UnknownMemberID):
		m.id = ""
		m.endTerm("the group has dropped this instance")
	case errors.Is(err, kerr.IllegalGeneration):
		m.endTerm("the group has rebalanced without this instance")
	case errors.Is(err, kerr.FencedInstanceID):
		m.id = ""
		m.endTerm("another process has its instance id")
		return cluster.Permanent(fmt.Errorf("another process has joined with instance id %s; give each its own state directory or Config.InstanceID: %w", *m.InstanceID, err))
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return fmt.Errorf("consumers of another kind use this group; stop them, or choose another application id: %w", err)
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return fmt.Errorf("the broker does not allow Config.SessionTimeout to be %v: %w", m.SessionTimeout, err)
	}
	return err
}

// heartbeat returns nil when it is time to rejoin.
func (m *Member) heartbeat(ctx context.Context, probe <-chan time.Time) error {
	ticker := time.NewTicker(m.HeartbeatInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.rejoin:
			return nil
		case <-probe:
			return nil
		case <-ticker.C:
		}
		req := kmsg.NewPtrHeartbeatRequest()
		req.Group, req.MemberID, req.InstanceID, req.Generation = m.Group, m.id, m.InstanceID, m.joined
		sent := time.Now()
		resp, err := req.RequestWith(ctx, m.client)
		if err == nil {
			err = m.react(kerr.ErrorForCode(resp.ErrorCode))
		}
		switch {
		case err == nil:
			m.confirm(sent)
		case cluster.IsPermanent(err):
			return fmt.Errorf("group %s: %w", m.Group, err)
		case errors.Is(err, kerr.RebalanceInProgress):
			m.confirm(sent)
			return nil
		case m.joined == 0:
			return nil
		case ctx.Err() == nil && !failing:
			m.client.Log.Warn("heartbeats are failing", "error", err)
		}
		failing = err != nil
	}
}

// rebalance joins and syncs once. The channel, if any, says when to probe.
func (m *Member) rebalance(ctx context.Context) (probe <-chan time.Time, err error) {
	select {
	case <-m.rejoin: // this join serves every wish so far
	default:
	}
	// The nonce also makes each join differ from the last, without which a
	// follower's would start no rebalance.
	mine := subscription{Nonce: rand.Text(), Report: m.Report(ctx)}
	m.mu.Lock()
	mine.Claims, mine.Copies = m.claims(), slices.Concat(m.assignment.Standbys, m.assignment.Warmups)
	m.mu.Unlock()

	joined, err := m.join(ctx, mine)
	if err != nil {
		return nil, err
	}
	if joined.MemberID != m.id || joined.Generation != m.joined && joined.Generation != m.joined+1 {
		m.endTerm("the group has rebalanced without this instance")
	}
	m.id, m.joined = joined.MemberID, joined.Generation

	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.Group, m.id, m.InstanceID, m.joined
	req.ProtocolType, req.Protocol = new(protocolType), new(protocolName)
	leads := joined.LeaderID == m.id
	if leads && !joined.SkipAssignment {
		if req.GroupAssignment, err = m.lead(joined.Members); err != nil {
			return nil, cluster.Permanent(err)
		}
	}
	sent := time.Now()
	resp, err := req.RequestWith(ctx, m.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	got, err := decodeAssignment(resp.MemberAssignment)
	if err != nil {
		return nil, cluster.Permanent(err)
	}
	if got.Nonce != mine.Nonce {
		// A static member that returns is handed its old assignment, with no
		// rebalance. It can start on that, but the leader has not heard it.
		m.endTerm("the leader did not see this instance's claims")
		m.joined = joined.Generation
		m.Rejoin()
		if got.Plan != mine.Plan {
			got.Assignment = assign.Assignment{}
		}
	}
	m.accept(joined.Generation, got.Assignment, sent)
	if leads && got.Probe {
		probe = time.After(m.ProbeInterval)
	}
	return probe, nil
}

func (m *Member) join(ctx context.Context, mine subscription) (*kmsg.JoinGroupResponse, error) {
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.InstanceID, req.ProtocolType = m.Group, m.InstanceID, protocolType
	req.SessionTimeoutMillis = int32(m.SessionTimeout.Milliseconds())
	req.RebalanceTimeoutMillis = int32(max(m.SessionTimeout, minRebalanceTimeout).Milliseconds())
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: protocolName, Metadata: mine.encode(m.Topics)}}
	for {
		req.MemberID = m.id
		resp, err := req.RequestWith(ctx, m.client)
		if err != nil {
			return nil, err
		}
		if resp.ErrorCode != kerr.MemberIDRequired.Code || m.id != "" {
			return resp, kerr.ErrorForCode(resp.ErrorCode)
		}
		m.id = resp.MemberID
	}
}

func (m *Member) lead(members []kmsg.JoinGroupResponseMember) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	if len(members) == 0 {
		return nil, errors.New("the broker made this instance the leader of no members")
	}
	subscriptions := make([]subscription, len(members))
	reports := make([]assign.Report, len(members))
	for i, member := range members {
		var err error
		if subscriptions[i], err = decodeSubscription(member.ProtocolMetadata); err != nil {
			return nil, fmt.Errorf("member %s: %w", member.MemberID, err)
		}
		reports[i] = subscriptions[i].Report
	}
	var all []kmsg.SyncGroupRequestGroupAssignment
	for i, a := range assign.Assign(m.Assign, reports) {
		var partitions []cluster.Partition
		for _, id := range a.Active {
			partitions = append(partitions, m.Partitions(id)...)
		}
		encoded := assignment{subscriptions[i].Nonce, reports[i].Plan, a}.encode(partitions)
		all = append(all, kmsg.SyncGroupRequestGroupAssignment{MemberID: members[i].MemberID, MemberAssignment: encoded})
	}
	return all, nil
}

// Leave leaves the group, so that others take over at once. Call it after Run
// has returned.
func (m *Member) Leave(ctx context.Context) error {
	if m.id == "" {
		return nil
	}
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = m.Group, m.id
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.InstanceID}}
	resp, err := req.RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}
