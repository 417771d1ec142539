package conformance

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A resource is a topic or a broker, as the config requests name it.
type resource struct {
	s    *scene
	kind kmsg.ConfigResourceType
	name string
}

func (p partition) configs() resource { return resource{p.s, kmsg.ConfigResourceTypeTopic, p.topic} }

// configure sets one topic config, written "name=value", and waits for it to hold.
func (p partition) configure(config string) {
	p.s.Helper()
	name, value, _ := strings.Cut(config, "=")
	p.s.ok(p.configs().alter(kmsg.IncrementalAlterConfigOpSet, config))
	p.configs().await(name, value, kmsg.ConfigSourceDynamicTopicConfig)
}

func (r resource) alterRequest(op kmsg.IncrementalAlterConfigOp, configs ...string) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: r.kind, ResourceName: r.name,
		Configs: collect(configs, func(config string) kmsg.IncrementalAlterConfigsRequestResourceConfig {
			name, value, hasValue := strings.Cut(config, "=")
			change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op}
			if hasValue {
				change.Value = &value
			}
			return change
		}),
	}}}
}

func (r resource) alter(op kmsg.IncrementalAlterConfigOp, configs ...string) error {
	r.s.Helper()
	return r.s.try(controller, r.alterRequest(op, configs...))
}

func (r resource) describeRequest(names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{
		IncludeSynonyms: true,
		Resources:       []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names}},
	}
}

// describe returns the named configs or, given no names, all.
func (r resource) describe(names ...string) kmsg.DescribeConfigsResponseResource {
	r.s.Helper()
	return only(r.s, ask[*kmsg.DescribeConfigsResponse](r.s, controller, r.describeRequest(names...)).Resources)
}

// values returns every config that has a value.
func (r resource) values() map[string]string {
	r.s.Helper()
	values := map[string]string{}
	for _, c := range r.describe().Configs {
		if c.Value != nil {
			values[c.Name] = *c.Value
		}
	}
	return values
}

// await waits for a config to have a value and a source.
func (r resource) await(name, value string, source kmsg.ConfigSource) {
	r.s.Helper()
	eventually(r.s, name, func() []string {
		return collect(r.describe(name).Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) string {
			return show(c.Value) + " from " + c.Source.String()
		})
	}, []string{show(&value) + " from " + source.String()})
}
