package assign

import (
	"cmp"
	"slices"

	"github.com/semel-stream/semel/streams/internal/task"
)

type warmup struct {
	id task.ID
	on *member
}

// replicate hands out the standbys and warm-ups of the stateful tasks.
func (a *assigner) replicate(placements []placement) {
	want := min(a.Standbys, len(a.members)-1)
	share := (want*len(placements) + len(a.members) - 1) / len(a.members)
	for i := range placements {
		p := &placements[i]
		for range want {
			// A warm one first, so that evening out never costs a task its spare.
			m := slices.MinFunc(a.others(p), func(x, y *member) int {
				return cmp.Or(
					first(a.warm(x, p.id), a.warm(y, p.id)),
					first(x.copies[p.id], y.copies[p.id]),
					first(x == p.target, y == p.target),
					cmp.Compare(x.standbys, y.standbys),
					cmp.Compare(x.lag(p.id), y.lag(p.id)))
			})
			m.standbys++
			p.standbys = append(p.standbys, m)
		}
	}
	a.evenOut(placements, share, true)

	var wanted []warmup
	for _, p := range placements {
		if p.runner != p.target {
			a.probe = true
			if !slices.Contains(p.standbys, p.target) {
				wanted = append(wanted, warmup{p.id, p.target})
			}
		}
		if !a.free(&p) {
			// It stays warm while the owner lets go.
			p.runner.result.Standbys = append(p.runner.result.Standbys, p.id)
		}
		for _, m := range p.standbys {
			if m == p.target {
				m.result.Warmups = append(m.result.Warmups, p.id) // at no extra cost
			} else {
				m.result.Standbys = append(m.result.Standbys, p.id)
			}
		}
	}
	if !a.probe {
		// With the active tasks in place, the warm-ups are free for standbys.
		wanted = a.evenOut(placements, share, false)
	}
	slices.SortStableFunc(wanted, func(x, y warmup) int { return first(x.on.copies[x.id], y.on.copies[y.id]) })
	for _, w := range wanted[:min(len(wanted), a.MaxWarmups)] {
		w.on.result.Warmups = append(w.on.result.Warmups, w.id)
	}
}

// evenOut moves standbys from members with more than their share to members
// with less: to those that are warm, or else to those that are not.
func (a *assigner) evenOut(placements []placement, share int, warm bool) (moves []warmup) {
	for i := range placements {
		p := &placements[i]
		from := slices.IndexFunc(p.standbys, func(m *member) bool { return m.standbys > share })
		takers := slices.DeleteFunc(a.others(p), func(m *member) bool { return m.standbys >= share || a.warm(m, p.id) != warm })
		if from < 0 || len(takers) == 0 {
			continue
		}
		to := slices.MinFunc(takers, func(x, y *member) int {
			return cmp.Or(first(x.copies[p.id], y.copies[p.id]), cmp.Compare(x.standbys, y.standbys))
		})
		p.standbys[from].standbys--
		to.standbys++
		p.standbys[from] = to
		moves = append(moves, warmup{p.id, to})
	}
	return moves
}

// others returns the members that could hold one more copy of a task.
func (a *assigner) others(p *placement) []*member {
	return slices.DeleteFunc(slices.Clone(a.members), func(m *member) bool { return m == p.runner || slices.Contains(p.standbys, m) })
}
