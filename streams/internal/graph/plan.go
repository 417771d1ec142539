package graph

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

const (
	repartitionSuffix = "-repartition"
	changelogSuffix   = "-changelog"
)

// Options are the settings that shape a plan.
type Options struct {
	ApplicationID string
	// The optimizations of topology.optimization.
	ReuseSourceTopics, MergeRepartitions, SingleStoreSelfJoin bool
	// OnFailure rules on a record that does not decode when a store is loaded
	// from an input topic.
	OnFailure func(task.Failure) (task.Action, error)
	Log       *slog.Logger
}

// A Plan is a graph cut into parts at its repartitions. It never changes.
type Plan struct {
	Options
	// Nodes are copies of the graph's, with inputs still before their users.
	Nodes   []*Node
	Parts   []*Part
	Globals []*state.Spec
	// Savings are what each optimization saved, or would save.
	Savings []Saving
	// globalNodes match Globals.
	globalNodes []*Node
}

// A Part is the steps that run together, as one task for each partition.
type Part struct {
	// Name is the first of Sources. Unlike a counter, it outlives edits to
	// other parts.
	Name    string
	Sources []string // sorted
	Stores  []*state.Spec
	halves  []half
}

// A half is a node's reading or building side. Only a repartition has both.
type half struct {
	node  *Node
	reads bool
}

// outputOf returns the half of n that feeds other nodes.
func outputOf(n *Node) half { return half{n, n.Read != nil} }

// Plan checks the graph and plans it, leaving it unchanged.
func (g *Graph) Plan(o Options) (*Plan, error) {
	if g.err != nil {
		return nil, g.err
	}
	if len(g.Nodes) == 0 && len(g.Globals) == 0 {
		return nil, errors.New("the builder has no steps; start with streams.From")
	}
	p := &Plan{Options: o, globalNodes: g.Globals}
	if err := cmp.Or(p.copyGlobals(), p.copyNodes(g)); err != nil {
		return nil, err
	}
	p.optimize()
	if err := p.nameTopics(); err != nil {
		return nil, err
	}
	p.cut()
	return p, nil
}

// copyNodes gives the plan nodes and specs of its own to rewrite.
func (p *Plan) copyNodes(g *Graph) error {
	type seen struct {
		original, copied *state.Spec
		first, owner     *Node
	}
	stores := make(map[string]*seen)
	nodes := make(map[*Node]*Node)
	for _, original := range g.Nodes {
		n := new(*original)
		nodes[original] = n
		n.Inputs, n.Owns, n.Uses = slices.Clone(n.Inputs), slices.Clone(n.Owns), slices.Clone(n.Uses)
		for i := range n.Inputs {
			n.Inputs[i].From = nodes[n.Inputs[i].From]
		}
		for i, specs := range [][]*state.Spec{n.Owns, n.Uses} {
			for j, spec := range specs {
				if err := CheckName(spec.Name); err != nil {
					return mistake(n, "the store's name %v", err)
				}
				if err := p.checkNotGlobal(n, spec); err != nil {
					return err
				}
				s := stores[spec.Name]
				if s == nil {
					s = &seen{original: spec, copied: new(*spec), first: n}
					stores[spec.Name] = s
				}
				if s.original != spec {
					return mistake(n, "%s has another store named %q; give each store its own name", s.first, spec.Name)
				}
				if i == 0 {
					if s.owner != nil {
						return mistake(n, "store %q is already filled by %s; give each its own store", spec.Name, s.owner)
					}
					s.owner = n
				}
				specs[j] = s.copied
			}
		}
		p.Nodes = append(p.Nodes, n)
	}
	return nil
}

func (p *Plan) nameTopics() error {
	claimed := make(map[string]*Node)
	for _, n := range p.Nodes {
		if n.Topic != "" {
			claimed[n.Topic] = n
		}
	}
	claim := func(n *Node, name, suffix string) (string, error) {
		topic := p.ApplicationID + "-" + name + suffix
		if err := cmp.Or(CheckName(name), CheckName(topic)); err != nil {
			return "", mistake(n, "its internal topic's name %v", err)
		}
		if other := claimed[topic]; other != nil {
			return "", mistake(n, "its internal topic %s is also used by %s; choose another name", topic, other)
		}
		claimed[topic] = n
		return topic, nil
	}
	var err error
	for _, n := range p.Nodes {
		if n.IsRepartition() {
			if n.Topic, err = claim(n, n.Name, cmp.Or(n.Suffix, repartitionSuffix)); err != nil {
				return err
			}
		}
		for _, spec := range slices.Concat(n.Owns, n.Uses) {
			if spec.Changelog == "" {
				if spec.Changelog, err = claim(n, spec.Name, changelogSuffix); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// cut groups into parts the halves that share an edge, a store or a source.
func (p *Plan) cut() {
	var halves []half
	sets := make(unionFind[half])
	byTopic, byStore := make(map[string]half), make(map[string]half)
	share := func(first map[string]half, name string, h half) {
		if other, ok := first[name]; ok {
			sets.union(other, h)
		}
		first[name] = h
	}
	for _, n := range p.Nodes {
		if n.Build != nil {
			h := half{n, false}
			halves = append(halves, h)
			for _, e := range n.Inputs {
				sets.union(outputOf(e.From), h)
			}
		}
		if n.Read != nil {
			halves = append(halves, half{n, true})
			share(byTopic, n.Topic, half{n, true})
		}
		for _, spec := range slices.Concat(n.Owns, n.Uses) {
			share(byStore, spec.Name, outputOf(n))
		}
	}
	parts := make(map[half]*Part)
	for _, h := range halves {
		part := parts[sets.find(h)]
		if part == nil {
			part = new(Part)
			parts[sets.find(h)] = part
			p.Parts = append(p.Parts, part)
		}
		part.halves = append(part.halves, h)
		if h.reads && !slices.Contains(part.Sources, h.node.Topic) {
			part.Sources = append(part.Sources, h.node.Topic)
		}
		for _, spec := range slices.Concat(h.node.Owns, h.node.Uses) {
			if h == outputOf(h.node) && !slices.Contains(part.Stores, spec) {
				part.Stores = append(part.Stores, spec)
			}
		}
	}
	for _, part := range p.Parts {
		slices.Sort(part.Sources)
		part.Name = part.Sources[0]
	}
}

type unionFind[T comparable] map[T]T

func (u unionFind[T]) find(x T) T {
	for {
		parent, ok := u[x]
		if !ok {
			return x
		}
		x = parent
	}
}

func (u unionFind[T]) union(a, b T) {
	if a, b = u.find(a), u.find(b); a != b {
		u[b] = a
	}
}

// Part returns the part of that name, or nil.
func (p *Plan) Part(name string) *Part {
	for _, part := range p.Parts {
		if part.Name == name {
			return part
		}
	}
	return nil
}

// Store returns the store of that name and its part, which is nil if the store
// is global.
func (p *Plan) Store(name string) (*state.Spec, *Part, error) {
	for _, part := range p.Parts {
		for _, spec := range part.Stores {
			if spec.Name == name {
				return spec, part, nil
			}
		}
	}
	for _, spec := range p.Globals {
		if spec.Name == name {
			return spec, nil, nil
		}
	}
	return nil, nil, fmt.Errorf("the application has no store named %q", name)
}

// Wire builds the part's steps in t, which already has its inputs.
func (part *Part) Wire(t *task.Task) error {
	return t.Setup(func() error {
		outputs := make(map[*Node]map[int][]Handler)
		for _, h := range slices.Backward(part.halves) {
			n := h.node
			t.Enter(n.String())
			w := &Wiring{Task: t, Node: n, Outputs: outputs[n]}
			if h.reads {
				t.AddSource(n.Topic, n.Read(w))
				continue
			}
			handlers, err := n.Build(w)
			if err != nil {
				return err
			}
			for _, e := range slices.Backward(n.Inputs) {
				if outputs[e.From] == nil {
					outputs[e.From] = make(map[int][]Handler)
				}
				outputs[e.From][e.Out] = slices.Insert(outputs[e.From][e.Out], 0, handlers[e.In])
			}
		}
		return nil
	})
}
