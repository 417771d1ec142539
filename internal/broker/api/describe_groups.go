package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) describeGroups(req *kmsg.DescribeGroupsRequest, resp *kmsg.DescribeGroupsResponse) {
	coordinator := c.coordinator(c.view.Lead)
	for id := range distinct(req.Groups, itself) {
		roster, err := state.Roster{}, c.elsewhere
		if denied := c.need(access.Describe, access.Group, id); denied != nil {
			err = denied
		} else if coordinator != nil {
			roster, err = coordinator.Describe(id)
		}
		answer := kmsg.NewDescribeGroupsResponseGroup()
		answer.Group, answer.ErrorCode = id, code(err)
		switch {
		case err == nil:
			describeRoster(&answer, roster)
		case err == kerr.GroupIDNotFound && req.Version < 6:
			answer.State, answer.ErrorCode = "Dead", 0
		case err == kerr.GroupIDNotFound:
			answer.State, answer.ErrorMessage = "Dead", new("Group "+id+" not found.")
		}
		if req.IncludeAuthorizedOperations && answer.ErrorCode == 0 {
			answer.AuthorizedOperations = c.operations(access.Group, id)
		}
		resp.Groups = append(resp.Groups, answer)
	}
}

func describeRoster(answer *kmsg.DescribeGroupsResponseGroup, r state.Roster) {
	answer.State, answer.ProtocolType = r.Phase.String(), r.ProtocolType
	for _, m := range r.Members {
		member := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.ID, InstanceID: state.Nullable(m.InstanceID), ClientID: m.ClientID, ClientHost: m.Host}
		member.MemberAssignment = m.Assignment
		// During a rebalance, the protocol is not settled.
		if r.Phase == state.Stable {
			member.ProtocolMetadata, _ = m.Metadata(r.Protocol)
			answer.Protocol = r.Protocol
		}
		answer.Members = append(answer.Members, member)
	}
}
