package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// findCoordinator names the leader, which coordinates every group and transaction.
func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) {
	const groupKey, txnKey = 0, 1
	answer := kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1}
	switch leader := c.layout().leader; {
	case req.CoordinatorType != groupKey && req.CoordinatorType != txnKey:
		answer.ErrorCode, answer.ErrorMessage = kerr.InvalidRequest.Code, new("only groups and transactions have a coordinator")
	case leader.NodeID < 0:
		answer.ErrorCode = kerr.CoordinatorNotAvailable.Code
	default:
		answer.NodeID, answer.Host, answer.Port = leader.NodeID, leader.Host, leader.Port
	}
	resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = answer.ErrorCode, answer.ErrorMessage, answer.NodeID, answer.Host, answer.Port
	for _, answer.Key = range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, answer)
	}
}
