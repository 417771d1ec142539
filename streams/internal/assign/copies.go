package assign

import (
	"cmp"
	"slices"

	"github.com/semel-stream/semel/streams/internal/task"
)

// replicate hands out the standbys and warm-ups of the stateful tasks.
func (a *assigner) replicate(placements []placement) {
	want := min(a.Standbys, len(a.members)-1)
	share := (want*len(placements) + len(a.members) - 1) / len(a.members)

	standbys := make([][]*member, len(placements))
	for i, p := range placements {
		for range want {
			// The warmest, so that evening out never costs a task its spare.
			m := slices.MinFunc(a.others(p, standbys[i]), func(x, y *member) int {
				return cmp.Or(
					first(a.warm(x, p.id), a.warm(y, p.id)),
					first(x.standbys < share, y.standbys < share),
					first(x.copies[p.id], y.copies[p.id]),
					first(x == p.target, y == p.target),
					cmp.Compare(x.standbys, y.standbys),
					cmp.Compare(x.lag(p.id), y.lag(p.id)))
			})
			m.standbys++
			standbys[i] = append(standbys[i], m)
		}
	}

	type warmup struct {
		id task.ID
		on *member
	}
	var wanted []warmup
	for i, p := range placements {
		if !a.free(&p) {
			// It stays warm while the owner lets go.
			p.runner.result.Standbys = append(p.runner.result.Standbys, p.id)
		}
		for _, m := range standbys[i] {
			if m == p.target {
				m.result.Warmups = append(m.result.Warmups, p.id) // at no extra cost
			} else {
				m.result.Standbys = append(m.result.Standbys, p.id)
			}
		}
		if p.runner != p.target {
			a.probe = true
			if !slices.Contains(standbys[i], p.target) {
				wanted = append(wanted, warmup{p.id, p.target})
			}
		}
	}
	if !a.probe {
		// With the active tasks in place, warm-ups even out the standbys.
		for i, p := range placements {
			from := slices.IndexFunc(standbys[i], func(m *member) bool { return m.standbys > share })
			others := slices.DeleteFunc(a.others(p, standbys[i]), func(m *member) bool { return m.standbys >= share || a.warm(m, p.id) })
			if from >= 0 && len(others) > 0 {
				to := slices.MinFunc(others, func(x, y *member) int {
					return cmp.Or(first(x.copies[p.id], y.copies[p.id]), cmp.Compare(x.standbys, y.standbys))
				})
				standbys[i][from].standbys--
				to.standbys++
				wanted = append(wanted, warmup{p.id, to})
			}
		}
	}
	slices.SortStableFunc(wanted, func(x, y warmup) int { return first(x.on.copies[x.id], y.on.copies[y.id]) })
	for _, w := range wanted[:min(len(wanted), a.MaxWarmups)] {
		w.on.result.Warmups = append(w.on.result.Warmups, w.id)
	}
}

// others returns the members that could hold one more copy of a task.
func (a *assigner) others(p placement, holders []*member) []*member {
	return slices.DeleteFunc(slices.Clone(a.members), func(m *member) bool { return m == p.runner || slices.Contains(holders, m) })
}
