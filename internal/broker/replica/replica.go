// Package replica runs one node's copy of the log and the state: Raft,
// checkpoints, snapshots and the links to its peers.
package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/state"
)

// ErrStopped is returned by a replica that no longer runs.
var ErrStopped = errors.New("the node has stopped")

// Replica drives a node on a goroutine of its own.
type Replica struct {
	opts  *Options
	id    identity
	peers *transport

	view     atomic.Pointer[View]
	messages chan *pb.Message
	calls    chan func() error // run on the loop; an error stops the node
	done     chan struct{}
	err      error // set before done is closed
	closing  sync.Once

	// These belong to the loop.
	node          *node
	job           *checkpointJob
	jobDone       chan error
	jobWaiters    []chan struct{} // for the job under way
	wantJob       []chan struct{} // for the next
	applyWaiters  []applyWaiter
	stopRequested bool
}

// View is what a node knows at one moment.
type View struct {
	State *state.State
	// Lead is nil unless this node serves as leader.
	Lead *Lead
	// Leader is a node id, or -1 if none is known.
	Leader int32
	Epoch  int32
	// Changed is closed once there is a newer view.
	Changed chan struct{}
}

// Start recovers the node and runs it. A new node of a cluster first waits,
// until ctx ends, for its peers. A lone voter is leader when Start returns.
func Start(ctx context.Context, options Options) (_ *Replica, err error) {
	r := &Replica{
		opts: options.withDefaults(), messages: make(chan *pb.Message, 1024), calls: make(chan func() error),
		done: make(chan struct{}), jobDone: make(chan error, 1),
	}
	if r.id, err = loadIdentity(r.opts.FS, r.opts.NodeID); err != nil {
		return nil, err
	}
	r.peers = newTransport(r)
	if err := r.open(ctx); err != nil {
		close(r.done)
		r.peers.close()
		return nil, err
	}
	go func() {
		defer close(r.done)
		r.err = r.run()
		if r.job != nil {
			<-r.jobDone
		}
		r.err = errors.Join(r.err, r.node.close())
		r.publish()
	}()
	return r, nil
}

func (r *Replica) open(ctx context.Context) (err error) {
	if err := r.peers.listenIfListed(); err != nil {
		return err
	}
	if r.id.Cluster == (ID{}) {
		if err := r.findCluster(ctx); err != nil {
			return err
		}
	}
	if r.node, err = openNode(r.opts, r.id, r.peers); err != nil {
		return err
	}
	r.publish()
	if err := r.peers.begin(ctx, r.node.state.Nodes()); err != nil {
		return errors.Join(err, r.node.close())
	}
	return nil
}

func (r *Replica) run() (err error) {
	defer recoverStorageFailure(&err)
	n, ticker := r.node, time.NewTicker(tickInterval)
	defer ticker.Stop()
	for !r.stopRequested && err == nil {
		var queue chan *Proposal
		if n.hasRoom() {
			queue = n.queue
		}
		select {
		case p := <-queue:
			n.take(p)
		case m := <-r.messages:
			err = n.step(m)
		case <-ticker.C:
			n.tick()
			n.tendMembers(r.peers.leastApplyVersion)
			err = r.peers.setMembers(n.state.Nodes())
		case call := <-r.calls:
			err = call()
		case result := <-r.jobDone:
			err = r.endCheckpoint(result)
		}
		if err == nil {
			err = r.round()
		}
	}
	return err
}

// round takes whatever else is waiting, so that one sync serves it all.
func (r *Replica) round() error {
	n := r.node
	for range len(r.messages) {
		if err := n.step(<-r.messages); err != nil {
			return err
		}
	}
	for waiting := len(n.queue); waiting > 0 && n.hasRoom(); waiting-- {
		n.take(<-n.queue)
	}
	members := n.state.Nodes()
	if err := n.process(); err != nil {
		return err
	}
	if now := n.state.Nodes(); !slices.Equal(now, members) {
		if err := r.peers.setMembers(now); err != nil {
			return err
		}
	}
	r.publish()
	r.wakeApplyWaiters()
	if r.job == nil && (len(r.wantJob) > 0 || n.isCheckpointDue()) {
		return r.beginCheckpoint()
	}
	return nil
}

func (r *Replica) publish() {
	n, old := r.node, r.view.Load()
	status := n.raft.BasicStatus()
	v := View{State: n.state, Lead: n.lead, Leader: nodeOf(status.Lead), Epoch: int32(status.GetTerm())}
	if status.RaftState == raft.StateLeader && n.lead == nil {
		v.Leader = -1
	}
	if old != nil {
		if v.Changed = old.Changed; v == *old {
			return
		}
		defer close(old.Changed)
		if v.Leader != old.Leader && v.Leader >= 0 {
			r.opts.Logger.Info("new leader", "leader", v.Leader, "epoch", v.Epoch)
		}
	}
	r.view.Store(&View{v.State, v.Lead, v.Leader, v.Epoch, make(chan struct{})})
}

func (r *Replica) beginCheckpoint() error {
	job, err := r.node.beginCheckpoint()
	if err != nil {
		return err
	}
	r.job, r.jobWaiters, r.wantJob = job, r.wantJob, nil
	go func() { r.jobDone <- job.run() }()
	return nil
}

func (r *Replica) endCheckpoint(result error) error {
	job := r.job
	if r.job = nil; result != nil {
		return result
	}
	for _, waiter := range r.jobWaiters {
		close(waiter)
	}
	return r.node.endCheckpoint(job)
}

// settleCheckpoint waits for the checkpoint under way, if there is one.
func (r *Replica) settleCheckpoint() error {
	if r.job == nil {
		return nil
	}
	return r.endCheckpoint(<-r.jobDone)
}

// call runs f on the loop, and waits for it. An error from f stops the node.
func (r *Replica) call(f func() error) error {
	result := make(chan error, 1)
	select {
	case r.calls <- func() error { err := f(); result <- err; return err }:
	case <-r.done:
		return ErrStopped
	}
	select {
	case err := <-result:
		return err
	case <-r.done:
		return ErrStopped
	}
}

// Checkpoint returns once all that was applied before the call is in a checkpoint.
func (r *Replica) Checkpoint(ctx context.Context) error {
	written := make(chan struct{})
	if err := r.call(func() error { r.wantJob = append(r.wantJob, written); return nil }); err != nil {
		return err
	}
	select {
	case <-written:
		return nil
	case <-r.done:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// View returns what the node knows now.
func (r *Replica) View() *View { return r.view.Load() }

// NodeID returns this node's id.
func (r *Replica) NodeID() int32 { return r.id.Node }

// ClusterID returns the id of this node's cluster.
func (r *Replica) ClusterID() ID { return r.id.Cluster }

// Done is closed once the node has stopped, by Close or by a failure.
func (r *Replica) Done() <-chan struct{} { return r.done }

// Close writes a checkpoint and stops the node. It returns what stopped the
// node, if something else did.
func (r *Replica) Close() error {
	r.closing.Do(func() {
		_ = r.call(func() error {
			r.stopRequested, r.node.retiring = true, true
			r.node.stopServing()
			if err := errors.Join(r.node.process(), r.settleCheckpoint()); err != nil {
				return err
			}
			if err := r.beginCheckpoint(); err != nil {
				return err
			}
			return r.settleCheckpoint()
		})
		<-r.done
		r.peers.close()
	})
	return r.err
}
