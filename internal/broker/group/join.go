package group

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/state"
)

// maxInvited bounds the member ids that were given out and not yet used.
const maxInvited = 10_000

// JoinRequest asks to be in a group's next generation.
type JoinRequest struct {
	Group        string
	ProtocolType string
	// Member has no id if it is new.
	Member state.Member
	// NeedsID says that the client can be sent back with an id first (KIP-394).
	NeedsID bool
	// CanSkipAssignment says that it can lead without assigning (KIP-814).
	CanSkipAssignment bool
}

// JoinResult is a member's place in a generation.
type JoinResult struct {
	Err                    *kerr.Error
	Generation             int32
	ProtocolType, Protocol string
	Leader, MemberID       string
	SkipAssignment         bool
	Members                []state.Member // only for the leader
}

func failedJoin(err *kerr.Error, memberID string) JoinResult {
	return JoinResult{Err: err, Generation: -1, MemberID: memberID}
}

// Join waits until the generation is complete.
func (c *Coordinator) Join(ctx context.Context, req JoinRequest) JoinResult {
	if timeout := millis(req.Member.SessionTimeoutMs); timeout < c.config.MinSessionTimeout || timeout > c.config.MaxSessionTimeout {
		return failedJoin(kerr.InvalidSessionTimeout, req.Member.ID)
	}
	if req.NeedsID && req.Member.ID == "" && c.invited.Load() >= maxInvited {
		return failedJoin(kerr.CoordinatorLoadInProgress, "") // the client tries again
	}
	return await(ctx, c, req.Group, failedJoin(kerr.NotCoordinator, req.Member.ID), func(g *group, answer chan<- JoinResult) {
		if refusal := g.join(req, answer); refusal.Err != nil {
			answer <- refusal
		}
	})
}

func (g *group) join(req JoinRequest, answer chan<- JoinResult) (refusal JoinResult) {
	id, instanceID := req.Member.ID, req.Member.InstanceID
	_, invited := g.invited[id]
	returning := g.static[instanceID]
	switch isNew := invited || id == "" && returning == nil; {
	case id != "" && !invited && g.phase == state.Empty:
		return failedJoin(kerr.UnknownMemberID, id)
	case !g.supports(req):
		return failedJoin(kerr.InconsistentGroupProtocol, id)
	case isNew && int64(len(g.members)) >= g.config.MaxGroupSize:
		return failedJoin(kerr.GroupMaxSizeReached, "")
	case id == "" && instanceID == "" && req.NeedsID:
		id = newMemberID(req.Member)
		g.invited[id] = g.now.Add(millis(req.Member.SessionTimeoutMs))
		return failedJoin(kerr.MemberIDRequired, id)
	case isNew && returning == nil:
		g.admit(req, answer)
	case id == "":
		g.replace(returning, req, answer)
	default:
		m, err := g.find(Caller{MemberID: id, InstanceID: instanceID})
		if err != nil {
			return failedJoin(err, id)
		}
		g.rejoin(m, req, answer)
	}
	return JoinResult{}
}

func newMemberID(m state.Member) string {
	prefix := m.InstanceID
	if prefix == "" {
		prefix = m.ClientID
	}
	var b [16]byte
	rand.Read(b[:])
	return fmt.Sprintf("%.1000s-%x-%x-%x-%x-%x", prefix, b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// supports reports whether the newcomer shares a protocol with every member.
func (g *group) supports(req JoinRequest) bool {
	if req.ProtocolType == "" || g.phase != state.Empty && req.ProtocolType != g.protocolType {
		return false
	}
	return slices.ContainsFunc(req.Member.Protocols, func(p state.Protocol) bool { return g.allSupport(p.Name) })
}

func (g *group) allSupport(protocol string) bool {
	for _, m := range g.members {
		if _, ok := m.Metadata(protocol); !ok {
			return false
		}
	}
	return true
}

func (g *group) admit(req JoinRequest, answer chan<- JoinResult) {
	m := &member{Member: req.Member, joining: answer}
	if delete(g.invited, m.ID); m.ID == "" {
		m.ID = newMemberID(m.Member)
	}
	first := g.phase == state.Empty
	if first {
		g.protocolType, g.leader = req.ProtocolType, m.ID
	}
	g.add(m)
	g.rebalance()
	// Members that start together share one rebalance (KIP-134).
	if first || g.holdUntil.After(g.now) {
		g.holdUntil = g.now.Add(g.config.InitialRebalanceDelay)
	}
}

// replace gives a static member's place, and its assignment, to its new
// process. The old one is fenced.
func (g *group) replace(old *member, req JoinRequest, answer chan<- JoinResult) {
	m := &member{Member: req.Member, joining: answer}
	m.ID, m.Assignment = newMemberID(m.Member), old.Assignment
	g.remove(old, kerr.FencedInstanceID)
	g.add(m)
	leads := g.leader == old.ID
	if leads {
		g.leader = m.ID
	}
	if g.phase != state.Stable || g.vote() != g.protocol {
		g.rebalance()
		return
	}
	result := g.joinResult(m)
	if result.SkipAssignment = leads && req.CanSkipAssignment; leads && !req.CanSkipAssignment {
		// An older client would assign anew if it knew that it leads.
		result.Leader, result.Members = old.ID, nil
	}
	g.answerJoin(m, result)
}

func (g *group) rejoin(m *member, req JoinRequest, answer chan<- JoinResult) {
	g.answerJoin(m, failedJoin(kerr.RebalanceInProgress, m.ID)) // a request that it gave up on
	m.joining = answer
	unchanged := slices.EqualFunc(m.Protocols, req.Member.Protocols, func(a, b state.Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
	if unchanged && (g.phase == state.CompletingRebalance || g.phase == state.Stable && m.ID != g.leader) {
		g.answerJoin(m, g.joinResult(m)) // it missed the answer
		return
	}
	m.Protocols, m.SessionTimeoutMs, m.RebalanceTimeoutMs = req.Member.Protocols, req.Member.SessionTimeoutMs, req.Member.RebalanceTimeoutMs
	g.rebalance()
}

// rebalance asks every member to join again, unless they have been asked.
func (g *group) rebalance() {
	if g.phase == state.PreparingRebalance {
		return
	}
	for _, m := range g.members {
		m.mustSync = false
		g.answerSync(m, SyncResult{Err: kerr.RebalanceInProgress})
	}
	g.phase, g.deadline, g.holdUntil, g.dirty = state.PreparingRebalance, g.now.Add(g.rebalanceTimeout()), time.Time{}, true
}

func (g *group) allJoined() bool {
	for _, m := range g.members {
		if m.joining == nil {
			return false
		}
	}
	return len(g.invited) == 0
}

// completeJoin begins the next generation with those who came. A static member
// that did not keeps its place until its session ends.
func (g *group) completeJoin() {
	var joined []*member
	for _, m := range g.sorted() {
		if m.joining != nil {
			joined = append(joined, m)
		} else if m.InstanceID == "" {
			g.remove(m, kerr.UnknownMemberID)
		}
	}
	g.deadline, g.holdUntil = g.now.Add(g.rebalanceTimeout()), time.Time{}
	switch {
	case len(g.members) == 0:
		g.phase, g.protocol, g.leader = state.Empty, "", ""
	case len(joined) == 0:
		return // nobody could assign
	default:
		if !slices.Contains(joined, g.members[g.leader]) {
			g.leader = joined[0].ID
		}
		g.phase, g.protocol = state.CompletingRebalance, g.vote()
	}
	g.generation++
	g.dirty = true
	for _, m := range joined {
		m.mustSync = true
		g.answerJoin(m, g.joinResult(m))
	}
}

// vote returns the protocol that most members like best, of those all support.
func (g *group) vote() (winner string) {
	votes, shared := map[string]int{}, map[string]bool{}
	for _, m := range g.sorted() {
		for _, p := range m.Protocols {
			if _, known := shared[p.Name]; !known {
				shared[p.Name] = g.allSupport(p.Name)
			}
			if shared[p.Name] {
				if votes[p.Name]++; votes[p.Name] > votes[winner] {
					winner = p.Name
				}
				break
			}
		}
	}
	return winner
}

func (g *group) joinResult(m *member) JoinResult {
	result := JoinResult{Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol, Leader: g.leader, MemberID: m.ID}
	if m.ID == g.leader {
		result.Members = g.roster().Members
	}
	return result
}

func (g *group) answerJoin(m *member, result JoinResult) {
	if answer := m.joining; answer != nil {
		m.joining, g.outbox = nil, append(g.outbox, func() { answer <- result })
		g.heard(m)
	}
}
