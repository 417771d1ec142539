// Package state is the replicated state machine: topics, producers,
// transactions, groups and offsets, changed only by applying commands in log
// order.
//
// Apply is deterministic. It reads no clock, setting or segment file, and
// sorts map keys wherever their order could show. Replay decides again, so
// what a released Version decides never changes.
package state

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/partition"
)

// Version is the newest set of decisions that this release can apply.
const Version = 1

// State is one node's copy. One goroutine applies commands; any may query.
type State struct {
	store *partition.Store
	local Local
	// producers counts the rows of all partitions' tables of producers.
	producers atomic.Int64

	mu sync.RWMutex // guards what follows; Apply holds it for a whole command
	header
	topics     map[string]*Topic
	topicsByID map[TopicID]*Topic
	partitions int // in all topics
	txns       table[string, *Txn]
	ongoing    map[int64]string // transactional id by producer id
	groups     table[string, *group]
	stamp      partition.Stamp // of the command being applied

	commits, aborts int64 // since the state was opened; for metrics only
}

// header is the small part of the state. Its slices and maps are replaced,
// never changed.
type header struct {
	version        int32 // 0 until Bootstrap
	elapsedMs      int64 // log time, on which all timeouts run
	nextProducerID int64
	nodes          []Node                      // by id
	dynamic        map[int32]map[string]string // broker settings by node, or AllNodes
	acls           access.ACLs
	users          map[string][]access.Credential
}

// Local is what differs between nodes. It bears on how files are laid out,
// and on no decision.
type Local struct {
	NodeID   int32
	Settings map[string]string
}

// Apply carries out one encoded command from an entry of the given term. An
// error means that this node cannot go on; a refusal is in the reply.
func (s *State) Apply(term uint64, entry []byte) (Reply, error) {
	at, cmd, err := decode(entry)
	if err != nil {
		return Reply{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.elapsedMs = max(s.elapsedMs, at.ElapsedMs)
	s.stamp = partition.Stamp{LeaderEpoch: int32(term), WallMs: at.WallMs}
	reply := cmd.apply(s)
	if err := s.checkVersion(); err != nil {
		return Reply{}, err
	}
	return reply, s.store.Err()
}

func (h *header) checkVersion() error {
	if h.version > Version {
		return fmt.Errorf("the data is at apply version %d, and this release knows only %d; upgrade Semel", h.version, Version)
	}
	return nil
}

// Version returns the apply version in force, or 0 before Bootstrap.
func (s *State) Version() int32 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.version
}

// ElapsedMs returns the log time of the last command.
func (s *State) ElapsedMs() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.elapsedMs
}

// Store returns the store that holds the partitions.
func (s *State) Store() *partition.Store { return s.store }
