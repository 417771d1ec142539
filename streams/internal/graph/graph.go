// Package graph holds the steps that the DSL records, and plans them into
// parts that run as tasks. It knows nothing of their key and value types.
package graph

import (
	"fmt"
	"regexp"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A Graph is the logical form of an application.
type Graph struct {
	// Nodes are in the order of their creation, so inputs come first.
	Nodes []*Node
	// Globals are the tables that every instance loads whole. Each has a
	// Topic, a Load and the one store that it Owns.
	Globals []*Node
	// err is the first mistake. Later ones mostly follow from it.
	err error
}

// A Node is a step. With Read alone it is a source. With Read and Build it is
// a repartition: Build writes Topic, and Read reads it in another part. With
// Build and a Topic it is a sink.
type Node struct {
	Op     string // as the user wrote it: "Filter"
	Name   string // of its topic, store or join, if it has one
	Caller string // file:line

	Inputs []Edge
	// Topic is the topic read or written. The planner sets a repartition's,
	// to <application id>-<Name><Suffix>.
	Topic string

	// Owns are the stores that this step alone may maintain. Uses are those
	// it shares. Steps with a store in common run in the same task.
	Owns, Uses []*state.Spec
	// Copartition says that all topics that feed the step within its part
	// must have the same number of partitions.
	Copartition bool

	ChangesKey bool
	// Selects says that the step only passes some of its input on, unchanged,
	// so it can be copied and moved.
	Selects bool
	// SendsOld says that a later step needs this table's old values. Derived
	// says that it works them out from its inputs', for it has no store.
	SendsOld, Derived bool
	// LateInputs are the streams that the step was given, before any
	// repartition, if it has an output for the late records of each.
	LateInputs []Edge
	// SelfJoin marks the join of a stream with itself. The second store that
	// it Owns is a copy of the first, and can go.
	SelfJoin bool
	// Load turns a record of the topic that a table is read from into a write
	// to its store. It reports false if there is none.
	Load func(*kgo.Record) (state.Write, bool, error)

	// Suffix ends a repartition topic's name; empty means "-repartition".
	Suffix string
	// Partitions is the count that the user asked a repartition topic to have.
	Partitions int32
	// Implicit marks a repartition that the DSL added by itself.
	Implicit     bool
	KeepNullKeys bool
	// Formats names the serdes of a repartition's keys and values. With others,
	// a key would have another partition, and a value might lose something.
	Formats [2]string
	// Bypass is the Build of a repartition whose input is in place already.
	// It is nil if the topic cannot be shared.
	Bypass func(w *Wiring) ([]Handler, error)

	// Build makes the step for one task, and returns a handler for each input.
	Build func(w *Wiring) ([]Handler, error)
	// Read makes the step that decodes Topic for one task.
	Read func(w *Wiring) task.Source
}

// An Edge joins output number Out of From to input number In of its node.
type Edge struct {
	From    *Node
	Out, In int
}

// A Handler is a streams.Emit of the types that pass along an edge. The DSL's
// signatures ensure that both ends agree on them.
type Handler any

// Wiring is what a node is built with.
type Wiring struct {
	Task *task.Task
	// Node is the planned copy of the node.
	Node *Node
	// Outputs has the handlers that follow each output, in order of addition.
	Outputs map[int][]Handler
}

// IsRepartition reports whether the node passes records through a topic.
func (n *Node) IsRepartition() bool { return n.Read != nil && n.Build != nil }

// Upstream returns n and every node that feeds it. Unless across is set, it
// stops at the topics that n's own part reads.
func (n *Node) Upstream(across bool) []*Node {
	found, seen := []*Node{n}, map[*Node]bool{n: true}
	for i := 0; i < len(found); i++ {
		if found[i].Read != nil && !across {
			continue
		}
		for _, e := range found[i].Inputs {
			if !seen[e.From] {
				found, seen[e.From] = append(found, e.From), true
			}
		}
	}
	return found
}

// String names the step for a person.
func (n *Node) String() string {
	if n.Name == "" {
		return fmt.Sprintf("%s (%s)", n.Op, n.Caller)
	}
	return fmt.Sprintf("%s %q (%s)", n.Op, n.Name, n.Caller)
}

// Add appends a node.
func (g *Graph) Add(n *Node) { g.Nodes = append(g.Nodes, n) }

// Fail records a mistake at a step, for Plan to return.
func (g *Graph) Fail(n *Node, format string, args ...any) {
	if g == nil {
		panic(mistake(n, "it was given a zero Stream or Table; start with streams.From"))
	}
	if g.err == nil {
		g.err = mistake(n, format, args...)
	}
}

func mistake(n *Node, format string, args ...any) error {
	return fmt.Errorf("%s: %s", n, fmt.Sprintf(format, args...))
}

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// CheckName returns an error unless name can be, or be part of, a topic's name.
func CheckName(name string) error {
	if !legalName.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("%.300q must be 1 to 249 letters, digits, dots, dashes or underscores", name)
	}
	return nil
}
