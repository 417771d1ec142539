package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/state"
)

type edit = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alterConfigs is the older request, which replaces all of a resource's settings.
func (c *call) alterConfigs(req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse) {
	c.catchUp()
	for _, rr := range req.Resources {
		r, reply := c.resource(access.AlterConfigs, rr.ResourceType, rr.ResourceName)
		if reply.Err == nil {
			edits := make([]edit, len(rr.Configs))
			for i, setting := range rr.Configs {
				edits[i] = edit{Name: setting.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: setting.Value}
			}
			reply = c.alter(r, &state.Configure{Unset: slices.Sorted(maps.Keys(r.settings))}, edits, req.ValidateOnly)
		}
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: rr.ResourceType, ResourceName: rr.ResourceName, ErrorCode: code(reply.Err), ErrorMessage: state.Nullable(reply.Reason),
		})
	}
}

func (c *call) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) {
	c.catchUp()
	for _, rr := range req.Resources {
		r, reply := c.resource(access.AlterConfigs, rr.ResourceType, rr.ResourceName)
		if reply.Err == nil {
			reply = c.alter(r, new(state.Configure), rr.Configs, req.ValidateOnly)
		}
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: rr.ResourceType, ResourceName: rr.ResourceName, ErrorCode: code(reply.Err), ErrorMessage: state.Nullable(reply.Reason),
		})
	}
}

// alter adds the edits to the command, and carries it out.
func (c *call) alter(r resource, cmd *state.Configure, edits []edit, validateOnly bool) state.Reply {
	check := config.CheckDynamic
	if cmd.Node, cmd.Set = r.node, map[string]string{}; r.topic != nil {
		cmd.Topic, check = r.topic.ID, config.CheckTopic
	}
	for e, repeated := range distinct(edits, func(e edit) string { return e.Name }) {
		switch {
		case repeated:
			return state.Refuse(kerr.InvalidRequest, "%.200q is named twice", e.Name)
		case e.Op == kmsg.IncrementalAlterConfigOpDelete:
			cmd.Unset = append(cmd.Unset, e.Name)
		case e.Value == nil:
			return state.Refuse(kerr.InvalidRequest, "%.200q has no value", e.Name)
		case e.Op == kmsg.IncrementalAlterConfigOpSet:
			cmd.Set[e.Name] = *e.Value
		default:
			var refusal state.Reply
			if cmd.Set[e.Name], refusal = c.editList(r, e); refusal.Err != nil {
				return refusal
			}
		}
	}
	if err := check(cmd.Altered(r.settings)); err != nil {
		if r.topic == nil {
			return state.Refuse(kerr.InvalidRequest, "%v", err)
		}
		return state.Refuse(kerr.InvalidConfig, "%v", err)
	}
	if validateOnly {
		return state.Reply{}
	}
	return c.forward(cmd)
}

// editList returns a list setting with items appended or subtracted.
func (c *call) editList(r resource, e edit) (string, state.Reply) {
	entries := config.Layers{Node: r.settings}.DescribeBroker()
	if r.topic != nil {
		entries = c.settingsOf(r)
	}
	i := slices.IndexFunc(entries, func(entry config.Entry) bool { return entry.Name == e.Name })
	switch {
	case e.Op != kmsg.IncrementalAlterConfigOpAppend && e.Op != kmsg.IncrementalAlterConfigOpSubtract:
		return "", state.Refuse(kerr.InvalidRequest, "unknown operation %d on %.200q", e.Op, e.Name)
	case i < 0 || entries[i].Type != kmsg.ConfigTypeList:
		return "", state.Refuse(kerr.InvalidConfig, "%.200q is not a list", e.Name)
	}
	items := config.SplitList(entries[i].Values[0].Text)
	for _, item := range config.SplitList(*e.Value) {
		if e.Op == kmsg.IncrementalAlterConfigOpSubtract {
			items = slices.DeleteFunc(items, func(other string) bool { return other == item })
		} else if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return strings.Join(items, ","), state.Reply{}
}
