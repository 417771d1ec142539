package replica

import (
	"context"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/state"
)

// maxPendingBytes bounds the commands that are proposed and not yet applied.
const maxPendingBytes = 64 << 20

// leadership is the part of a node that serves while Raft says it leads.
type leadership struct {
	term      uint64 // in which Raft made it leader, or 0
	lead      *Lead  // nil unless it serves
	successor uint64 // to hand over to, once nothing is pending
	retiring  bool   // it is stopping, and serves no more

	lastTickIndex uint64 // applied at the last tick

	pending      []*Proposal // in order of index, all of this term
	pendingBytes int

	newReads  []*Proposal // not yet put to Raft
	reads     []readRound // oldest first
	readCount uint64
}

// readRound is the reads that one round of heartbeats confirms.
type readRound struct {
	number    uint64
	confirmed bool
	waiting   []*Proposal
}

// followRole starts and stops serving as Raft's state changes.
func (n *node) followRole() {
	status := n.raft.BasicStatus()
	if status.RaftState != raft.StateLeader || status.GetTerm() != n.term {
		n.resign()
	}
	if status.RaftState != raft.StateLeader {
		return
	}
	n.term = status.GetTerm()
	switch {
	case n.lead != nil || len(n.pending) > 0:
	case n.successor != 0:
		n.raft.TransferLeader(n.successor)
		n.successor = 0
	case n.retiring || status.LeadTransferee != raft.None:
	case n.applied.Term != n.term:
		// Until an entry of its own term is applied, it may lack what an earlier
		// leader acknowledged. That holds for a lone voter too.
	case n.state.Version() == 0:
		n.submit(&Proposal{entry: state.Encode(n.opts.Bootstrap()), done: make(chan struct{})}, state.Time{WallMs: n.opts.Now().UnixMilli()})
	default:
		n.lead = &Lead{
			Epoch: int32(n.term), State: n.state, queue: n.queue, stopped: n.stopped,
			now: n.opts.Now, began: n.opts.Now(), beganAt: n.state.ElapsedMs(),
		}
		n.lead.ctx, n.lead.end = context.WithCancel(context.Background())
		n.lead.isolated.Store(n.isSoleVoter())
	}
}

// stopServing refuses new commands and reads. Those proposed go on.
func (n *node) stopServing() {
	if n.lead == nil {
		return
	}
	n.lead.end()
	n.lead = nil
	for _, round := range append(n.reads, readRound{waiting: n.newReads}) {
		for _, p := range round.waiting {
			p.finish(state.Reply{}, ErrNotLeader)
		}
	}
	n.newReads, n.reads = nil, nil
}

func (n *node) resign() {
	n.stopServing()
	for _, p := range n.pending {
		p.finish(state.Reply{}, ErrUnknown)
	}
	n.term, n.successor, n.pending, n.pendingBytes = 0, 0, nil, 0
}

// handOver makes another voter leader. If that fails, this one serves again.
func (n *node) handOver(to uint64) {
	n.stopServing()
	n.successor = to
}

// hasRoom reports whether the node should take more from its queue. Writes
// wait when they outrun the followers or the checkpoints.
func (n *node) hasRoom() bool {
	return n.lead == nil || n.pendingBytes < maxPendingBytes && n.backlogBytes < maxBacklog*n.opts.CheckpointBytes
}

// take accepts one proposal from the queue.
func (n *node) take(p *Proposal) {
	switch {
	case p.lead != n.lead:
		p.finish(state.Reply{}, ErrNotLeader)
	case p.entry == nil:
		n.newReads = append(n.newReads, p)
	default:
		n.submit(p, p.lead.Time())
	}
}

func (n *node) submit(p *Proposal, at state.Time) {
	at.Stamp(p.entry)
	var err error
	if p.change != nil {
		p.change.Context = p.entry
		err = n.raft.ProposeConfChange(p.change)
	} else {
		err = n.raft.Propose(p.entry)
	}
	if err != nil {
		n.stopServing()
		p.finish(state.Reply{}, ErrNotLeader)
		return
	}
	// A leader's log grows only here, by one entry each time.
	if p.index = n.log.Last() + 1; len(n.pending) > 0 {
		p.index = n.pending[len(n.pending)-1].index + 1
	}
	p.bytes, p.entry = len(p.entry), nil
	n.pending, n.pendingBytes = append(n.pending, p), n.pendingBytes+p.bytes
}

// answer tells the proposer of an entry, if it is here, what was decided.
func (n *node) answer(e *pb.Entry, reply state.Reply) {
	if len(n.pending) == 0 || n.pending[0].index != e.GetIndex() || n.term != e.GetTerm() {
		return
	}
	p := n.pending[0]
	n.pending[0], n.pending = nil, n.pending[1:]
	n.pendingBytes -= p.bytes
	if p.change != nil && e.GetType() != pb.EntryConfChange {
		reply = state.Reply{Err: kerr.RequestTimedOut, Reason: "another change of members is under way"}
	}
	p.finish(reply, nil)
}

func (n *node) requestReads() {
	if len(n.newReads) > 0 {
		n.readCount++
		n.reads, n.newReads = append(n.reads, readRound{number: n.readCount, waiting: n.newReads}), nil
		n.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, n.readCount))
	}
}

func (n *node) noteReads(confirmed []raft.ReadState) {
	for _, c := range confirmed {
		for i := range n.reads {
			n.reads[i].confirmed = n.reads[i].confirmed || n.reads[i].number == binary.BigEndian.Uint64(c.RequestCtx)
		}
	}
}

// answerReads runs once all that is committed has been applied.
func (n *node) answerReads() {
	for len(n.reads) > 0 && n.reads[0].confirmed {
		for _, p := range n.reads[0].waiting {
			p.finish(state.Reply{}, nil)
		}
		n.reads = n.reads[1:]
	}
}
