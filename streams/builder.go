package streams

import (
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/task"
)

// A Builder collects the steps of an application. It is not safe for
// concurrent use.
type Builder struct {
	graph graph.Graph
}

// NewBuilder returns a builder with no steps.
func NewBuilder() *Builder { return new(Builder) }

// A port is one output of a node.
type port struct {
	graph *graph.Graph
	node  *graph.Node
	out   int
}

func (p port) edge() graph.Edge { return graph.Edge{From: p.node, Out: p.out} }

// newNode starts a node, noting the line of the user's code that asked for it.
func newNode(op, name string) *graph.Node {
	ours := reflect.TypeFor[Builder]().PkgPath() + "."
	var pcs [16]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for {
		f, more := frames.Next()
		if !more || !strings.HasPrefix(f.Function, ours) || strings.HasSuffix(f.File, "_test.go") {
			return &graph.Node{Op: op, Name: name, Caller: fmt.Sprintf("%s:%d", filepath.Base(f.File), f.Line)}
		}
	}
}

// attach adds n to the graph with inputs 0, 1 and so on, and returns its
// output 0.
func attach(n *graph.Node, inputs ...port) port {
	g := inputs[0].graph
	for i, in := range inputs {
		if in.graph == nil {
			panic(fmt.Sprintf("streams: %s was given a zero Stream or Table; start with streams.From", n))
		}
		if in.graph != g {
			g.Fail(n, "its inputs come from different builders")
		}
		n.Inputs = append(n.Inputs, graph.Edge{From: in.node, Out: in.out, In: i})
	}
	g.Add(n)
	return port{g, n, 0}
}

// step adds a node with one input and one output. Build runs once per task.
func step[K, V, K2, V2 any](n *graph.Node, from port, build func(t *task.Task, emit Emit[K2, V2]) Emit[K, V]) port {
	n.Build = func(w *graph.Wiring) ([]graph.Handler, error) {
		return []graph.Handler{input(w, build(w.Task, output[K2, V2](w, 0)))}, nil
	}
	return attach(n, from)
}

// input makes handle one of a node's inputs, so that its errors and panics
// name the node.
func input[K, V any](w *graph.Wiring, handle Emit[K, V]) graph.Handler {
	t, name := w.Task, w.Node.String()
	return Emit[K, V](func(r Record[K, V]) error {
		outer := t.Enter(name)
		return t.Leave(outer, handle(r))
	})
}

// output returns a function that calls each step after one of a node's outputs.
func output[K, V any](w *graph.Wiring, out int) Emit[K, V] {
	var next []Emit[K, V]
	for _, h := range w.Outputs[out] {
		next = append(next, h.(Emit[K, V]))
	}
	if len(next) == 1 {
		return next[0]
	}
	return func(r Record[K, V]) error {
		for _, emit := range next {
			if err := emit(r); err != nil {
				return err
			}
		}
		return nil
	}
}
