package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

// maxACLFilters bounds a request, as each filter is tried on every ACL.
const maxACLFilters = 1000

// checkACLRequest refuses a request about ACLs as a whole.
func (c *call) checkACLRequest(op kmsg.ACLOperation) state.Reply {
	if !c.Config.Authorizes {
		return state.Refuse(kerr.SecurityDisabled, "authorization is off; set authorizer.class.name")
	}
	c.catchUp()
	return c.requireOnCluster(op)
}

// matchingACLs returns the ACLs that a filter selects.
func (c *call) matchingACLs(f access.Filter) (found access.ACLs, _ state.Reply) {
	if err := f.Check(); err != nil {
		return nil, state.Refuse(kerr.InvalidRequest, "%v", err)
	}
	for _, a := range c.view.State.ACLs() {
		if f.Matches(&a) {
			found = append(found, a)
		}
	}
	return found, state.Reply{}
}

func (c *call) describeACLs(req *kmsg.DescribeACLsRequest, resp *kmsg.DescribeACLsResponse) {
	var found access.ACLs
	refusal := c.checkACLRequest(access.Describe)
	if refusal.Err == nil {
		found, refusal = c.matchingACLs(access.Filter{
			Type: req.ResourceType, Pattern: req.ResourcePatternType, Name: req.ResourceName,
			Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
		})
	}
	resp.ErrorCode, resp.ErrorMessage = code(refusal.Err), state.Nullable(refusal.Reason)
	for i, a := range found {
		if i == 0 || a.Resource != found[i-1].Resource {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern})
		}
		last := &resp.Resources[len(resp.Resources)-1]
		last.ACLs = append(last.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission})
	}
}

func (c *call) createACLs(req *kmsg.CreateACLsRequest, resp *kmsg.CreateACLsResponse) {
	var cmd state.AlterACLs
	reply := c.checkACLRequest(access.Alter)
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(req.Creations))
	for i, rc := range req.Creations {
		a := access.ACL{
			Resource:  access.Resource{Type: rc.ResourceType, Pattern: rc.ResourcePatternType, Name: rc.ResourceName},
			Principal: rc.Principal, Host: rc.Host, Operation: rc.Operation, Permission: rc.PermissionType,
		}
		if reply.Err != nil {
			break
		} else if err := a.Check(); err != nil {
			resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = kerr.InvalidRequest.Code, new(err.Error())
		} else {
			cmd.Add = append(cmd.Add, a)
		}
	}
	if len(cmd.Add) > 0 {
		reply = c.forward(&cmd)
	}
	for i, result := range resp.Results {
		if result.ErrorCode == 0 {
			resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = code(reply.Err), state.Nullable(reply.Reason)
		}
	}
}

func (c *call) deleteACLs(req *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse) {
	var cmd state.AlterACLs
	reply := c.checkACLRequest(access.Alter)
	if reply.Err == nil && len(req.Filters) > maxACLFilters {
		reply = state.Refuse(kerr.InvalidRequest, "the request has %d filters, and the limit is %d", len(req.Filters), maxACLFilters)
	}
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	for i := 0; i < len(req.Filters) && reply.Err == nil; i++ {
		rf, result := req.Filters[i], &resp.Results[i]
		found, refusal := c.matchingACLs(access.Filter{
			Type: rf.ResourceType, Pattern: rf.ResourcePatternType, Name: rf.ResourceName,
			Principal: rf.Principal, Host: rf.Host, Operation: rf.Operation, Permission: rf.PermissionType,
		})
		result.ErrorCode, result.ErrorMessage = code(refusal.Err), state.Nullable(refusal.Reason)
		for _, a := range found {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
		}
		if cmd.Remove = append(cmd.Remove, found...); len(cmd.Remove) > state.MaxACLs {
			reply = state.Refuse(kerr.InvalidRequest, "the filters overlap, and match over %d ACLs between them", state.MaxACLs)
		}
	}
	if reply.Err == nil && len(cmd.Remove) > 0 {
		reply = c.forward(&cmd)
	}
	for i := 0; i < len(resp.Results) && reply.Err != nil; i++ {
		resp.Results[i] = kmsg.DeleteACLsResponseResult{ErrorCode: reply.Err.Code, ErrorMessage: state.Nullable(reply.Reason)}
	}
}
