package replica

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/wal"
)

// A follower that hears nothing for 0.6 to 1.2 s calls an election.
const (
	tickInterval   = 50 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 12
)

// network carries Raft's messages. It never blocks, and may lose any.
type network interface {
	send(m *pb.Message)
	// sendSnapshot takes over the snapshot, and reports how it went.
	sendSnapshot(m *pb.Message, s *checkpoint)
}

// node is one replica's Raft, log and state. It starts no goroutine and waits
// for nothing but its disk, so a simulation can drive it as Replica does.
// After an error it must only be closed.
type node struct {
	opts  *Options
	id    identity
	net   network
	raft  *raft.RawNode
	log   *wal.Log
	state *state.State

	applied        wal.Position
	checkpointed   wal.Position
	checkpointedAt time.Time
	backlogBytes   int64     // applied since the checkpoint
	campaignIn     int       // ticks until an early election, if above 0
	incoming       *incoming // the snapshot that Raft is being offered

	queue   chan *Proposal // what the leads of this node want proposed
	stopped chan struct{}  // closed with the node
	leadership
}

func openNode(opts *Options, id identity, net network) (*node, error) {
	n := &node{opts: opts, id: id, net: net, queue: make(chan *Proposal, 1024), stopped: make(chan struct{})}
	cp, err := n.loadState()
	if err != nil {
		return nil, err
	}
	if n.log, err = wal.Open(opts.FS, opts.walOptions(), cp.Position, cp.fromPeer); err != nil {
		return nil, err
	}
	if err := n.start(); err != nil {
		return nil, errors.Join(err, n.close())
	}
	return n, nil
}

func (n *node) start() (err error) {
	defer recoverStorageFailure(&err)
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        n.raftID(),
		ElectionTick:              electionTicks,
		HeartbeatTick:             heartbeatTicks,
		Storage:                   storage{n.log, n},
		Applied:                   n.applied.Index,
		MaxSizePerMsg:             1 << 20,
		MaxCommittedSizePerReady:  16 << 20,
		MaxInflightMsgs:           1024,
		MaxInflightBytes:          32 << 20,
		CheckQuorum:               true,
		PreVote:                   true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    raftLogger(n.opts.Logger),
	})
	if err != nil {
		return err
	}
	if err := n.process(); err != nil {
		return err
	}
	if err := n.checkMembership(); err != nil || !n.isSoleVoter() {
		return err
	}
	if err := n.raft.Campaign(); err != nil {
		return err
	}
	return n.process()
}

func (n *node) raftID() uint64 { return raftID(n.id.Node, n.id.Directory) }

func (n *node) isSoleVoter() bool {
	return slices.Equal(confState(n.state.Nodes()).GetVoters(), []uint64{n.raftID()})
}

func (n *node) close() error {
	n.resign()
	close(n.stopped)
	n.state.Store().Close()
	return n.log.Close()
}

// tick moves Raft's clock on.
func (n *node) tick() {
	n.raft.Tick()
	if n.campaignIn--; n.campaignIn == 0 {
		if status := n.raft.BasicStatus(); status.Lead == raft.None && status.RaftState == raft.StateFollower {
			_ = n.raft.Campaign() // a learner does not
		}
	}
}

// noteCut calls an early election if it is the leader whose link has closed.
// Should the leader be alive, those who still hear it refuse the pre-vote.
func (n *node) noteCut(peer int32) {
	if nodeOf(n.raft.BasicStatus().Lead) != peer {
		return
	}
	_ = n.raft.ForgetLeader()
	// Taking turns by id keeps the votes from being split.
	n.campaignIn = 1
	for _, other := range n.state.Nodes() {
		if other.ID < n.id.Node && other.ID != peer {
			n.campaignIn += 2
		}
	}
}

// step takes a message from a peer.
func (n *node) step(m *pb.Message) error {
	switch t := m.GetType(); {
	case m.GetTo() != n.raftID() || t == pb.MsgProp || t == pb.MsgSnap:
		// It is for an earlier node of this id, or comes by another way.
	case t == pb.MsgHeartbeat && m.GetTerm() >= n.log.State().Term && m.GetCommit() > n.log.Last():
		return fmt.Errorf("this node once held entry %d, and its log ends at %d, so its directory is an older copy; "+
			"run 'semel cluster remove %d', start it on an empty directory, and add it again", m.GetCommit(), n.log.Last(), n.id.Node)
	default:
		_ = n.raft.Step(m) // it refuses only what it has no use for
	}
	return nil
}

// process does all that Raft has for it: one write and one sync for whatever
// has been proposed or received since the last call.
func (n *node) process() error {
	n.requestReads()
	for n.followRole(); n.raft.HasReady(); n.followRole() {
		rd := n.raft.Ready()
		// What promises nothing about this disk goes first, so that followers
		// write while the leader does.
		n.send(rd.Messages, false)
		if err := n.persist(&rd); err != nil {
			return err
		}
		n.send(rd.Messages, true)
		for _, e := range rd.CommittedEntries {
			if err := n.apply(e); err != nil {
				return err
			}
		}
		n.noteReads(rd.ReadStates)
		n.raft.Advance(rd)
	}
	n.answerReads()
	if len(n.state.Nodes()) == 1 || n.lead == nil {
		n.log.Uncache(n.applied.Index)
	}
	return n.state.Store().Err()
}

func (n *node) send(messages []*pb.Message, promises bool) {
	for _, m := range messages {
		switch t := m.GetType(); {
		case promises != (t == pb.MsgAppResp || t == pb.MsgVoteResp || t == pb.MsgPreVoteResp):
		case t == pb.MsgSnap:
			n.sendSnapshot(m)
		default:
			n.net.send(m)
		}
	}
}

func (n *node) persist(rd *raft.Ready) error {
	before := n.log.State()
	after := before
	if !raft.IsEmptyHardState(rd.HardState) {
		after = wal.HardState{Term: rd.GetTerm(), Vote: rd.GetVote(), Commit: rd.GetCommit()}
	}
	if !raft.IsEmptySnap(rd.Snapshot) {
		if err := n.install(); err != nil {
			return fmt.Errorf("install snapshot: %w", err)
		}
	}
	n.log.SetState(after)
	// A node that forgot a change of members could seek votes from the wrong ones.
	vital := after.Term != before.Term || after.Vote != before.Vote ||
		slices.ContainsFunc(rd.CommittedEntries, func(e *pb.Entry) bool { return e.GetType() != pb.EntryNormal })
	if len(rd.Entries) == 0 && !vital {
		return nil
	}
	err := n.log.Append(rd.Entries)
	if err == nil && (vital || !n.opts.NoSync) {
		began := n.opts.Now()
		err = n.log.Sync()
		n.opts.OnSync(n.opts.Now().Sub(began))
	}
	if err != nil {
		return fmt.Errorf("write the log: %w", err)
	}
	return nil
}

func (n *node) apply(e *pb.Entry) (err error) {
	var reply state.Reply
	switch {
	case e.GetType() == pb.EntryConfChange:
		reply, err = n.applyMembership(e)
	case len(e.GetData()) > 0:
		reply, err = n.state.Apply(e.GetTerm(), e.GetData())
	}
	if errors.Is(err, errRemoved) {
		return err
	} else if err != nil {
		return fmt.Errorf("apply entry %d: %w", e.GetIndex(), err)
	}
	n.applied = wal.Position{Index: e.GetIndex(), Term: e.GetTerm()}
	n.backlogBytes += int64(len(e.GetData())) + entryCostBytes
	n.answer(e, reply)
	return nil
}
