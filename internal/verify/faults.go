package verify

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fault is a kind of trouble that a run causes.
type Fault string

// The faults. Kill and Pause need nodes that the run started; the rest touch
// only its own clients and their connections.
const (
	Kill      Fault = "kill"      // SIGKILL to one node or all, then a restart
	Pause     Fault = "pause"     // a node freezes
	Partition Fault = "partition" // a client is cut off; so are started nodes, from each other
	Drop      Fault = "drop"      // a request or its response is lost
	Delay     Fault = "delay"     // a request is slow, or arrives after its retry
	Repeat    Fault = "repeat"    // a request arrives twice
	Crash     Fault = "crash"     // a client ends in the middle of its work
)

// AllFaults returns every fault.
func AllFaults() []Fault { return []Fault{Kill, Pause, Partition, Drop, Delay, Repeat, Crash} }

// PossibleFaults returns the faults of a run that starts so many nodes.
func PossibleFaults(nodes int) []Fault {
	return slices.DeleteFunc(AllFaults(), func(f Fault) bool {
		return nodes == 0 && f == Kill || f == Pause && (nodes == 0 || !canPause)
	})
}

type faultCounts struct {
	mu     sync.Mutex
	counts map[Fault]int
}

func (c *faultCounts) add(f Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[Fault]int{}
	}
	c.counts[f]++
}

func (c *faultCounts) get(f Fault) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[f]
}

// troubleNodes brings one fault at a time on the nodes, and mends each. They
// take turns, so that a short run meets them all.
func (r *run) troubleNodes(ctx context.Context, admin *kgo.Client) {
	faults := slices.DeleteFunc([]Fault{Kill, Pause, Partition}, func(f Fault) bool {
		return r.nodes == nil || !r.has(f) || f == Partition && r.Nodes == 1
	})
	rng := r.newRand("nodes", 0)
	for len(faults) > 0 {
		rng.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			if !sleep(ctx, between(rng, time.Second, 3*time.Second)) {
				return
			}
			victim := rng.IntN(r.Nodes)
			if rng.IntN(4) > 0 {
				victim = r.leaderOr(ctx, admin, victim)
			}
			mend := r.strike(f, victim, rng)
			r.counts.add(f)
			// Mostly short; now and then long enough for every timeout to pass.
			longest := 2500 * time.Millisecond
			if rng.IntN(5) == 0 {
				longest = transactionTimeout + 2*time.Second
			}
			sleep(ctx, between(rng, 200*time.Millisecond, longest))
			mend()
			r.awaitCopy(ctx)
		}
	}
}

// awaitCopy lets the group recover. A new coordinator needs a whole session
// timeout to evict a dead member, so faults in quick succession could keep the
// copiers idle, and untested, for good.
func (r *run) awaitCopy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for before := r.tally(output).OK; r.tally(output).OK == before && sleep(ctx, retryPause); {
	}
}

func (r *run) strike(f Fault, victim int, rng *rand.Rand) (mend func()) {
	switch f {
	case Kill:
		if rng.IntN(5) == 0 {
			return r.nodes.kill(r.nodes.all...)
		}
		return r.nodes.kill(r.nodes.all[victim])
	case Pause:
		return r.nodes.pause(r.nodes.all[victim])
	}
	other := (victim + 1) % r.Nodes
	cuts := []func(from, to int) bool{
		func(from, to int) bool { return from == victim || to == victim },
		func(from, to int) bool { return from == victim || to == victim },
		func(from, _ int) bool { return from == victim },
		func(_, to int) bool { return to == victim },
		func(from, to int) bool { return from == victim && to == other || from == other && to == victim },
	}
	return r.nodes.partition(cuts[rng.IntN(len(cuts))], []linkState{linkStalled, linkRefused}[rng.IntN(2)])
}

// leaderOr returns the index of the node that leads, or fallback if none says.
func (r *run) leaderOr(ctx context.Context, admin *kgo.Client, fallback int) int {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(r.topic(input))}}
	resp, err := req.RequestWith(ctx, admin)
	if err != nil || len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return fallback
	}
	if id := int(resp.Topics[0].Partitions[0].Leader); id >= 1 && id <= r.Nodes {
		return id - 1
	}
	return fallback
}
