// Package group runs Kafka's classic rebalance protocol on the leader.
//
// Heartbeats and timers live in memory. Whatever bears on who may commit goes
// through the log before any member hears of it, so a new leader carries on
// with the same generations.
package group

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/state"
)

// Coordinator serves all groups for one spell of leadership.
type Coordinator struct {
	ctx    context.Context // ends with the spell
	config *config.Broker
	state  *state.State
	commit func(state.Command) (state.Reply, error)

	invited atomic.Int64 // in all groups

	mu     sync.Mutex // guards groups; never held while taking a group's lock
	groups map[string]*group
}

// NewCoordinator takes up the groups in the state, and gives every member a
// full session to be heard from. Once commit has failed, ctx must end.
func NewCoordinator(ctx context.Context, c *config.Broker, s *state.State, commit func(state.Command) (state.Reply, error)) *Coordinator {
	co := &Coordinator{ctx: ctx, config: c, state: s, commit: commit, groups: map[string]*group{}}
	for id, roster := range s.Rosters() {
		if roster.Phase != state.Empty {
			co.with(id, func(*group) {})
		}
	}
	return co
}

// with runs f on a group, and then whatever has become due. It reports
// whether all that changed is in the log; only then do members hear of it.
func (c *Coordinator) with(id string, f func(*group)) bool {
	g := c.lock(id)
	defer g.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	g.now = time.Now()
	invited := len(g.invited)
	f(g)
	if g.dirty || !g.now.Before(g.wakeAt) {
		g.advance()
	}
	c.invited.Add(int64(len(g.invited) - invited))
	outbox := g.outbox
	if g.outbox = nil; g.dirty {
		if _, err := c.commit(&state.PutGroup{Group: id, Roster: g.roster()}); err != nil {
			return false
		}
		g.dirty = false
	}
	for _, deliver := range outbox {
		deliver()
	}
	c.schedule(g)
	return true
}

// lock returns a group, locked. One that is idle is loaded from the state.
func (c *Coordinator) lock(id string) *group {
	for {
		c.mu.Lock()
		g := c.groups[id]
		if g == nil {
			roster, _ := c.state.Roster(id)
			g = newGroup(id, roster, c.config)
			c.groups[id] = g
		}
		c.mu.Unlock()
		if g.mu.Lock(); !g.dropped {
			return g
		}
		g.mu.Unlock()
	}
}

// schedule sets the group's timer, or lets go of a group that needs none.
func (c *Coordinator) schedule(g *group) {
	if g.phase == state.Empty && len(g.invited) == 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.groups, g.id)
		g.dropped, g.wakeAt = true, time.Time{}
	}
	if g.timerAt.Equal(g.wakeAt) {
		return
	}
	if g.timer != nil {
		g.timer.Stop()
	}
	if g.timerAt = g.wakeAt; !g.dropped {
		g.timer = time.AfterFunc(time.Until(g.wakeAt), func() { c.with(g.id, func(*group) {}) })
	}
}

// await waits for the answer to a request that the group may hold back.
func await[T any](ctx context.Context, c *Coordinator, groupID string, gone T, ask func(g *group, answer chan<- T)) T {
	answer := make(chan T, 1)
	if !c.with(groupID, func(g *group) { ask(g, answer); g.wakeAt = time.Time{} }) {
		return gone
	}
	select {
	case result := <-answer:
		return result
	case <-c.ctx.Done():
	case <-ctx.Done():
	}
	return gone
}

// Caller is who a request says it comes from.
type Caller struct {
	Group                string
	MemberID, InstanceID string
	Generation           int32
}

// Heartbeat keeps a member's session alive, and tells it of a rebalance.
func (c *Coordinator) Heartbeat(from Caller) (err *kerr.Error) {
	ok := c.with(from.Group, func(g *group) {
		var m *member
		if m, err = g.current(from); err != nil {
			return
		}
		if g.heard(m); g.phase == state.PreparingRebalance {
			err = kerr.RebalanceInProgress
		}
	})
	if !ok {
		return kerr.NotCoordinator
	}
	return err
}

// Leave removes members, each named by either of its ids or by both.
func (c *Coordinator) Leave(groupID string, leavers []Caller) (each []*kerr.Error, _ *kerr.Error) {
	each = make([]*kerr.Error, len(leavers))
	ok := c.with(groupID, func(g *group) {
		for i, from := range leavers {
			each[i] = g.leave(from)
		}
		g.wakeAt = time.Time{}
	})
	if !ok {
		return nil, kerr.NotCoordinator
	}
	return each, nil
}

// Describe returns a group's roster, with the members that are still joining.
func (c *Coordinator) Describe(groupID string) (roster state.Roster, _ *kerr.Error) {
	if _, exists := c.state.Roster(groupID); !exists {
		return roster, kerr.GroupIDNotFound
	}
	if !c.with(groupID, func(g *group) { roster = g.roster() }) {
		return roster, kerr.NotCoordinator
	}
	return roster, nil
}
