package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/wal"
)

// storage is raft.Storage: the log, with the members from the state.
type storage struct {
	*wal.Log
	node *node
}

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	hard := s.State()
	return &pb.HardState{Term: &hard.Term, Vote: &hard.Vote, Commit: &hard.Commit}, confState(s.node.state.Nodes()), nil
}

// Snapshot describes the applied state. Its contents travel apart from Raft.
func (s storage) Snapshot() (*pb.Snapshot, error) {
	at := s.node.applied
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: &at.Index, Term: &at.Term, ConfState: confState(s.node.state.Nodes())}}, nil
}

// storageFailure carries a failed read through Raft, which can only panic on one.
type storageFailure struct{ error }

func (s storage) Entries(lo, hi, maxBytes uint64) ([]*pb.Entry, error) {
	entries, err := s.Log.Entries(lo, hi, maxBytes)
	if err != nil && !errors.Is(err, raft.ErrCompacted) && !errors.Is(err, raft.ErrUnavailable) {
		panic(storageFailure{err})
	}
	return entries, err
}

// recoverStorageFailure is deferred around calls into Raft.
func recoverStorageFailure(err *error) {
	switch p := recover().(type) {
	case nil:
	case storageFailure:
		*err = p.error
	default:
		panic(p)
	}
}

func confState(nodes []state.Node) *pb.ConfState {
	cs := new(pb.ConfState)
	for _, n := range nodes {
		if n.Learner {
			cs.Learners = append(cs.Learners, raftIDOf(n))
		} else {
			cs.Voters = append(cs.Voters, raftIDOf(n))
		}
	}
	return cs
}

// raftLogger passes Raft's own account on at the debug level. What matters to
// an operator, the node reports itself, by node id.
func raftLogger(logger *slog.Logger) raft.Logger {
	if !logger.Enabled(context.Background(), slog.LevelDebug) {
		return &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)}
	}
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(logger.Handler(), slog.LevelDebug)}
}

// errRemoved stops a node that is no longer a member.
var errRemoved = errors.New("this node was removed from its cluster")

func (n *node) checkMembership() error {
	nodes := n.state.Nodes()
	if self, ok := findNode(nodes, n.id.Node); len(nodes) > 0 && (!ok || self.Directory != n.id.Directory) {
		return fmt.Errorf("%w; to bring it back, start it on an empty directory and run 'semel cluster add'", errRemoved)
	}
	return nil
}
