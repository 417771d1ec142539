package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/codec"
)

// Phase is where a group stands in the classic rebalance protocol.
type Phase uint8

const (
	Empty Phase = iota
	PreparingRebalance
	CompletingRebalance
	Stable
)

func (p Phase) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"}[min(p, Stable)]
}

// Roster says who is in a group, and so who may commit its offsets. Its
// slices are replaced, never changed.
type Roster struct {
	Phase        Phase
	Generation   int32
	ProtocolType string
	Protocol     string
	Leader       string
	Members      []Member // by id
}

// Member is one member of a group.
type Member struct {
	ID                 string
	InstanceID         string // empty unless it is static (KIP-345)
	ClientID, Host     string
	SessionTimeoutMs   int32
	RebalanceTimeoutMs int32
	Protocols          []Protocol // most wanted first
	Assignment         []byte
}

// Protocol is a way of assigning that a member supports.
type Protocol struct {
	Name     string
	Metadata []byte
}

// Metadata returns what the member sent for a protocol, if it supports it.
func (m *Member) Metadata(protocol string) ([]byte, bool) {
	for _, p := range m.Protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

func (r *Roster) code(c *codec.Coder) {
	codec.Int(c, &r.Phase)
	codec.Int(c, &r.Generation)
	codec.String(c, &r.ProtocolType)
	codec.String(c, &r.Protocol)
	codec.String(c, &r.Leader)
	codec.List(c, &r.Members, func(c *codec.Coder, m *Member) {
		for _, s := range []*string{&m.ID, &m.InstanceID, &m.ClientID, &m.Host} {
			codec.String(c, s)
		}
		codec.Int(c, &m.SessionTimeoutMs)
		codec.Int(c, &m.RebalanceTimeoutMs)
		codec.List(c, &m.Protocols, func(c *codec.Coder, p *Protocol) {
			codec.String(c, &p.Name)
			codec.Bytes(c, &p.Metadata)
		})
		codec.Bytes(c, &m.Assignment)
	})
}

// checkMember refuses a caller that is not who it says it is.
func (r *Roster) checkMember(id, instanceID string) *kerr.Error {
	i, known := slices.BinarySearchFunc(r.Members, id, func(m Member, id string) int { return cmp.Compare(m.ID, id) })
	switch {
	case known && (instanceID == "" || instanceID == r.Members[i].InstanceID):
		return nil
	case instanceID != "" && slices.ContainsFunc(r.Members, func(m Member) bool { return m.InstanceID == instanceID }):
		return kerr.FencedInstanceID
	}
	return kerr.UnknownMemberID
}

// subscriptions returns the topics that the members read. Only consumers say.
func (r *Roster) subscriptions() (topics map[string]bool, known bool) {
	if len(r.Members) > 0 && r.ProtocolType != "consumer" {
		return nil, false
	}
	topics = map[string]bool{}
	for _, m := range r.Members {
		metadata, _ := m.Metadata(r.Protocol)
		fields := kbin.Reader{Src: metadata}
		fields.Int16() // every version starts with the topics
		for n := fields.ArrayLen(); n > 0; n-- {
			topics[fields.String()] = true
		}
		if !fields.Ok() {
			return nil, false
		}
	}
	return topics, true
}

type group struct {
	Roster
	changedAtMs int64 // log time of the roster
	offsets     offsets
	pending     map[int64]offsets // by the producer id whose transaction holds them
}

func (g *group) Clone() *group {
	c := *g
	c.offsets, c.pending = maps.Clone(g.offsets), make(map[int64]offsets, len(g.pending))
	for id, staged := range g.pending {
		c.pending[id] = maps.Clone(staged)
	}
	return &c
}

func (g *group) code(c *codec.Coder) {
	g.Roster.code(c)
	codec.Int(c, &g.changedAtMs)
	codeOffsets(c, &g.offsets)
	codec.Map(c, &g.pending, codec.Int, codeOffsets)
}

// editGroup returns a group that may be changed, creating it if need be.
func (s *State) editGroup(id string) *group {
	if g := s.groups.edit(id); g != nil {
		return g
	}
	return s.groups.put(id, &group{changedAtMs: s.elapsedMs, offsets: offsets{}, pending: map[int64]offsets{}})
}

// Roster returns a group's roster, if the group exists.
func (s *State) Roster(id string) (Roster, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if g := s.groups.get(id); g != nil {
		return g.Roster, true
	}
	return Roster{}, false
}

// Rosters returns the roster of every group.
func (s *State) Rosters() map[string]Roster {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rosters := make(map[string]Roster, len(s.groups.rows))
	for id, g := range s.groups.all() {
		rosters[id] = g.Roster
	}
	return rosters
}

// PutGroup records what the group coordinator decided, before any member
// hears of it.
type PutGroup struct {
	Group  string
	Roster Roster
}

func (*PutGroup) kind() kind { return kindPutGroup }

func (p *PutGroup) code(c *codec.Coder) {
	codec.String(c, &p.Group)
	p.Roster.code(c)
}

func (p *PutGroup) apply(s *State) Reply {
	g := s.editGroup(p.Group)
	g.Roster, g.changedAtMs = p.Roster, s.elapsedMs
	if g.Phase == Stable || g.Phase == Empty {
		s.logRoster(p.Group, &g.Roster)
	}
	return Reply{}
}

// DeleteGroup removes a group that has no members, with its offsets.
type DeleteGroup struct{ Group string }

func (*DeleteGroup) kind() kind            { return kindDeleteGroup }
func (d *DeleteGroup) code(c *codec.Coder) { codec.String(c, &d.Group) }

func (d *DeleteGroup) apply(s *State) Reply {
	switch g := s.groups.get(d.Group); {
	case g == nil:
		return Reply{Err: kerr.GroupIDNotFound}
	case g.Phase != Empty:
		return Reply{Err: kerr.NonEmptyGroup}
	default:
		s.dropOffsets(d.Group, g.partitionsWhere(func(TopicPartition) bool { return true }))
		s.groups.delete(d.Group)
		s.logRoster(d.Group, nil)
		return Reply{}
	}
}
