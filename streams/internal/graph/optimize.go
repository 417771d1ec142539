package graph

import "slices"

// A Saving is what one optimization takes out of a plan, or would.
type Saving struct {
	Optimization   string // as in topology.optimization
	Applied        bool
	Topics, Stores []string
}

// optimize rewrites the nodes. No optimization makes or spoils a chance for
// another, so each one's saving holds whichever others are on.
func (p *Plan) optimize() {
	p.Savings = []Saving{p.reuseSourceTopics(), p.mergeRepartitions(), p.singleStoreSelfJoins()}
}

func (p *Plan) internalTopic(name, suffix string) string {
	return p.ApplicationID + "-" + name + suffix
}

func (p *Plan) reuseSourceTopics() Saving {
	saving := Saving{Optimization: "reuse.ktable.source.topics", Applied: p.ReuseSourceTopics}
	// The runtime tells restores apart by their topics.
	taken := make(map[string]bool)
	for _, spec := range p.Globals {
		taken[spec.Changelog] = true
	}
	// What a Process step writes to a store is in no input topic.
	shared := make(map[string]bool)
	for _, n := range p.Nodes {
		for _, spec := range n.Uses {
			shared[spec.Name] = true
		}
	}
	for _, n := range p.Nodes {
		if n.Load == nil {
			continue
		}
		spec, topic := n.Owns[0], n.Inputs[0].From.Topic
		if taken[topic] || shared[spec.Name] {
			continue
		}
		taken[topic] = true
		saving.Topics = append(saving.Topics, p.internalTopic(spec.Name, changelogSuffix))
		if saving.Applied {
			p.borrow(spec, n, topic)
		}
	}
	return saving
}

func (p *Plan) singleStoreSelfJoins() Saving {
	saving := Saving{Optimization: "single.store.self.join", Applied: p.SingleStoreSelfJoin}
	for _, n := range p.Nodes {
		if !n.SelfJoin {
			continue
		}
		saving.Stores = append(saving.Stores, n.Owns[1].Name)
		saving.Topics = append(saving.Topics, p.internalTopic(n.Owns[1].Name, changelogSuffix))
		if saving.Applied {
			n.Owns = slices.Delete(n.Owns, 1, 2)
		}
	}
	return saving
}

// A branch is an implicit repartition, and the edges that lead down to it from
// the last step that does more than select records.
type branch struct {
	repartition *Node
	path        []Edge
}

func (p *Plan) mergeRepartitions() Saving {
	saving := Saving{Optimization: "merge.repartition.topics", Applied: p.MergeRepartitions}
	var groups [][]branch
	for _, n := range p.Nodes {
		if !n.Implicit || n.Bypass == nil {
			continue
		}
		path := []Edge{n.Inputs[0]}
		for path[0].From.Selects {
			path = slices.Insert(path, 0, path[0].From.Inputs[0])
		}
		i := slices.IndexFunc(groups, func(group []branch) bool {
			return group[0].path[0] == path[0] && group[0].repartition.Formats == n.Formats
		})
		if i < 0 {
			groups = append(groups, []branch{{n, path}})
			continue
		}
		groups[i] = append(groups[i], branch{n, path})
		saving.Topics = append(saving.Topics, p.internalTopic(n.Name, repartitionSuffix))
	}
	for _, group := range groups {
		if saving.Applied && len(group) > 1 {
			p.share(group)
		}
	}
	return saving
}

// share puts one repartition, named after the first, where the branches part.
// The filters below that point are copied behind it, and stay in front too if
// other steps follow them.
func (p *Plan) share(group []branch) {
	first := group[0]
	common := len(first.path)
	for _, b := range group {
		same := 0
		for same < min(common, len(b.path)) && b.path[same] == first.path[same] {
			same++
		}
		common = same
	}
	shared := new(*first.repartition)
	shared.Inputs = []Edge{first.path[common-1]}
	p.insertBefore(first.repartition, shared)

	copies := make(map[*Node]*Node)
	for _, b := range group {
		n, from := b.repartition, Edge{From: shared}
		for _, e := range b.path[common:] {
			if copies[e.From] == nil {
				copies[e.From] = new(*e.From)
				copies[e.From].Inputs = []Edge{from}
				p.insertBefore(n, copies[e.From])
			}
			from = Edge{From: copies[e.From], Out: e.Out}
		}
		shared.KeepNullKeys = shared.KeepNullKeys || n.KeepNullKeys
		n.Inputs, n.Build, n.Read = []Edge{from}, n.Bypass, nil
	}

	for i := len(p.Nodes) - 1; i >= 0; i-- {
		if n := p.Nodes[i]; copies[n] != nil && !p.feedsAny(n) {
			p.Nodes = slices.Delete(p.Nodes, i, i+1)
		}
	}
}

func (p *Plan) insertBefore(next, n *Node) {
	p.Nodes = slices.Insert(p.Nodes, slices.Index(p.Nodes, next), n)
}

func (p *Plan) feedsAny(n *Node) bool {
	return slices.ContainsFunc(p.Nodes, func(user *Node) bool {
		return slices.ContainsFunc(user.Inputs, func(e Edge) bool { return e.From == n })
	})
}
