package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/group"
	"github.com/semel-stream/semel/internal/broker/state"
)

// coordinatorOf returns the coordinator, if a group's members may speak to it here.
func (c *call) coordinatorOf(groupID string) (*group.Coordinator, *kerr.Error) {
	switch coordinator, denied := c.coordinator(c.view.Lead), c.need(access.Read, access.Group, groupID); {
	case denied != nil:
		return nil, denied
	case !isName(groupID):
		return nil, kerr.InvalidGroupID
	case coordinator == nil:
		return nil, c.elsewhere
	default:
		return coordinator, nil
	}
}

func (c *call) joinGroup(req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse) {
	coordinator, err := c.coordinatorOf(req.Group)
	if err == nil && !c.view.State.HasRoomForGroup(req.Group, c.Config.MaxGroups) {
		err = c.atLimit("max.groups")
	}
	if err != nil {
		resp.ErrorCode, resp.MemberID = err.Code, req.MemberID
		return
	}
	member := state.Member{
		ID: req.MemberID, InstanceID: text(req.InstanceID), ClientID: c.clientID, Host: "/" + c.host,
		SessionTimeoutMs: req.SessionTimeoutMillis, RebalanceTimeoutMs: req.RebalanceTimeoutMillis,
	}
	if member.RebalanceTimeoutMs < 0 {
		member.RebalanceTimeoutMs = member.SessionTimeoutMs // v0 has none
	}
	for _, p := range req.Protocols {
		member.Protocols = append(member.Protocols, state.Protocol{Name: p.Name, Metadata: slices.Clone(p.Metadata)})
	}
	joined := coordinator.Join(c.ctx, group.JoinRequest{
		Group: req.Group, ProtocolType: req.ProtocolType, Member: member, NeedsID: req.Version >= 4, CanSkipAssignment: req.Version >= 9,
	})
	resp.ErrorCode, resp.Generation, resp.MemberID = code(joined.Err), joined.Generation, joined.MemberID
	resp.ProtocolType, resp.Protocol = state.Nullable(joined.ProtocolType), state.Nullable(joined.Protocol)
	resp.LeaderID, resp.SkipAssignment = joined.Leader, joined.SkipAssignment
	for _, m := range joined.Members {
		metadata, _ := m.Metadata(joined.Protocol)
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{MemberID: m.ID, InstanceID: state.Nullable(m.InstanceID), ProtocolMetadata: metadata})
	}
}
