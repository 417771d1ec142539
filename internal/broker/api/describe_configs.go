package api

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/state"
)

// resource is a topic, or else a node, whose settings a request names.
type resource struct {
	topic    *state.Topic
	node     int32             // may be state.AllNodes
	settings map[string]string // its own
}

func (c *call) resource(op kmsg.ACLOperation, kind kmsg.ConfigResourceType, name string) (resource, state.Reply) {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		if denial := c.require(op, access.Topic, name); denial.Err != nil {
			return resource{}, denial
		}
		if err := state.CheckTopicName(name); err != nil {
			return resource{}, state.Refuse(kerr.InvalidTopicException, "%v", err)
		}
		t := c.view.State.Topic(name)
		if t == nil {
			return resource{}, state.Refuse(kerr.UnknownTopicOrPartition, "topic %q does not exist", name)
		}
		return resource{topic: t, settings: t.Settings}, state.Reply{}
	case kmsg.ConfigResourceTypeBroker:
		if denial := c.requireOnCluster(op); denial.Err != nil {
			return resource{}, denial
		}
		node := int32(state.AllNodes)
		if name != "" {
			if node = c.Replica.NodeID(); name != strconv.Itoa(int(node)) {
				return resource{}, state.Refuse(kerr.InvalidRequest, "this is node %d, not %.40q", node, name)
			}
		}
		return resource{node: node, settings: c.view.State.NodeSettings(node)}, state.Reply{}
	}
	return resource{}, state.Refuse(kerr.InvalidRequest, "only topics and brokers have settings")
}

func (c *call) settingsOf(r resource) []config.Entry {
	switch {
	case r.topic != nil:
		return c.view.State.Layers(r.settings).DescribeTopic()
	case r.node == state.AllNodes:
		// Kafka lists only what was set for all nodes.
		return slices.DeleteFunc(config.Layers{Cluster: r.settings}.DescribeBroker(), func(e config.Entry) bool { return len(e.Values) == 1 })
	}
	return c.view.State.Layers(nil).DescribeBroker()
}

func (c *call) describeConfigs(req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) {
	c.catchUp()
	names := func(rr kmsg.DescribeConfigsRequestResource) string {
		return rr.ResourceType.String() + ":" + rr.ResourceName
	}
	for rr := range distinct(req.Resources, names) {
		r, refusal := c.resource(access.DescribeConfigs, rr.ResourceType, rr.ResourceName)
		answer := kmsg.DescribeConfigsResponseResource{
			ResourceType: rr.ResourceType, ResourceName: rr.ResourceName, ErrorCode: code(refusal.Err), ErrorMessage: state.Nullable(refusal.Reason),
		}
		if refusal.Err == nil {
			for _, e := range c.settingsOf(r) {
				if len(rr.ConfigNames) == 0 || slices.Contains(rr.ConfigNames, e.Name) {
					answer.Configs = append(answer.Configs, describeSetting(e, req.IncludeSynonyms))
				}
			}
		}
		resp.Resources = append(resp.Resources, answer)
	}
}

func describeSetting(e config.Entry, withSynonyms bool) kmsg.DescribeConfigsResponseResourceConfig {
	answer := kmsg.DescribeConfigsResponseResourceConfig{
		Name: e.Name, Value: &e.Values[0].Text, Source: e.Values[0].Source, ReadOnly: e.ReadOnly, ConfigType: e.Type,
	}
	if withSynonyms {
		for _, v := range e.Values {
			answer.ConfigSynonyms = append(answer.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: v.Name, Value: &v.Text, Source: v.Source})
		}
	}
	return answer
}
