package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
)

var coordinated = map[int8]kmsg.ACLResourceType{0: access.Group, 1: access.TransactionalID}

// findCoordinator names the leader, which coordinates every group and transaction.
func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) {
	leader := c.layout().leader
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		answer := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		if kind, known := coordinated[req.CoordinatorType]; !known {
			answer.ErrorCode, answer.ErrorMessage = kerr.InvalidRequest.Code, new("only groups and transactions have a coordinator")
		} else if denied := c.need(access.Describe, kind, key); denied != nil || leader.NodeID < 0 {
			answer.ErrorCode = code(denied, kerr.CoordinatorNotAvailable)
		} else {
			answer.NodeID, answer.Host, answer.Port = leader.NodeID, leader.Host, leader.Port
		}
		return answer
	}
	if req.Version < 4 {
		answer := find(req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = answer.ErrorCode, answer.ErrorMessage, answer.NodeID, answer.Host, answer.Port
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, find(key))
	}
}
