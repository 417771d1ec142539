package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
)

// listsAll reports whether this node answers for all groups and transactions.
// Clients ask every node and join the lists, so a follower lists none, and
// with no leader the answer is to ask again.
func (c *call) listsAll() (bool, *kerr.Error) {
	if _, _, elsewhere := c.otherLeader(); c.view.Lead == nil && !elsewhere {
		return false, kerr.CoordinatorLoadInProgress
	}
	return c.view.Lead != nil, nil
}

func (c *call) listGroups(req *kmsg.ListGroupsRequest, resp *kmsg.ListGroupsResponse) {
	lists, err := c.listsAll()
	if resp.ErrorCode = code(err); !lists {
		return
	}
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), value) })
	}
	const classic = "classic"
	rosters, seesAll := c.view.State.Rosters(), c.mayOnCluster(access.Describe)
	for _, id := range slices.Sorted(maps.Keys(rosters)) {
		if !seesAll && !c.may(access.Describe, access.Group, id) {
			continue
		}
		if r := rosters[id]; passes(req.StatesFilter, r.Phase.String()) && passes(req.TypesFilter, classic) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: id, ProtocolType: r.ProtocolType, GroupState: r.Phase.String(), GroupType: classic})
		}
	}
}
