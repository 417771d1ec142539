package replica

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/state"
)

var (
	// ErrNotLeader says that a command was never proposed, and never will be.
	ErrNotLeader = errors.New("this node is not the leader")
	// ErrUnknown says that a command was proposed, and may or may not take effect.
	ErrUnknown = errors.New("leadership was lost before the outcome was known")
)

// Lead is one unbroken spell of serving as leader. Its commands are proposed
// in order, and once one is dropped so are all that follow.
type Lead struct {
	// Epoch is the Raft term, which clients know as the leader epoch.
	Epoch int32
	State *state.State

	ctx      context.Context
	end      context.CancelFunc
	queue    chan<- *Proposal
	stopped  <-chan struct{} // nobody reads the queue any more
	now      func() time.Time
	began    time.Time
	beganAt  int64       // log time
	isolated atomic.Bool // no other node can vote, or become leader
}

// Context ends with the spell.
func (l *Lead) Context() context.Context { return l.ctx }

// Time returns the time that a command proposed now would carry.
func (l *Lead) Time() state.Time {
	now := l.now()
	return state.Time{ElapsedMs: l.beganAt + now.Sub(l.began).Milliseconds(), WallMs: now.UnixMilli()}
}

// Propose puts a command in line for the log. The command is not used afterwards.
func (l *Lead) Propose(cmd state.Command) *Proposal {
	return l.enqueue(&Proposal{entry: state.Encode(cmd)})
}

// Do proposes a command and waits for what it decides.
func (l *Lead) Do(cmd state.Command) (state.Reply, error) { return l.Propose(cmd).Wait() }

// Confirm returns once the state is known to hold every write that any node
// acknowledged before the call.
func (l *Lead) Confirm() error {
	if l.isolated.Load() && l.ctx.Err() == nil {
		return nil
	}
	if _, err := l.enqueue(new(Proposal)).Wait(); err != nil {
		return ErrNotLeader
	}
	return nil
}

func (l *Lead) enqueue(p *Proposal) *Proposal {
	p.lead, p.done = l, make(chan struct{})
	select {
	case l.queue <- p:
	case <-l.ctx.Done():
		p.finish(state.Reply{}, ErrNotLeader)
	}
	return p
}

// Proposal is a command on its way through the log.
type Proposal struct {
	lead   *Lead
	entry  []byte         // nil for a read
	change *pb.ConfChange // if it changes the members
	index  uint64
	bytes  int

	done  chan struct{}
	reply state.Reply
	err   error
}

// Wait returns what the command decided, or ErrNotLeader or ErrUnknown.
func (p *Proposal) Wait() (state.Reply, error) {
	select {
	case <-p.done:
	case <-p.lead.stopped:
		if !p.isDone() {
			return state.Reply{}, ErrNotLeader // it never left the queue
		}
	}
	return p.reply, p.err
}

func (p *Proposal) isDone() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *Proposal) finish(reply state.Reply, err error) {
	p.reply, p.err, p.entry = reply, err, nil
	close(p.done)
}
