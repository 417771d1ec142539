package run

import (
	"slices"

	"github.com/semel-stream/semel/streams/internal/query"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// Partitions implements [query.Source].
func (in *Instance) Partitions(store string) (shards, spread int32, err error) {
	_, part, err := in.plan.Store(store)
	c := in.catalog.Load()
	switch {
	case part == nil:
		return 1, 1, err
	case c == nil:
		return 0, 0, query.ErrNotReady
	}
	return c.layout.Tasks(part), c.layout.Spread(part, store), nil
}

// Borrow implements [query.Source].
func (in *Instance) Borrow(store string, partition int32) (*state.Shard, func() error, error) {
	spec, part, err := in.plan.Store(store)
	if err != nil {
		return nil, nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.serving {
		return nil, nil, query.ErrNotReady
	}
	var s *slot
	if part != nil {
		id := task.ID{Part: part.Name, Partition: partition}
		if s = in.slots[id]; s == nil || s.task == nil {
			for _, owner := range in.owners {
				if owner.Instance != in.id && slices.Contains(owner.Active, id) {
					return nil, nil, &query.NotOwnerError{Instance: owner.Instance, Address: owner.Address}
				}
			}
			return nil, nil, query.ErrNotReady
		}
	}
	in.borrowed.Add(1)
	return in.env.DB.Shard(spec, partition), func() error {
		defer in.borrowed.Done()
		in.mu.Lock()
		defer in.mu.Unlock()
		if s != nil && in.slots[s.id] != s {
			return query.ErrNotReady
		}
		return nil
	}, nil
}
