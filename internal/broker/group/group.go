package group

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/state"
)

type group struct {
	id     string
	config *config.Broker

	mu      sync.Mutex // guards what follows, and is held while the roster is saved
	dropped bool       // the coordinator no longer lists it
	now     time.Time  // of the step under way
	dirty   bool       // the roster must be saved
	outbox  []func()   // answers to give once it is

	phase                          state.Phase
	generation                     int32
	protocolType, protocol, leader string
	members                        map[string]*member
	static                         map[string]*member   // by instance id
	invited                        map[string]time.Time // ids given out (KIP-394), and when they lapse

	deadline  time.Time // by which all must join or, after that, sync
	holdUntil time.Time // a group's first rebalance waits for more members
	wakeAt    time.Time // nothing is due before this
	timer     *time.Timer
	timerAt   time.Time
}

type member struct {
	state.Member
	expiry   time.Time // counts only while it waits for no answer
	joining  chan<- JoinResult
	syncing  chan<- SyncResult
	mustSync bool // it has not yet asked for this generation's assignment
}

func newGroup(id string, r state.Roster, c *config.Broker) *group {
	g := &group{
		id: id, config: c, now: time.Now(),
		phase: r.Phase, generation: r.Generation, protocolType: r.ProtocolType, protocol: r.Protocol, leader: r.Leader,
		members: map[string]*member{}, static: map[string]*member{}, invited: map[string]time.Time{},
	}
	for _, saved := range r.Members {
		g.add(&member{Member: saved, mustSync: r.Phase == state.CompletingRebalance})
	}
	g.deadline = g.now.Add(g.rebalanceTimeout())
	return g
}

func (g *group) sorted() []*member {
	members := make([]*member, 0, len(g.members))
	for _, id := range slices.Sorted(maps.Keys(g.members)) {
		members = append(members, g.members[id])
	}
	return members
}

func (g *group) roster() state.Roster {
	r := state.Roster{Phase: g.phase, Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol, Leader: g.leader}
	for _, m := range g.sorted() {
		r.Members = append(r.Members, m.Member)
	}
	return r
}

func millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }

func (g *group) rebalanceTimeout() (longest time.Duration) {
	for _, m := range g.members {
		longest = max(longest, millis(m.RebalanceTimeoutMs))
	}
	return longest
}

func (g *group) heard(m *member) { m.expiry = g.now.Add(millis(m.SessionTimeoutMs)) }

func (g *group) add(m *member) {
	if g.members[m.ID] = m; m.InstanceID != "" {
		g.static[m.InstanceID] = m
	}
	g.heard(m)
}

// remove takes a member out, and fails what it waits for.
func (g *group) remove(m *member, err *kerr.Error) {
	g.answerJoin(m, failedJoin(err, m.ID))
	g.answerSync(m, SyncResult{Err: err})
	delete(g.members, m.ID)
	delete(g.static, m.InstanceID)
	g.dirty = true
}

// expel removes members, and has the others share their work.
func (g *group) expel(members ...*member) {
	for _, m := range members {
		g.remove(m, kerr.UnknownMemberID)
		g.rebalance()
	}
}

// find returns the member that a caller is.
func (g *group) find(from Caller) (*member, *kerr.Error) {
	m := g.members[from.MemberID]
	if from.InstanceID != "" {
		if m = g.static[from.InstanceID]; m != nil && m.ID != from.MemberID {
			return nil, kerr.FencedInstanceID
		}
	}
	if m == nil {
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

// current is find for a caller that must be of this generation.
func (g *group) current(from Caller) (*member, *kerr.Error) {
	m, err := g.find(from)
	if err == nil && from.Generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (g *group) leave(from Caller) *kerr.Error {
	if _, ok := g.invited[from.MemberID]; ok {
		delete(g.invited, from.MemberID)
		return nil
	}
	if m := g.static[from.InstanceID]; m != nil && from.MemberID == "" {
		from.MemberID = m.ID // an operator knows only the instance id
	}
	m, err := g.find(from)
	if err == nil {
		g.expel(m)
	}
	return err
}

// advance acts on what is due, and works out when to look again.
func (g *group) advance() {
	isPast := func(t time.Time) bool { return !g.now.Before(t) }
	maps.DeleteFunc(g.invited, func(_ string, lapse time.Time) bool { return isPast(lapse) })
	var lost []*member
	for _, m := range g.members {
		silent := m.joining == nil && m.syncing == nil && isPast(m.expiry)
		if silent || m.mustSync && isPast(g.deadline) {
			lost = append(lost, m)
		}
	}
	g.expel(lost...)
	if g.phase == state.PreparingRebalance && (isPast(g.deadline) || isPast(g.holdUntil) && g.allJoined()) {
		g.completeJoin()
	}

	g.wakeAt = g.now.Add(time.Hour)
	consider := func(t time.Time) {
		if t.After(g.now) && t.Before(g.wakeAt) {
			g.wakeAt = t
		}
	}
	consider(g.deadline)
	consider(g.holdUntil)
	for _, lapse := range g.invited {
		consider(lapse)
	}
	for _, m := range g.members {
		consider(m.expiry)
	}
}
