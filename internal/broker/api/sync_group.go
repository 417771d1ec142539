package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/group"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) syncGroup(req *kmsg.SyncGroupRequest, resp *kmsg.SyncGroupResponse) {
	coordinator, err := c.coordinatorOf(req.Group)
	if err == nil && req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		err = kerr.InconsistentGroupProtocol
	}
	if err != nil {
		resp.ErrorCode = err.Code
		return
	}
	assignments := make(map[string][]byte, len(req.GroupAssignment))
	for _, a := range req.GroupAssignment {
		assignments[a.MemberID] = slices.Clone(a.MemberAssignment)
	}
	synced := coordinator.Sync(c.ctx, group.SyncRequest{
		Caller:       group.Caller{Group: req.Group, MemberID: req.MemberID, InstanceID: text(req.InstanceID), Generation: req.Generation},
		ProtocolType: text(req.ProtocolType), Protocol: text(req.Protocol), Assignments: assignments,
	})
	resp.ErrorCode, resp.MemberAssignment = code(synced.Err), synced.Assignment
	resp.ProtocolType, resp.Protocol = state.Nullable(synced.ProtocolType), state.Nullable(synced.Protocol)
}
