package state

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/codec"
)

// Node is a member of the cluster.
type Node struct {
	ID int32
	// Directory is drawn at random for each data directory, so a node that
	// lost its disk is not taken for its old self.
	Directory [16]byte
	// Address is where peers reach it. A node that was never in a cluster has none.
	Address string
	// Learner says that it is catching up, and does not vote yet.
	Learner bool
}

// Code describes the node to a coder.
func (n *Node) Code(c *codec.Coder) {
	codec.Int(c, &n.ID)
	codec.ID(c, &n.Directory)
	codec.String(c, &n.Address)
	codec.Bool(c, &n.Learner)
}

// Nodes returns the members by id. The caller must not change them.
func (s *State) Nodes() []Node {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.nodes
}

// PutNode adds a member or replaces what is known of it.
type PutNode struct{ Node Node }

func (*PutNode) kind() kind            { return kindPutNode }
func (p *PutNode) code(c *codec.Coder) { p.Node.Code(c) }

func (p *PutNode) apply(s *State) Reply {
	s.nodes = append(s.nodesWithout(p.Node.ID), p.Node)
	slices.SortFunc(s.nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return Reply{}
}

// RemoveNode takes a member out of the cluster.
type RemoveNode struct{ ID int32 }

func (*RemoveNode) kind() kind            { return kindRemoveNode }
func (r *RemoveNode) code(c *codec.Coder) { codec.Int(c, &r.ID) }

func (r *RemoveNode) apply(s *State) Reply {
	s.nodes = s.nodesWithout(r.ID)
	return Reply{}
}

func (s *State) nodesWithout(id int32) []Node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n Node) bool { return n.ID == id })
}

// Bootstrap is a cluster's first command. It creates the internal topics.
type Bootstrap struct {
	Version         int32
	Offsets, TxnLog CreateTopic
}

func (*Bootstrap) kind() kind { return kindBootstrap }

func (b *Bootstrap) code(c *codec.Coder) {
	codec.Int(c, &b.Version)
	b.Offsets.code(c)
	b.TxnLog.code(c)
}

func (b *Bootstrap) apply(s *State) Reply {
	if s.version != 0 {
		return Refuse(kerr.InvalidRequest, "the cluster has started already")
	}
	b.Offsets.Name, b.TxnLog.Name = OffsetsTopic, TxnTopic
	for _, topic := range []*CreateTopic{&b.Offsets, &b.TxnLog} {
		if reply := topic.apply(s); reply.Err != nil {
			return reply
		}
	}
	s.version = b.Version
	return Reply{}
}

// Upgrade raises the apply version, once every member supports the new one.
type Upgrade struct{ Version int32 }

func (*Upgrade) kind() kind            { return kindUpgrade }
func (u *Upgrade) code(c *codec.Coder) { codec.Int(c, &u.Version) }

func (u *Upgrade) apply(s *State) Reply {
	s.version = max(s.version, u.Version)
	return Reply{}
}
