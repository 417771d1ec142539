package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/group"
)

func (c *call) heartbeat(req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) {
	coordinator, err := c.coordinatorOf(req.Group)
	if err == nil {
		err = coordinator.Heartbeat(group.Caller{Group: req.Group, MemberID: req.MemberID, InstanceID: text(req.InstanceID), Generation: req.Generation})
	}
	resp.ErrorCode = code(err)
}
