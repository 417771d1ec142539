package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/group"
)

func (c *call) leaveGroup(req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse) {
	if req.Version < 3 {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	leavers := make([]group.Caller, len(req.Members))
	for i, m := range req.Members {
		leavers[i] = group.Caller{MemberID: m.MemberID, InstanceID: text(m.InstanceID)}
	}
	var each []*kerr.Error
	coordinator, err := c.coordinatorOf(req.Group)
	if err == nil {
		each, err = coordinator.Leave(req.Group, leavers)
	}
	if resp.ErrorCode = code(err); req.Version < 3 && err == nil {
		resp.ErrorCode = code(each...)
	}
	for i, err := range each {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: req.Members[i].MemberID, InstanceID: req.Members[i].InstanceID, ErrorCode: code(err)})
	}
}
