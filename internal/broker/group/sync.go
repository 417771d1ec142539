package group

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/state"
)

// SyncRequest asks for a member's assignment. The leader's brings them all.
type SyncRequest struct {
	Caller
	ProtocolType, Protocol string // empty if the client does not say
	Assignments            map[string][]byte
}

// SyncResult is a member's assignment.
type SyncResult struct {
	Err                    *kerr.Error
	ProtocolType, Protocol string
	Assignment             []byte
}

// Sync waits until the leader has assigned.
func (c *Coordinator) Sync(ctx context.Context, req SyncRequest) SyncResult {
	return await(ctx, c, req.Group, SyncResult{Err: kerr.NotCoordinator}, func(g *group, answer chan<- SyncResult) {
		if err := g.sync(req, answer); err != nil {
			answer <- SyncResult{Err: err}
		}
	})
}

func (g *group) sync(req SyncRequest, answer chan<- SyncResult) *kerr.Error {
	m, err := g.current(req.Caller)
	switch {
	case err != nil:
		return err
	case req.ProtocolType != "" && req.ProtocolType != g.protocolType, req.Protocol != "" && req.Protocol != g.protocol:
		return kerr.InconsistentGroupProtocol
	case g.phase == state.PreparingRebalance:
		return kerr.RebalanceInProgress
	}
	g.answerSync(m, SyncResult{Err: kerr.RebalanceInProgress}) // a request that it gave up on
	m.syncing, m.mustSync = answer, false
	switch {
	case g.phase == state.Stable:
		g.answerSync(m, g.syncResult(m))
	case m.ID == g.leader:
		g.phase, g.dirty = state.Stable, true
		for _, each := range g.members {
			each.Assignment = req.Assignments[each.ID]
			g.answerSync(each, g.syncResult(each))
		}
	}
	return nil
}

func (g *group) syncResult(m *member) SyncResult {
	return SyncResult{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.Assignment}
}

func (g *group) answerSync(m *member, result SyncResult) {
	if answer := m.syncing; answer != nil {
		m.syncing, g.outbox = nil, append(g.outbox, func() { answer <- result })
		g.heard(m)
	}
}
