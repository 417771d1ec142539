package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) deleteGroups(req *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse) {
	for id := range distinct(req.Groups, func(id string) string { return id }) {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code(c.do(&state.DeleteGroup{Group: id}).Err)})
	}
}
