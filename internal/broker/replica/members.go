package replica

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/semel-stream/semel/internal/broker/state"
)

// handOverTimeout bounds the wait for a successor to take over.
const handOverTimeout = 5 * time.Second

func findNode(nodes []state.Node, id int32) (state.Node, bool) {
	if i := slices.IndexFunc(nodes, func(n state.Node) bool { return n.ID == id }); i >= 0 {
		return nodes[i], true
	}
	return state.Node{}, false
}

// membership returns the proposal that adds, promotes or removes a member.
// Its command rides in Raft's own entry, so the two always agree.
func membership(change pb.ConfChangeType, member state.Node) *Proposal {
	var cmd state.Command = &state.PutNode{Node: member}
	if change == pb.ConfChangeRemoveNode {
		cmd = &state.RemoveNode{ID: member.ID}
	}
	return &Proposal{entry: state.Encode(cmd), change: &pb.ConfChange{Type: &change, NodeId: new(raftIDOf(member))}}
}

func (n *node) applyMembership(e *pb.Entry) (state.Reply, error) {
	change := new(pb.ConfChange)
	if err := proto.Unmarshal(e.GetData(), change); err != nil {
		return state.Reply{}, err
	}
	reply, err := n.state.Apply(e.GetTerm(), change.GetContext())
	if err != nil {
		return reply, err
	}
	n.raft.ApplyConfChange(change)
	if n.lead != nil {
		n.lead.isolated.Store(n.isSoleVoter())
	}
	return reply, n.checkMembership()
}

// propose submits a command of the node's own, whose reply nobody awaits.
func (n *node) propose(p *Proposal) *Proposal {
	p.lead, p.done = n.lead, make(chan struct{})
	n.take(p)
	return p
}

func (n *node) isChangingMembers() bool {
	return slices.ContainsFunc(n.pending, func(p *Proposal) bool { return p.change != nil })
}

// tendMembers gives a vote to a learner that has caught up, and raises the
// apply version once every member supports a newer one.
func (n *node) tendMembers(leastVersion func([]state.Node) int32) {
	if n.lead == nil || n.isChangingMembers() {
		return
	}
	nodes := n.state.Nodes()
	if n.state.Version() < state.Version {
		if v := leastVersion(nodes); v > n.state.Version() {
			n.propose(&Proposal{entry: state.Encode(&state.Upgrade{Version: v})})
		}
	}
	for _, member := range nodes {
		if !member.Learner {
			continue
		}
		// Under load nobody is ever level, so it is held to the last tick's mark.
		if pr := n.progress()[raftIDOf(member)]; pr.State == tracker.StateReplicate && pr.Match >= n.lastTickIndex {
			member.Learner = false
			n.propose(membership(pb.ConfChangeAddNode, member))
			break
		}
	}
	n.lastTickIndex = n.applied.Index
}

func (n *node) progress() map[uint64]tracker.Progress {
	all := map[uint64]tracker.Progress{}
	n.raft.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) { all[id] = pr })
	return all
}

// bestSuccessor returns the other voter that is furthest along among those
// that answer, or 0.
func (n *node) bestSuccessor(answers func(node int32) bool) (best uint64) {
	progress := n.progress()
	for _, member := range n.state.Nodes() {
		id := raftIDOf(member)
		if !member.Learner && id != n.raftID() && answers(member.ID) && (best == 0 || progress[id].Match > progress[best].Match) {
			best = id
		}
	}
	return best
}

// Refusal is why the members cannot be changed as asked.
type Refusal struct {
	Code   *kerr.Error
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

func refuse(code *kerr.Error, format string, args ...any) error {
	return &Refusal{code, fmt.Sprintf(format, args...)}
}

// change proposes what plan makes of the members, and waits for it.
func (r *Replica) change(plan func(nodes []state.Node) (*Proposal, error)) error {
	var (
		p       *Proposal
		refusal error
	)
	err := r.call(func() error {
		switch n := r.node; {
		case n.lead == nil:
			refusal = ErrNotLeader
		case n.isChangingMembers():
			refusal = refuse(kerr.RequestTimedOut, "another change of members is under way")
		default:
			if p, refusal = plan(n.state.Nodes()); p != nil {
				n.propose(p)
			}
		}
		return nil
	})
	if err = cmp.Or(err, refusal); err != nil || p == nil {
		return err
	}
	reply, err := p.Wait()
	if reply.Err != nil {
		return &Refusal{reply.Err, reply.Reason}
	}
	return err
}

// Add brings in the new node that waits at a peer address. It joins as a
// learner, and gets its vote once it has caught up.
func (r *Replica) Add(ctx context.Context, id int32, address string) error {
	if r.opts.NoSync {
		return refuse(kerr.InvalidRequest, "this node runs with --sync=false, which is for one node only; restart it without")
	}
	theirs, err := r.peers.probe(ctx, address)
	switch {
	case err != nil:
		return refuse(kerr.InvalidRequest, "node %d does not answer at %s: %v; start it first, with --node-id and --peers", id, address, err)
	case theirs.node.ID != id:
		return refuse(kerr.InvalidRequest, "the node at %s has id %d, not %d", address, theirs.node.ID, id)
	case theirs.cluster != ID{} && theirs.cluster != r.id.Cluster:
		return refuse(kerr.InconsistentClusterID, "node %d holds the data of cluster %s; start it on an empty directory", id, theirs.cluster)
	case theirs.applyVersion < r.View().State.Version():
		return refuse(kerr.InvalidRequest, "node %d runs a release older than this cluster's data; upgrade it", id)
	}
	if err := r.adoptAddress(theirs); err != nil {
		return err
	}
	return r.change(func(nodes []state.Node) (*Proposal, error) {
		member, exists := findNode(nodes, id)
		switch {
		case exists && member.Directory != theirs.node.Directory:
			return nil, refuse(kerr.DuplicateVoter, "node %d is a member under another data directory; run 'semel cluster remove %d' first", id, id)
		case exists:
			member.Address = address
			return &Proposal{entry: state.Encode(&state.PutNode{Node: member}), change: &pb.ConfChange{Type: pb.ConfChangeUpdateNode.Enum(), NodeId: new(raftIDOf(member))}}, nil
		case theirs.cluster != ID{}:
			return nil, refuse(kerr.InvalidRequest, "node %d was removed from this cluster; start it on an empty directory", id)
		}
		return membership(pb.ConfChangeAddLearnerNode, state.Node{ID: id, Directory: theirs.node.Directory, Address: address, Learner: true}), nil
	})
}

// adoptAddress gives a node that began alone a peer address, so that it can
// grow with no restart: its own setting, or else where the newcomer expects it.
func (r *Replica) adoptAddress(newcomer hello) error {
	return r.change(func(nodes []state.Node) (*Proposal, error) {
		self, _ := findNode(nodes, r.id.Node)
		if self.Address != "" {
			return nil, nil
		}
		expected, _ := findNode(newcomer.members, self.ID)
		if self.Address = cmp.Or(r.opts.Peers[self.ID], expected.Address); self.Address == "" {
			return nil, refuse(kerr.InvalidRequest, "node %d has no peer address yet; list one for it in the --peers of node %d", self.ID, newcomer.node.ID)
		}
		if err := r.peers.listen(self.Address); err != nil {
			return nil, refuse(kerr.InvalidRequest, "node %d: %v", self.ID, err)
		}
		return membership(pb.ConfChangeAddNode, self), nil
	})
}

// Remove takes a node other than the leader out of the cluster. Naming its
// directory keeps a repeated request from hitting its replacement.
func (r *Replica) Remove(id int32, directory ID) error {
	return r.change(func(nodes []state.Node) (*Proposal, error) {
		member, exists := findNode(nodes, id)
		voters, answering := 0, 0
		for _, other := range nodes {
			if other.ID != id && !other.Learner {
				if voters++; r.peers.answers(other.ID) {
					answering++
				}
			}
		}
		switch {
		case !exists || member.Directory != directory:
			return nil, refuse(kerr.VoterNotFound, "node %d is not a member with directory %s", id, directory)
		case id == r.id.Node:
			return nil, refuse(kerr.InvalidRequest, "node %d is the leader; run 'semel cluster transfer' first", id)
		case answering <= voters/2:
			return nil, refuse(kerr.InvalidRequest, "without node %d, only %d of %d voters would be running, and the cluster would stop", id, answering, voters)
		}
		return membership(pb.ConfChangeRemoveNode, member), nil
	})
}

// Transfer makes another voter the leader; with an id of -1, the one furthest along.
func (r *Replica) Transfer(ctx context.Context, id int32) error {
	var successor uint64
	err := r.change(func(nodes []state.Node) (*Proposal, error) {
		if id == r.id.Node {
			return nil, nil
		}
		if _, exists := findNode(nodes, id); !exists && id >= 0 {
			return nil, refuse(kerr.VoterNotFound, "node %d is not a member", id)
		}
		successor = r.node.bestSuccessor(func(other int32) bool { return (id < 0 || other == id) && r.peers.answers(other) })
		if successor == 0 {
			return nil, refuse(kerr.EligibleLeadersNotAvailable, "there is no such running voter to lead in place of node %d", r.id.Node)
		}
		r.node.handOver(successor)
		r.publish()
		return nil, nil
	})
	if err != nil || successor == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	for v := r.View(); v.Leader != nodeOf(successor); v = r.View() {
		if v.Leader >= 0 || ctx.Err() != nil {
			return refuse(kerr.RequestTimedOut, "node %d did not take over in time", nodeOf(successor))
		}
		select {
		case <-v.Changed:
		case <-ctx.Done():
		}
	}
	return nil
}

// Member is how a node stands, as the leader sees it.
type Member struct {
	state.Node
	// Index is the last entry that it is known to hold.
	Index   uint64
	Answers bool
}

// Members returns the index of the last committed entry, and the members. Only
// the leader knows how far the others are.
func (r *Replica) Members() (committed uint64, members []Member, err error) {
	err = r.call(func() error {
		progress := r.node.progress()
		committed = r.node.applied.Index
		for _, n := range r.node.state.Nodes() {
			members = append(members, Member{n, progress[raftIDOf(n)].Match, r.peers.answers(n.ID)})
		}
		return nil
	})
	return committed, members, err
}
