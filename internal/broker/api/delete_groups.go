package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) deleteGroups(req *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse) {
	for id := range distinct(req.Groups, itself) {
		err := c.need(access.Delete, access.Group, id)
		if err == nil {
			err = c.do(&state.DeleteGroup{Group: id}).Err
		}
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code(err)})
	}
}
