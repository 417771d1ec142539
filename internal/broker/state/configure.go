package state

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/config"
)

// AllNodes stands for a node's id in settings that hold for every node.
const AllNodes = -1

// Layers returns where this node finds a topic's settings, given its own.
func (s *State) Layers(own map[string]string) config.Layers {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.layers(own)
}

func (s *State) layers(own map[string]string) config.Layers {
	return config.Layers{Topic: own, Node: s.dynamic[s.local.NodeID], Cluster: s.dynamic[AllNodes], Static: s.local.Settings}
}

// NodeSettings returns the broker settings that were altered for a node, or
// for AllNodes. The caller must not change them.
func (s *State) NodeSettings(id int32) map[string]string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.dynamic[id]
}

// Configure alters the settings of a topic or, with no topic, of Node.
type Configure struct {
	Topic TopicID
	Node  int32
	Unset []string
	Set   map[string]string
}

func (*Configure) kind() kind { return kindConfigure }

func (a *Configure) code(c *codec.Coder) {
	codec.ID(c, &a.Topic)
	codec.Int(c, &a.Node)
	codec.List(c, &a.Unset, codec.String)
	codeSettings(c, &a.Set)
}

// Altered returns what the command makes of the settings.
func (a *Configure) Altered(settings map[string]string) map[string]string {
	altered := maps.Collect(maps.All(settings))
	for _, name := range a.Unset {
		delete(altered, name)
	}
	maps.Copy(altered, a.Set)
	return altered
}

func (a *Configure) apply(s *State) Reply {
	if a.Topic == (TopicID{}) {
		s.dynamic = maps.Collect(maps.All(s.dynamic))
		s.dynamic[a.Node] = a.Altered(s.dynamic[a.Node])
		for _, t := range s.topics {
			s.install(*t)
		}
		return Reply{}
	}
	t := s.topicsByID[a.Topic]
	if t == nil {
		return Refuse(kerr.UnknownTopicOrPartition, "no topic has id %s", a.Topic)
	}
	altered := *t
	altered.Settings = a.Altered(t.Settings)
	s.install(altered)
	return Reply{}
}
