package streams

import "github.com/semel-stream/semel/streams/internal/graph"

// A Description shows an application's plan: its steps, stores and internal
// topics, and what each optimization saved or would save. The wording is for
// people, and may change.
type Description struct {
	plan *graph.Plan
}

// Describe returns the plan that the application runs. It needs no broker.
func (a *App) Describe() Description { return Description{a.plan} }

// String returns the plan as text.
func (d Description) String() string { return d.plan.Text() }

// Mermaid returns the plan as a Mermaid flowchart.
func (d Description) Mermaid() string { return d.plan.Mermaid() }

// InternalTopics returns the plan's repartition topics and changelogs, sorted.
func (d Description) InternalTopics() []string { return d.plan.InternalTopics() }
