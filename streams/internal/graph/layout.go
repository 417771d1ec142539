package graph

import (
	"fmt"
	"maps"
	"slices"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A Layout is the number of partitions of each topic that a plan reads, or
// makes for itself.
type Layout map[string]int32

// Tasks returns how many tasks a part has.
func (l Layout) Tasks(part *Part) (n int32) {
	for _, topic := range part.Sources {
		n = max(n, l[topic])
	}
	return n
}

// Spread returns how many partitions the topics that feed a store have. Another
// input of its part may have more.
func (l Layout) Spread(part *Part, store string) (n int32) {
	named := func(s *state.Spec) bool { return s.Name == store }
	for _, h := range part.halves {
		if slices.ContainsFunc(h.node.Owns, named) || slices.ContainsFunc(h.node.Uses, named) {
			for _, source := range h.node.Feeders() {
				n = max(n, l[source.Topic])
			}
		}
	}
	return n
}

// TaskIDs returns all the plan's tasks.
func (l Layout) TaskIDs(p *Plan) (ids []task.ID) {
	for _, part := range p.Parts {
		for partition := range l.Tasks(part) {
			ids = append(ids, task.ID{Part: part.Name, Partition: partition})
		}
	}
	return ids
}

// Inputs returns the user's topics that the plan reads.
func (p *Plan) Inputs() []string {
	topics := p.topics(func(n *Node) bool { return n.Read != nil && n.Build == nil })
	for _, spec := range p.Globals {
		topics = append(topics, spec.Changelog)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Outputs returns the user's topics that the plan is known to write.
func (p *Plan) Outputs() []string {
	return p.topics(func(n *Node) bool { return n.Read == nil && n.Topic != "" })
}

// Repartitions returns the plan's repartition topics.
func (p *Plan) Repartitions() []string { return p.topics((*Node).IsRepartition) }

func (p *Plan) topics(match func(*Node) bool) (topics []string) {
	for _, n := range p.Nodes {
		if match(n) {
			topics = append(topics, n.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Feeders returns the nodes that read the topics which feed n within its part.
func (n *Node) Feeders() (found []*Node) {
	for _, e := range n.Inputs {
		for _, up := range e.From.Upstream(false) {
			if up.Read != nil && !slices.Contains(found, up) {
				found = append(found, up)
			}
		}
	}
	return found
}

// Resolve lays the plan out, given the topics that exist. A repartition topic
// takes the count of the inputs it is joined with, else the one it was asked to
// have, else the one it has, else the largest of those that feed it.
func (p *Plan) Resolve(existing map[string]int32) (Layout, error) {
	l := make(Layout)
	for _, topic := range p.Inputs() {
		if l[topic] = existing[topic]; l[topic] == 0 {
			return nil, fmt.Errorf("input topic %s does not exist; create it first", topic)
		}
	}
	groups := make(unionFind[string])
	joinedAt := make(map[string]*Node)
	for _, n := range p.Nodes {
		if !n.Copartition {
			continue
		}
		sources := n.Feeders()
		for _, source := range sources {
			groups.union(sources[0].Topic, source.Topic)
			if len(sources) > 1 {
				joinedAt[source.Topic] = n
			}
		}
	}

	counts, setBy := make(map[string]int32), make(map[string]string) // by group
	for _, n := range p.Nodes {
		count := n.Partitions
		if !n.IsRepartition() {
			count = l[n.Topic]
		}
		if n.Read == nil || count == 0 {
			continue
		}
		group := groups.find(n.Topic)
		if other := counts[group]; other != 0 && other != count {
			return nil, mistake(joinedAt[n.Topic], "its inputs are not co-partitioned: topic %s has %d partitions and %s has %d; pass one through Repartition",
				setBy[group], other, n.Topic, count)
		}
		counts[group], setBy[group] = count, n.Topic
	}
	for _, topic := range p.Repartitions() {
		if group := groups.find(topic); counts[group] == 0 {
			counts[group] = existing[topic]
		}
	}
	fixed := maps.Clone(counts)
	for changed := true; changed; {
		changed = false
		for _, n := range p.Nodes {
			group := groups.find(n.Topic)
			if !n.IsRepartition() || fixed[group] != 0 {
				continue
			}
			for _, source := range n.Feeders() {
				if count := counts[groups.find(source.Topic)]; count > counts[group] {
					counts[group], changed = count, true
				}
			}
		}
	}

	internal := make(Layout)
	for _, topic := range p.Repartitions() {
		l[topic] = counts[groups.find(topic)]
		internal[topic] = l[topic]
	}
	for _, part := range p.Parts {
		for _, spec := range part.Stores {
			if !spec.Borrowed {
				internal[spec.Changelog] = l.Tasks(part)
			}
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(internal)) {
		if has := existing[topic]; has != 0 && has != internal[topic] {
			return nil, fmt.Errorf("internal topic %s has %d partitions but the application now needs %d, so keys would miss their state; "+
				"run 'semel streams reset %s' to rebuild it, or use a new application id", topic, has, internal[topic], p.ApplicationID)
		}
	}
	maps.Copy(l, internal)
	return l, nil
}
