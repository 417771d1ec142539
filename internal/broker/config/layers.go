package config

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Layers are the places a value can come from, strongest first.
type Layers struct {
	Topic   map[string]string // the topic's own
	Node    map[string]string // altered on this node
	Cluster map[string]string // altered on all nodes
	Static  map[string]string // given at start
}

// Value is what one layer says.
type Value struct {
	Name, Text string
	Source     kmsg.ConfigSource
}

// Entry describes a setting. Its first value is the one in force.
type Entry struct {
	Name     string
	Type     kmsg.ConfigType
	ReadOnly bool
	Values   []Value
}

func (l Layers) values(topicName, brokerName, fallback string) []Value {
	var values []Value
	add := func(layer map[string]string, name string, source kmsg.ConfigSource) {
		if text, ok := layer[name]; ok {
			values = append(values, Value{name, text, source})
		}
	}
	add(l.Topic, topicName, kmsg.ConfigSourceDynamicTopicConfig)
	add(l.Node, brokerName, kmsg.ConfigSourceDynamicBrokerConfig)
	add(l.Cluster, brokerName, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	add(l.Static, brokerName, kmsg.ConfigSourceStaticBrokerConfig)
	return append(values, Value{cmp.Or(brokerName, topicName), fallback, kmsg.ConfigSourceDefaultConfig})
}

// Resolve returns the settings in force for the topic.
func (l Layers) Resolve() *Topic {
	t := new(Topic)
	for _, s := range topicSettings {
		// A value that this release cannot read gives way to the next.
		for _, v := range l.values(s.name, s.brokerName, s.fallback) {
			if s.parse(t, s.name, v.Text) == nil {
				break
			}
		}
	}
	return t
}

// DescribeTopic lists the topic's settings by name.
func (l Layers) DescribeTopic() []Entry {
	var entries []Entry
	for _, s := range topicSettings {
		entries = append(entries, Entry{Name: s.name, Type: s.typ, Values: l.values(s.name, s.brokerName, s.fallback)})
	}
	return present(entries)
}

// DescribeBroker lists the node's settings by name.
func (l Layers) DescribeBroker() []Entry {
	var entries []Entry
	for _, s := range brokerSettings {
		entries = append(entries, Entry{Name: s.name, Type: s.typ, ReadOnly: true, Values: l.values("", s.name, s.fallback)})
	}
	for _, s := range topicSettings {
		if s.brokerName != "" {
			entries = append(entries, Entry{Name: s.brokerName, Type: s.typ, Values: l.values("", s.brokerName, s.fallback)})
		}
	}
	return present(entries)
}

// tidy spells a value as Kafka describes it, whichever way it was typed.
func tidy(typ kmsg.ConfigType, text string) string {
	text = strings.TrimSpace(text)
	switch typ {
	case kmsg.ConfigTypeList:
		return strings.Join(SplitList(text), ",")
	case kmsg.ConfigTypeBoolean:
		return strings.ToLower(text)
	case kmsg.ConfigTypeInt, kmsg.ConfigTypeLong:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return strconv.FormatInt(n, 10)
		}
	case kmsg.ConfigTypeDouble:
		if v, err := strconv.ParseFloat(text, 64); err == nil && v == math.Trunc(v) {
			return strconv.FormatFloat(v, 'f', 1, 64)
		} else if err == nil {
			return strconv.FormatFloat(v, 'f', -1, 64)
		}
	}
	return text
}

func present(entries []Entry) []Entry {
	for _, e := range entries {
		e.Values[0].Text = tidy(e.Type, e.Values[0].Text)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries
}
