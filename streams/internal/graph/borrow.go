package graph

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// borrow has spec, the store of table n, restored from an input topic.
func (p *Plan) borrow(spec *state.Spec, n *Node, topic string) {
	load := func(r *kgo.Record) (w state.Write, ok bool, err error) {
		defer func() {
			if v := recover(); v != nil {
				err = fmt.Errorf("panic: %v", v)
			}
		}()
		return n.Load(r)
	}
	spec.Changelog, spec.Borrowed = topic, true
	spec.FromLog = func(r *kgo.Record, put func(state.Write)) error {
		w, ok, err := load(r)
		if err != nil {
			// Copying the bytes would bring back a record that was skipped (KAFKA-8037).
			origin := task.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
			action, described := p.OnFailure(task.Failure{Origin: origin, Stage: task.Decoding, Step: n.String(), Err: err})
			if action == task.Fail {
				return described
			}
			p.Log.Warn("left a record out of a store", "store", spec.Name, "error", described)
		} else if ok {
			put(w)
		}
		return nil
	}
}

func (p *Plan) copyGlobals() error {
	for _, n := range p.globalNodes {
		spec := new(*n.Owns[0])
		if err := CheckName(spec.Name); err != nil {
			return mistake(n, "the store's name %v", err)
		}
		if err := p.checkNotGlobal(n, spec); err != nil {
			return err
		}
		spec.Global = true
		p.borrow(spec, n, n.Topic)
		p.Globals = append(p.Globals, spec)
	}
	return nil
}

func (p *Plan) checkNotGlobal(n *Node, spec *state.Spec) error {
	for i, global := range p.Globals {
		if global.Name == spec.Name {
			return mistake(n, "%s has a global store named %q; give each store its own name", p.globalNodes[i], spec.Name)
		}
	}
	return nil
}
