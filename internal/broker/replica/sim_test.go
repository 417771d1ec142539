package replica

import (
	"errors"
	"flag"
	"fmt"
	"hash"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/cryptotest"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
)

var schedules = flag.Uint64("schedules", 200, "how many fault schedules to simulate")

// TestSimulation runs real nodes on a fake network, clock and disk. To replay
// a failure, run its subtest: -run 'TestSimulation/seed=17$'.
func TestSimulation(t *testing.T) {
	events, ran := map[string]int{}, 0
	for seed := range *schedules {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulate(t, seed, events)
			ran++
		})
	}
	t.Log(events)
	for _, want := range []string{
		"acknowledged", "unknown outcome", "confirmed read", "refused read", "new leader", "power loss", "partition",
		"snapshot installed", "snapshot cut", "compaction", "checkpoint", "hand-over", "node replaced", "log rewritten",
	} {
		if ran >= 100 && events[want] == 0 {
			t.Errorf("no schedule led to %q", want)
		}
	}
}

func TestSimulationRepeatsFromItsSeed(t *testing.T) {
	trace := func(seed uint64) (sum uint64) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { sum = simulate(t, seed, map[string]int{}) })
		return sum
	}
	for seed := range uint64(5) {
		if first, again, other := trace(seed), trace(seed), trace(seed+100); first != again || first == other {
			t.Errorf("seed %d gave traces %x and %x, and another seed %x", seed, first, again, other)
		}
	}
}

// simulation checks, at every step, that nodes agree on each committed entry,
// that replies are those of one history, and that confirmed reads are fresh.
type simulation struct {
	t        *testing.T
	random   *rand.Rand
	clock    *clock
	events   map[string]int
	trace    hash.Hash64
	cluster  ID
	hosts    []*host
	workload *statetest.Workload
	network  simNetwork

	history      []*pb.Entry // committed, from index 2
	replies      map[uint64]state.Reply
	reference    *state.State // has applied the history
	leaders      map[uint64]uint64
	requests     []request
	acknowledged uint64 // the highest index
}

// host is a machine, whose node is nil while it is down.
type host struct {
	id      identity
	fs      *disk.Mem
	node    *node
	job     *checkpointJob
	checked uint64    // its entries up to here were compared with the history
	diesIn  int       // disk operations until it loses power, or below 0
	remains *disk.Mem // its disk, once it has
	side    int       // of a partition
}

type request struct {
	*Proposal
	host  *host
	entry []byte // nil for a read
	floor uint64 // acknowledged before it began
}

func simulate(t *testing.T, seed uint64, events map[string]int) (trace uint64) {
	cryptotest.SetGlobalRandom(t, seed) // Raft draws its timeouts there
	s := &simulation{
		t: t, random: rand.New(rand.NewPCG(seed, 2)), clock: newClock(), events: events, trace: fnv.New64(), cluster: NewID(),
		replies: map[uint64]state.Reply{}, reference: newReference(t), leaders: map[uint64]uint64{},
	}
	s.workload = statetest.NewWorkload(s.random)
	var founders []state.Node
	for id := range 3 + 2*int32(seed%5/4) {
		h := s.newHost(id)
		founders, s.hosts = append(founders, state.Node{ID: id, Directory: h.id.Directory}), append(s.hosts, h)
	}
	for _, h := range s.hosts {
		must(t, h.id.enter(smallOptions(h.fs, s.clock), s.cluster, founders))
		s.boot(h)
	}
	for range 220 {
		s.injectFault()
		s.work()
		s.passTime()
	}
	s.settle()
	return s.trace.Sum64()
}

func (s *simulation) newHost(id int32) *host {
	h := &host{fs: disk.NewMem(), diesIn: -1}
	var err error
	h.id, err = loadIdentity(h.fs, id)
	must(s.t, err)
	return h
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }
func (s *simulation) anyHost() *host   { return s.hosts[s.random.IntN(len(s.hosts))] }

func (s *simulation) boot(h *host) {
	fs := h.fs
	fs.Before = func(string, string) error {
		if h.diesIn--; h.diesIn == -1 {
			h.remains = fs.Crash(s.random, s.random.Float64())
		}
		if h.remains != nil {
			return errDisk
		}
		return nil
	}
	n, err := openNode(smallOptions(fs, s.clock), h.id, &s.network)
	h.node, h.checked = n, 0
	s.after(h, err)
}

// after follows up on anything that a node has done.
func (s *simulation) after(h *host, err error) {
	if h.node != nil {
		s.checkEntries(h)
	}
	switch {
	case h.remains != nil:
		s.events["power loss"]++
		s.stop(h)
		h.fs, h.remains = h.remains, nil
	case errors.Is(err, errRemoved):
		s.stop(h)
	case err != nil:
		s.t.Fatalf("node %d: %v", h.id.Node, err)
	case h.node.lead != nil:
		term, id := h.node.term, h.node.raftID()
		if other, known := s.leaders[term]; known && other != id {
			s.t.Fatalf("nodes %d and %d both lead term %d", nodeOf(other), nodeOf(id), term)
		} else if !known {
			s.events["new leader"]++
		}
		s.leaders[term] = id
		// Fetches are served with no round to confirm the leader.
		if s.acknowledged > h.node.applied.Index && s.history[s.acknowledged-2].GetTerm() < term {
			s.t.Fatalf("node %d serves term %d without entry %d, which was acknowledged", h.id.Node, term, s.acknowledged)
		}
	}
	s.checkRequests()
}

func (s *simulation) stop(h *host) {
	if h.node != nil {
		must(s.t, h.node.close())
	}
	h.node, h.job, h.diesIn = nil, nil, -1
}

func (s *simulation) checkEntries(h *host) {
	n := h.node
	first, _ := n.log.FirstIndex()
	for index := max(h.checked+1, first); index <= min(n.applied.Index, n.log.Last()) && n.checkpointed.Index <= n.log.Last(); index++ {
		entries, err := n.log.Entries(index, index+1, math.MaxUint64)
		must(s.t, err)
		switch e, known := entries[0], uint64(len(s.history))+1; {
		case index > known+1:
			s.t.Fatalf("node %d applied entry %d, and no node entry %d", h.id.Node, index, known+1)
		case index == known+1:
			s.history = append(s.history, e)
			fmt.Fprintf(s.trace, "%d %d %x\n", h.id.Node, e.GetTerm(), e.GetData())
			if e.GetType() == pb.EntryNormal && len(e.GetData()) > 0 {
				s.replies[index], err = s.reference.Apply(e.GetTerm(), e.GetData())
				must(s.t, err)
			}
		case e.GetTerm() != s.history[index-2].GetTerm() || !slices.Equal(e.GetData(), s.history[index-2].GetData()):
			s.t.Fatalf("node %d applied another entry %d than its peers", h.id.Node, index)
		}
		h.checked = index
	}
}

func (s *simulation) checkRequests() {
	s.requests = slices.DeleteFunc(s.requests, func(r request) bool {
		switch {
		case !r.isDone():
			return false
		case r.entry == nil && r.err != nil:
			s.events["refused read"]++
		case r.entry == nil:
			s.events["confirmed read"]++
			if r.host.checked < r.floor && r.host.node != nil && r.host.node.applied.Index < r.floor {
				s.t.Fatalf("node %d confirmed a read at entry %d, after entry %d was acknowledged", r.host.id.Node, r.host.checked, r.floor)
			}
		case errors.Is(r.err, ErrUnknown):
			s.events["unknown outcome"]++
		case r.err != nil && r.index != 0:
			s.t.Fatalf("entry %d was proposed, and its client told %v", r.index, r.err)
		case r.err == nil:
			s.events["acknowledged"]++
			if !slices.Equal(s.history[r.index-2].GetData(), r.entry) || !reflect.DeepEqual(r.reply, s.replies[r.index]) {
				s.t.Fatalf("a client was told %+v for entry %d, which is another's or decided %+v", r.reply, r.index, s.replies[r.index])
			}
			s.acknowledged = max(s.acknowledged, r.index)
		}
		return true
	})
}

// work sends clients to every node that believes it leads, and does upkeep on some.
func (s *simulation) work() {
	for _, h := range s.hosts {
		for n := s.random.IntN(3); n > 0 && h.node != nil && h.node.lead != nil; n-- {
			r := request{host: h, floor: s.acknowledged}
			if !s.oneIn(4) {
				r.entry = state.Encode(s.workload.Next(h.node.state))
			}
			r.Proposal = h.node.propose(&Proposal{entry: r.entry})
			s.requests = append(s.requests, r)
		}
		if h.node == nil {
			continue
		}
		s.after(h, h.node.process())
		var err error
		switch pick := s.random.IntN(30); {
		case h.node == nil:
			continue
		case pick < 2 && h.job == nil:
			h.job, err = h.node.beginCheckpoint()
		case pick < 10 && h.job != nil:
			s.events["checkpoint"]++
			err, h.job = finishCheckpoint(h.node, h.job), nil
		case pick == 10:
			var ran bool
			if ran, err = compact(s.t, h.node); ran {
				s.events["compaction"]++
			}
		}
		s.after(h, err)
	}
}

func (s *simulation) passTime() {
	s.clock.advance(tickInterval)
	for _, h := range s.hosts {
		if h.node != nil && (!s.network.unreliable || !s.oneIn(10)) { // clocks drift
			h.node.tick()
			h.node.tendMembers(func([]state.Node) int32 { return state.Version })
			s.after(h, h.node.process())
		}
	}
	for range 3 {
		s.deliver()
	}
}

func (s *simulation) leader() *host {
	for _, h := range s.hosts {
		if h.node != nil && h.node.lead != nil {
			return h
		}
	}
	return nil
}

func (s *simulation) injectFault() {
	h, leader := s.anyHost(), s.leader()
	if leader != nil && s.oneIn(3) {
		h = leader
	}
	switch pick := s.random.IntN(200); {
	case pick < 20 && h.node == nil:
		if s.oneIn(4) {
			h.diesIn = s.random.IntN(10) // during recovery
		}
		s.boot(h)
	case pick < 20:
	case pick < 24:
		h.diesIn = s.random.IntN(40)
	case pick < 25:
		s.stop(h)
		s.checkRequests()
	case pick < 28:
		s.events["partition"]++
		h.side = 1 + s.random.IntN(2)
	case pick < 34:
		for _, each := range s.hosts {
			each.side = 0
		}
	case pick < 40:
		s.network.unreliable = !s.network.unreliable
	case pick < 41 && h.node != nil:
		h.node.noteCut(s.anyHost().id.Node) // truly or not
	case pick < 43 && leader != nil && h != leader:
		s.events["hand-over"]++
		leader.node.handOver(raftID(h.id.Node, h.id.Directory))
	case pick < 44 && leader != nil && h != leader && !leader.node.isChangingMembers():
		nodes := leader.node.state.Nodes()
		if member, ok := findNode(nodes, h.id.Node); ok && len(confState(nodes).GetVoters()) == len(s.hosts) {
			leader.node.propose(membership(pb.ConfChangeRemoveNode, member))
		}
	}
	s.replaceRemoved()
}

// replaceRemoved adds an empty node in the place of one that was removed.
func (s *simulation) replaceRemoved() {
	leader := s.leader()
	if leader == nil || leader.node.isChangingMembers() || leader.node.applied.Index <= uint64(len(s.history)) {
		return
	}
	for i, h := range s.hosts {
		if _, ok := findNode(leader.node.state.Nodes(), h.id.Node); ok {
			continue
		}
		if h.node == nil || len(h.node.state.Nodes()) > 0 {
			s.events["node replaced"]++
			s.stop(h)
			h = s.newHost(h.id.Node)
			s.hosts[i] = h
			must(s.t, h.id.enter(smallOptions(h.fs, s.clock), s.cluster, nil))
			s.boot(h)
		}
		leader.node.propose(membership(pb.ConfChangeAddLearnerNode, state.Node{ID: h.id.Node, Directory: h.id.Directory, Learner: true}))
		return
	}
}

// settle ends all faults, and waits for the nodes to agree.
func (s *simulation) settle() {
	s.network.unreliable = false
	for _, h := range s.hosts {
		h.side, h.diesIn = 0, -1
	}
	for round := 0; !s.isSettled(); round++ {
		if round == 1000 {
			s.t.Fatal("the cluster did not settle")
		}
		for _, h := range s.hosts {
			if h.node == nil {
				s.boot(h)
			}
		}
		s.replaceRemoved()
		s.passTime()
	}
	want := dump(s.t, s.reference)
	for _, h := range s.hosts {
		if got := dump(s.t, h.node.state); got != want || !reflect.DeepEqual(h.node.state.Nodes(), s.leader().node.state.Nodes()) {
			s.t.Fatalf("node %d holds\n%s\nwant\n%s", h.id.Node, got, want)
		}
	}
}

func (s *simulation) isSettled() bool {
	return s.leader() != nil && len(s.requests) == 0 && !slices.ContainsFunc(s.hosts, func(h *host) bool {
		return h.node == nil || h.node.applied.Index != uint64(len(s.history))+1 || h.node.log.Last() != h.node.applied.Index
	})
}
