package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"math"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/wal"
)

// Detach makes the directory of a stopped node the only member of a new
// cluster, with all that its log holds. It is how a cluster comes back from a
// backup, or from the loss of most of its nodes. Cut short, it can be run again.
func Detach(fsys disk.FS, logger *slog.Logger) (cluster ID, err error) {
	if _, err := disk.ReadFile(fsys, identityFile); err != nil {
		return ID{}, fmt.Errorf("%s is not a broker's data directory: %w", fsys.Path("."), err)
	}
	n := &node{opts: Options{FS: fsys, Logger: logger}.withDefaults()}
	if n.id, err = loadIdentity(fsys, -1); err != nil {
		return ID{}, err
	}
	cp, err := n.loadState()
	if err != nil {
		return ID{}, err
	}
	defer n.state.Store().Close()
	if n.log, err = wal.Open(fsys, n.opts.walOptions(), cp.Position, cp.fromPeer); err != nil {
		return ID{}, err
	}
	defer func() { err = errors.Join(err, n.log.Close()) }()
	if err := n.applyWholeLog(); err != nil {
		return ID{}, err
	}
	if n.state.Version() == 0 {
		return ID{}, fmt.Errorf("%s holds none of a cluster's data", fsys.Path("."))
	}

	// From here on, the old members no longer take it for one of them.
	n.id.Cluster = NewID()
	if err := n.id.save(fsys); err != nil {
		return ID{}, err
	}
	var commands []state.Command
	for _, member := range n.state.Nodes() {
		commands = append(commands, &state.RemoveNode{ID: member.ID})
	}
	for _, cmd := range append(commands, &state.PutNode{Node: state.Node{ID: n.id.Node, Directory: n.id.Directory}}) {
		if _, err := n.state.Apply(n.log.State().Term, state.Encode(cmd)); err != nil {
			return ID{}, err
		}
	}
	// Like a snapshot, this checkpoint lies beyond the log and replaces it.
	n.applied = wal.Position{Index: n.log.Last() + 1, Term: n.log.State().Term}
	job, err := n.beginCheckpoint()
	if err != nil {
		return ID{}, err
	}
	job.fromPeer = true
	return n.id.Cluster, job.run()
}

// applyWholeLog goes past the commit index, since the old leader may have
// acknowledged entries that this node held and had not heard were committed.
func (n *node) applyWholeLog() error {
	for index := n.applied.Index + 1; index <= n.log.Last(); index++ {
		entries, err := n.log.Entries(index, index+1, math.MaxUint64)
		if err != nil {
			return err
		}
		if e := entries[0]; e.GetType() == pb.EntryNormal {
			if err := n.apply(e); err != nil {
				return err
			}
		}
	}
	return nil
}
