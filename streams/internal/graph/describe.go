package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/semel-stream/semel/streams/internal/state"
)

// isBypass reports whether n is what is left of a merged repartition.
func (n *Node) isBypass() bool { return n.Implicit && n.Read == nil }

// shown returns the halves of a part that a person should see.
func (part *Part) shown() []half {
	return slices.DeleteFunc(slices.Clone(part.halves), func(h half) bool { return h.node.isBypass() })
}

// inputs returns the shown halves that feed h.
func (h half) inputs() (from []half) {
	if h.reads {
		return nil
	}
	for _, e := range h.node.Inputs {
		for e.From.isBypass() {
			e = e.From.Inputs[0]
		}
		from = append(from, outputOf(e.From))
	}
	return slices.Compact(from)
}

func (h half) stores() []*state.Spec { return slices.Concat(h.node.Owns, h.node.Uses) }

func (h half) title() string {
	switch n := h.node; {
	case n.IsRepartition() && h.reads:
		return "read " + n.Topic
	case n.IsRepartition():
		return "write " + n.Topic
	case n.Name == "":
		return n.Op
	default:
		return n.Op + " " + n.Name
	}
}

// numbers numbers the shown halves from 1.
func (p *Plan) numbers() map[half]int {
	numbers := make(map[half]int)
	for _, part := range p.Parts {
		for _, h := range part.shown() {
			numbers[h] = len(numbers) + 1
		}
	}
	return numbers
}

// InternalTopics returns the repartition topics and changelogs, sorted.
func (p *Plan) InternalTopics() []string {
	topics := p.Repartitions()
	for _, part := range p.Parts {
		for _, spec := range part.Stores {
			if !spec.Borrowed {
				topics = append(topics, spec.Changelog)
			}
		}
	}
	slices.Sort(topics)
	return topics
}

func (s Saving) String() string {
	var what []string
	for _, store := range s.Stores {
		what = append(what, "store "+store)
	}
	for _, topic := range s.Topics {
		what = append(what, "topic "+topic)
	}
	if len(what) == 0 {
		what = []string{"nothing"}
	}
	verb := "off, would save"
	if s.Applied {
		verb = "on, saved"
	}
	return fmt.Sprintf("%s: %s %s", s.Optimization, verb, strings.Join(what, ", "))
}

// Text describes the plan for a person.
func (p *Plan) Text() string {
	var out strings.Builder
	printf := func(format string, args ...any) { fmt.Fprintf(&out, format, args...) }
	numbers := p.numbers()
	for _, part := range p.Parts {
		printf("Tasks for %s\n", strings.Join(part.Sources, ", "))
		for _, h := range part.shown() {
			printf("  %d. %s (%s)", numbers[h], h.title(), h.node.Caller)
			for i, from := range h.inputs() {
				if i == 0 {
					printf(" after %d", numbers[from])
				} else {
					printf(" and %d", numbers[from])
				}
			}
			printf("\n")
			for _, spec := range h.stores() {
				printf("       store %s, restored from %s\n", spec.Name, spec.Changelog)
			}
		}
	}
	if len(p.Globals) > 0 {
		printf("Global tables\n")
	}
	for i, spec := range p.Globals {
		printf("  store %s, loaded from %s (%s)\n", spec.Name, spec.Changelog, p.globalNodes[i].Caller)
	}
	printf("Internal topics\n")
	topics := p.InternalTopics()
	if len(topics) == 0 {
		topics = []string{"none"}
	}
	printf("  %s\nOptimizations\n", strings.Join(topics, "\n  "))
	for _, saving := range p.Savings {
		printf("  %s\n", saving)
	}
	return out.String()
}

// Mermaid draws the plan as a flowchart. Names need no escaping: CheckName has
// passed them all.
func (p *Plan) Mermaid() string {
	var shapes, arrows strings.Builder
	ids := make(map[string]string)
	shape := func(form, name string) string {
		text := fmt.Sprintf(form, name)
		if ids[text] == "" {
			ids[text] = fmt.Sprint("d", len(ids)+1)
			fmt.Fprintf(&shapes, "  %s%s\n", ids[text], text)
		}
		return ids[text]
	}
	topic := func(name string) string { return shape(`[/"%s"/]`, name) }
	store := func(spec *state.Spec) string { return shape(`[("%s")]`, spec.Name) }
	arrow := func(from, line, to string) { fmt.Fprintf(&arrows, "  %s %s %s\n", from, line, to) }

	numbers := p.numbers()
	step := func(h half) string { return fmt.Sprint("s", numbers[h]) }
	var out strings.Builder
	out.WriteString("flowchart TD\n")
	for i, part := range p.Parts {
		fmt.Fprintf(&out, "  subgraph p%d [\"Tasks for %s\"]\n", i+1, strings.Join(part.Sources, ", "))
		for _, h := range part.shown() {
			fmt.Fprintf(&out, "    %s[\"%s\"]\n", step(h), h.title())
			for _, from := range h.inputs() {
				arrow(step(from), "-->", step(h))
			}
			if h.reads {
				arrow(topic(h.node.Topic), "-->", step(h))
			} else if h.node.Topic != "" {
				arrow(step(h), "-->", topic(h.node.Topic))
			}
			for _, spec := range h.stores() {
				arrow(step(h), "---", store(spec))
			}
		}
		out.WriteString("  end\n")
		for _, spec := range part.Stores {
			arrow(store(spec), "-.-", topic(spec.Changelog))
		}
	}
	for _, spec := range p.Globals {
		arrow(topic(spec.Changelog), "-.->", store(spec))
	}
	out.WriteString(shapes.String() + arrows.String())
	for i, saving := range p.Savings {
		if len(saving.Topics) > 0 {
			fmt.Fprintf(&out, "  o%d>\"%s\"]\n", i+1, saving)
		}
	}
	return out.String()
}
