package replica

import (
	"log/slog"
	"testing"
	"time"

	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// clock is time that moves only when a test moves it.
type clock struct{ now time.Time }

func newClock() *clock                   { return &clock{time.UnixMilli(1_800_000_000_000)} }
func (c *clock) advance(d time.Duration) { c.now = c.now.Add(d) }

// smallOptions make files roll and the log recycle within a short test.
func smallOptions(fs disk.FS, c *clock) *Options {
	return Options{
		FS: fs, NodeID: -1, Bootstrap: statetest.Bootstrap, Logger: slog.New(slog.DiscardHandler),
		Now: func() time.Time { return c.now }, LogFileBytes: 4096, TailBytes: 3000,
	}.withDefaults()
}

// openAlone opens a cluster of one, founding it if the directory is new.
func openAlone(opts *Options) (*node, error) {
	id, err := loadIdentity(opts.FS, -1)
	if err == nil && id.Cluster == (ID{}) {
		err = id.enter(opts, NewID(), []state.Node{{ID: id.Node, Directory: id.Directory}})
	}
	if err != nil {
		return nil, err
	}
	return openNode(opts, id, nil)
}

// newReference returns a state that no fault reaches.
func newReference(t testing.TB) *state.State {
	s, err := state.Open(state.Founding(nil), partition.NewStore(disk.NewMem()), state.Local{})
	must(t, err)
	return s
}

func dump(t testing.TB, s *state.State) string {
	t.Helper()
	text, err := statetest.Dump(s)
	must(t, err)
	return text
}

// compact runs the pass that the workload's compacted topic is due, if any.
func compact(t testing.TB, n *node) (ran bool, _ error) {
	part := n.state.Topic("balances").Partition(0)
	if part == nil {
		return false, nil
	}
	pass := n.state.PlanCompaction(part, n.opts.Now().UnixMilli())
	if pass == nil {
		return false, nil
	}
	return true, pass.Run(t.Context(), 1<<20)
}

func finishCheckpoint(n *node, job *checkpointJob) error {
	if err := job.run(); err != nil {
		return err
	}
	return n.endCheckpoint(job)
}
