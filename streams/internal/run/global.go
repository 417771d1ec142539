package run

import "context"

// loadGlobals brings the global stores up to the ends of their topics.
func (in *Instance) loadGlobals(ctx context.Context) error {
	var all []*replica
	for _, spec := range in.plan.Globals {
		for partition := range in.catalog.Load().layout[spec.Changelog] {
			// The partitions share a shard, so all are checked before any loads.
			r := in.newReplica(spec, partition)
			_, why, err := r.inspect(ctx)
			if err == nil && why != "" {
				err = r.wipe(why)
			}
			if err != nil {
				return err
			}
			all = append(all, r)
		}
	}
	return each(ctx, all, func(ctx context.Context, r *replica) error { return r.restore(ctx) })
}

// followGlobals starts following each partition of a global store that is not
// yet followed.
func (in *Instance) followGlobals(ctx context.Context) {
	for _, spec := range in.plan.Globals {
		for ; in.followed[spec] < in.catalog.Load().layout[spec.Changelog]; in.followed[spec]++ {
			r := in.newReplica(spec, in.followed[spec])
			in.background.Go(func() { in.protect(func() error { return r.follow(ctx, func() {}) }) })
		}
	}
}
