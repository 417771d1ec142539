package assign

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/semel-stream/semel/streams/internal/task"
)

const (
	acceptable = 100
	cold       = 1_000_000
)

// A group is a model of instances that do as they are told.
type group struct {
	config  Config
	parts   map[string]int // those whose names start with "s" are stateful
	members []*instance
	added   int
}

type instance struct {
	name string
	last Assignment
	lags map[task.ID]int64 // cold, if missing
}

func stateful(part string) bool { return part[0] == 's' }

func (g *group) lag(in *instance, id task.ID) int64 {
	if lag, ok := in.lags[id]; ok || !stateful(id.Part) {
		return lag
	}
	return cold
}

func (g *group) tasks() (ids []task.ID) {
	for _, part := range slices.Sorted(maps.Keys(g.parts)) {
		for p := range g.parts[part] {
			ids = append(ids, task.ID{Part: part, Partition: int32(p)})
		}
	}
	return ids
}

func (g *group) add(rank int) {
	g.added++
	g.members = append(g.members, &instance{name: fmt.Sprint(rank, "-", g.added), lags: make(map[task.ID]int64)})
}

// rebalance assigns once and checks what must always hold. It reports whether
// a member would ask for another rebalance.
func (g *group) rebalance(t *rapid.T) (again bool) {
	var reports []Report
	for _, in := range g.members {
		r := Report{Instance: in.name, Parts: make(map[string]Part), Claims: in.last.Active, Copies: slices.Concat(in.last.Standbys, in.last.Warmups)}
		for _, id := range g.tasks() {
			r.Parts[id.Part] = Part{stateful(id.Part), append(r.Parts[id.Part].Lags, g.lag(in, id))}
		}
		reports = append(reports, r)
	}
	results := Assign(g.config, reports)

	extraCopies := 0
	for _, id := range g.tasks() {
		anyWarm := slices.ContainsFunc(g.members, func(in *instance) bool { return g.lag(in, id) <= acceptable })
		active, copies := 0, 0
		for i, in := range g.members {
			a := results[i]
			isCopy := slices.Contains(a.Standbys, id) || slices.Contains(a.Warmups, id)
			if isCopy {
				copies++
			}
			if !slices.Contains(a.Active, id) {
				if slices.Contains(in.last.Active, id) && !a.Rejoin {
					t.Fatalf("%s loses %s, but is not told to rejoin", in.name, id)
				}
				continue
			}
			active++
			if isCopy {
				t.Fatalf("%s both runs and copies %s", in.name, id)
			}
			if anyWarm && g.lag(in, id) > acceptable {
				t.Fatalf("%s goes to %s, which is cold, while another is warm", id, in.name)
			}
			for _, other := range g.members {
				if other != in && slices.Contains(other.last.Active, id) {
					t.Fatalf("%s goes to %s while %s claims it", id, in.name, other.name)
				}
			}
		}
		want := min(g.config.Standbys, len(g.members)-1)
		if active > 1 || stateful(id.Part) && copies < want || !stateful(id.Part) && copies > 0 {
			t.Fatalf("%s has %d active instances and %d copies", id, active, copies)
		}
		if stateful(id.Part) {
			extraCopies += copies - want - (1 - active)
		}
	}
	if extraCopies > g.config.MaxWarmups {
		t.Fatalf("%d warm-ups, want at most %d", extraCopies, g.config.MaxWarmups)
	}
	for i, in := range g.members {
		in.last = results[i]
		again = again || in.last.Rejoin || len(in.last.Warmups) > 0
	}
	return again
}

// work lets every task and copy catch up, and all other state go stale.
func (g *group) work() {
	for _, in := range g.members {
		clear(in.lags)
		for _, id := range slices.Concat(in.last.Active, in.last.Standbys, in.last.Warmups) {
			in.lags[id] = 0
		}
	}
}

func (g *group) settle(t *rapid.T) {
	for round := 0; g.rebalance(t); round++ {
		if round > 6*len(g.tasks())*(1+g.config.Standbys) {
			t.Fatal("the rebalances do not end")
		}
		g.work()
	}
	g.work()
}

func spread(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

func (g *group) count(match func(task.ID) bool) (counts []int) {
	for _, in := range g.members {
		counts = append(counts, len(slices.DeleteFunc(slices.Clone(in.last.Active), func(id task.ID) bool { return !match(id) })))
	}
	return counts
}

func TestAGroupSettlesSafelyIntoBalance(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &group{
			config: Config{Standbys: rapid.IntRange(0, 2).Draw(t, "standbys"), MaxWarmups: rapid.IntRange(1, 3).Draw(t, "warmups"), AcceptableLag: acceptable},
			parts:  rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "s1", "s2", "s3"}), rapid.IntRange(1, 7), 1, 4).Draw(t, "parts"),
		}
		g.add(5)
		for range rapid.IntRange(1, 8).Draw(t, "changes") {
			if i := rapid.IntRange(-3, len(g.members)-1).Draw(t, "leaver"); i >= 0 && len(g.members) > 1 {
				g.members = slices.Delete(g.members, i, i+1)
			} else {
				g.add(rapid.IntRange(0, 9).Draw(t, "rank"))
			}
			for range rapid.IntRange(0, 2).Draw(t, "rounds") {
				if g.rebalance(t); rapid.Bool().Draw(t, "work") {
					g.work()
				}
			}
			if rapid.Bool().Draw(t, "settle") {
				g.settle(t)
			}
		}
		g.settle(t)

		all := g.count(func(task.ID) bool { return true })
		total := 0
		for _, n := range all {
			total += n
		}
		if total != len(g.tasks()) || spread(all) > 1 || spread(g.count(func(id task.ID) bool { return stateful(id.Part) })) > 1 {
			t.Fatalf("the members run %v of %d tasks", all, len(g.tasks()))
		}
		for part := range g.parts {
			if counts := g.count(func(id task.ID) bool { return id.Part == part }); spread(counts) > 1 {
				t.Fatalf("the members run %v tasks of part %s", counts, part)
			}
		}
		if g.rebalance(t) {
			t.Fatal("a rebalance with no change moves something")
		}
	})
}

func TestANewMemberTakesOnlyItsShare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tasks, members := rapid.IntRange(1, 24).Draw(t, "tasks"), rapid.IntRange(1, 5).Draw(t, "members")
		g := &group{config: Config{Standbys: 1, MaxWarmups: 2, AcceptableLag: acceptable}, parts: map[string]int{"s": tasks}}
		for range members {
			g.add(5)
		}
		g.settle(t)
		var before [][]task.ID
		for _, in := range g.members {
			before = append(before, in.last.Active)
		}
		g.add(rapid.IntRange(0, 9).Draw(t, "rank"))
		g.settle(t)
		var standbys []int
		for i, in := range g.members {
			standbys = append(standbys, len(in.last.Standbys))
			for _, id := range in.last.Active {
				if i < members && !slices.Contains(before[i], id) {
					t.Fatalf("%s moved between two old members", id)
				}
			}
		}
		if share := (tasks + members) / (members + 1); slices.Max(standbys) > share+1 {
			t.Fatalf("the standbys are spread as %v", standbys)
		}
	})
}

func TestAContestedTaskWaitsForBothClaims(t *testing.T) {
	id := task.ID{Part: "a"}
	report := func(name string) Report {
		return Report{Instance: name, Parts: map[string]Part{"a": {Lags: []int64{0}}}, Claims: []task.ID{id}}
	}
	for _, a := range Assign(Config{}, []Report{report("x"), report("y")}) {
		if len(a.Active) > 0 || !a.Rejoin {
			t.Errorf("got %+v", a)
		}
	}
}

// The same cases run each time, unless -rapid.seed asks for others.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
