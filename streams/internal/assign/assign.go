// Package assign decides which instance runs which task. It is a pure function
// of what the members report, so any member can lead.
//
// It first works out a balanced placement that moves as little as it can. A
// task goes there only if its state is nearly there; otherwise it runs where
// its state is, and the intended member warms up. A task that one member still
// claims is given to no other, which is what lets commits go on during a
// rebalance.
package assign

import (
	"cmp"
	"maps"
	"slices"

	"github.com/semel-stream/semel/streams/internal/task"
)

// Config holds the leader's settings.
type Config struct {
	Standbys      int
	MaxWarmups    int
	AcceptableLag int64
}

// A Report is what a member tells the leader.
type Report struct {
	Instance string `json:"instance"`
	Address  string `json:"address,omitempty"`
	// Plan is a fingerprint of the member's plan. Only members with the plan
	// of the one that Started last get tasks.
	Plan    string          `json:"plan"`
	Started int64           `json:"started"`
	Parts   map[string]Part `json:"parts"`
	// Claims are the tasks that the member may still commit.
	Claims []task.ID `json:"claims,omitempty"`
	// Copies are its standbys and warm-ups.
	Copies []task.ID `json:"copies,omitempty"`
}

// A Part is a member's view of one part of the plan.
type Part struct {
	Stateful bool `json:"stateful,omitempty"`
	// Lags has, for each task, the changelog offsets that the member lacks.
	Lags []int64 `json:"lags"`
}

// An Assignment is what the leader tells a member.
type Assignment struct {
	Active   []task.ID `json:"active,omitempty"`
	Standbys []task.ID `json:"standbys,omitempty"`
	// Warmups are copies for which the member asks for a rebalance as soon as
	// they have caught up.
	Warmups []task.ID `json:"warmups,omitempty"`
	// Rejoin says that others wait for tasks which this member must give up.
	Rejoin bool `json:"rejoin,omitempty"`
	// Probe says that some task is not yet where it should be.
	Probe bool `json:"probe,omitempty"`
	// Outdated says that a later instance runs another plan.
	Outdated bool    `json:"outdated,omitempty"`
	Owners   []Owner `json:"owners,omitempty"`
}

// An Owner is a member with its active tasks, for routing queries.
type Owner struct {
	Instance string    `json:"instance"`
	Address  string    `json:"address,omitempty"`
	Active   []task.ID `json:"active,omitempty"`
}

type member struct {
	Report
	result         *Assignment
	claims, copies map[task.ID]bool
	// Counts of the placement so far.
	targets, running, standbys int
}

func (m *member) lag(id task.ID) int64 { return m.Parts[id.Part].Lags[id.Partition] }

type assigner struct {
	Config
	members  []*member // those with the current plan
	outdated []*member
	probe    bool
}

func (a *assigner) warm(m *member, id task.ID) bool { return m.lag(id) <= a.AcceptableLag }

// Assign returns an assignment for each report, in the same order.
func Assign(config Config, reports []Report) []Assignment {
	results := make([]Assignment, len(reports))
	a := &assigner{Config: config}
	newest := slices.MaxFunc(reports, func(a, b Report) int {
		return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.Plan, b.Plan))
	})
	for i, r := range reports {
		m := &member{Report: r, result: &results[i], claims: set(r.Claims), copies: set(r.Copies)}
		if m.result.Outdated = r.Plan != newest.Plan; m.result.Outdated {
			a.outdated = append(a.outdated, m)
		} else {
			a.members = append(a.members, m)
		}
	}
	slices.SortFunc(a.members, func(a, b *member) int { return cmp.Compare(a.Instance, b.Instance) })

	var stateful []placement
	for _, wantStateful := range []bool{true, false} {
		for _, name := range slices.Sorted(maps.Keys(newest.Parts)) {
			if newest.Parts[name].Stateful != wantStateful {
				continue
			}
			for _, p := range a.balance(a.tasks(name)) {
				a.place(&p)
				if wantStateful {
					stateful = append(stateful, p)
				}
			}
		}
	}
	a.replicate(stateful)

	var owners []Owner
	for _, m := range a.members {
		owners = append(owners, Owner{m.Instance, m.Address, m.result.Active})
	}
	for _, m := range slices.Concat(a.members, a.outdated) {
		kept := set(m.result.Active)
		m.result.Rejoin = slices.ContainsFunc(m.Claims, func(id task.ID) bool { return !kept[id] })
		m.result.Probe, m.result.Owners = a.probe, owners
	}
	return results
}

func set(ids []task.ID) map[task.ID]bool {
	s := make(map[task.ID]bool, len(ids))
	for _, id := range ids {
		s[id] = true
	}
	return s
}

// tasks returns the tasks of a part that every member knows of. Members learn
// of new partitions one by one, and rejoin when they do.
func (a *assigner) tasks(part string) []task.ID {
	n := len(a.members[0].Parts[part].Lags)
	for _, m := range a.members {
		n = min(n, len(m.Parts[part].Lags))
	}
	ids := make([]task.ID, n)
	for i := range ids {
		ids[i] = task.ID{Part: part, Partition: int32(i)}
	}
	return ids
}

type placement struct {
	id       task.ID
	owner    *member // who claims it, if one member alone does
	target   *member // where balance wants it
	runner   *member // where it runs for now
	standbys []*member
	// claimed says that some member claims it.
	claimed bool
}

// first orders true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// balance spreads one part's tasks evenly, and evens out the totals with the
// remainder.
func (a *assigner) balance(ids []task.ID) []placement {
	placements := make([]placement, len(ids))
	held := make(map[*member]int)
	for i, id := range ids {
		p := &placements[i]
		p.id = id
		for _, m := range a.members {
			if m.claims[id] {
				if p.owner = m; p.claimed {
					p.owner = nil // two claims: one is stale, so both must let go
				}
				p.claimed = true
			}
		}
		p.target = p.owner
		held[p.owner]++
	}

	// room is how many tasks a member should gain or, if negative, lose.
	room := make(map[*member]int)
	order := slices.Clone(a.members)
	ready := func(m *member) (n int) {
		for _, p := range placements {
			if p.owner == nil && a.warm(m, p.id) {
				n++
			}
		}
		return n
	}
	slices.SortStableFunc(order, func(x, y *member) int {
		share := len(ids) / len(order)
		return cmp.Or(cmp.Compare(x.targets, y.targets), first(held[x] > share, held[y] > share),
			cmp.Compare(held[y]+ready(y), held[x]+ready(x)))
	})
	for i, m := range order {
		share := len(ids) / len(order)
		if i < len(ids)%len(order) {
			share++
		}
		room[m] = share - held[m]
		m.targets += share
	}

	type move struct {
		task *placement
		to   *member
	}
	var moves []move
	for i := range placements {
		for _, m := range a.members {
			if p := &placements[i]; room[m] > 0 && (p.owner == nil || room[p.owner] < 0) {
				moves = append(moves, move{p, m})
			}
		}
	}
	// A warm-up under way keeps its turn, or it might never finish.
	slices.SortStableFunc(moves, func(x, y move) int {
		return cmp.Or(
			first(a.warm(x.to, x.task.id), a.warm(y.to, y.task.id)),
			first(x.to.copies[x.task.id], y.to.copies[y.task.id]),
			cmp.Compare(x.to.lag(x.task.id), y.to.lag(y.task.id)))
	})
	for _, mv := range moves {
		if p := mv.task; p.target == p.owner && room[mv.to] > 0 && (p.owner == nil || room[p.owner] < 0) {
			p.target = mv.to
			room[mv.to]--
			room[p.owner]++
		}
	}
	return placements
}

// place runs a task on its target, unless another member is warmer and the
// target is not warm.
func (a *assigner) place(p *placement) {
	p.runner = p.target
	if !a.warm(p.target, p.id) {
		// A member that is restoring keeps the task unless another is warm,
		// as lags that are close would otherwise toss it to and fro.
		p.runner = slices.MinFunc(a.members, func(x, y *member) int {
			return cmp.Or(
				first(a.warm(x, p.id), a.warm(y, p.id)),
				first(x == p.owner, y == p.owner),
				cmp.Compare(max(x.lag(p.id), a.AcceptableLag), max(y.lag(p.id), a.AcceptableLag)),
				first(x == p.target, y == p.target),
				cmp.Compare(x.running, y.running))
		})
	}
	p.runner.running++
	if a.free(p) {
		p.runner.result.Active = append(p.runner.result.Active, p.id)
	}
}

// free reports whether the runner can have the task in this generation.
func (a *assigner) free(p *placement) bool {
	// Under another plan, a task of any name may read the same partitions.
	if slices.ContainsFunc(a.outdated, func(m *member) bool { return len(m.Claims) > 0 }) {
		return p.owner == p.runner
	}
	return !p.claimed || p.owner == p.runner
}
