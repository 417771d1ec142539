package replica

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
)

var errDisk = errors.New("the disk failed")

// crashTest runs one node through a mixed workload. Before each operation on
// its disk, a copy of the disk loses power and is recovered. The copy must
// hold the state after some whole number of commands, no fewer than were
// acknowledged: so nothing is lost and no transaction is torn.
type crashTest struct {
	t      *testing.T
	random *rand.Rand
	clock  *clock
	fs     *disk.Mem
	noSync bool
	node   *node
	job    *checkpointJob

	reference *state.State
	entries   []loggedEntry // proposed so far
	dumps     []string      // after each of them
	durable   int           // how many must survive
	failIn    int           // operations until one fails, or below 0
	seen      map[string]int
}

type loggedEntry struct {
	term uint64
	data []byte
}

func TestPowerLossAtEveryOperation(t *testing.T) {
	for seed, noSync := range []bool{false, false, true} {
		t.Run(fmt.Sprintf("seed=%d,noSync=%v", seed, noSync), func(t *testing.T) {
			t.Parallel()
			c := &crashTest{
				t: t, random: rand.New(rand.NewPCG(uint64(seed), 1)), clock: newClock(), fs: disk.NewMem(),
				noSync: noSync, failIn: -1, seen: map[string]int{},
			}
			c.run()
			for _, want := range []string{
				"write .wal", "sync .wal", "rename .wal", "write .spare", "write .log", "sync .log", "remove .log", "sync .aborted",
				"truncate .log", "rename .tmp", "compaction", "failure",
			} {
				if c.seen[want] == 0 {
					t.Errorf("the workload never reached %q, only %v", want, c.seen)
				}
			}
		})
	}
}

func (c *crashTest) run() {
	c.rewind([]loggedEntry{{2, state.Encode(statetest.Bootstrap())}})
	c.dumps = []string{dump(c.t, c.reference)}
	c.fs.Before = c.beforeOperation
	c.restart()
	workload := statetest.NewWorkload(c.random)
	for range 130 {
		if c.random.IntN(10) == 0 {
			c.failIn = c.random.IntN(12)
		}
		if err := c.step(workload); err != nil {
			if !errors.Is(err, errDisk) {
				c.t.Fatal(err)
			}
			c.seen["failure"]++
			must(c.t, c.node.close())
			c.restart()
		}
	}
}

func (c *crashTest) step(workload *statetest.Workload) (err error) {
	c.clock.advance(25 * time.Millisecond)
	var proposals []*Proposal
	for range 1 + c.random.IntN(4) {
		entry := state.Encode(workload.Next(c.reference))
		proposals = append(proposals, c.node.propose(&Proposal{entry: entry}))
		c.record(loggedEntry{c.node.term, entry})
		c.dumps = append(c.dumps, dump(c.t, c.reference))
	}
	err = c.node.process()
	for i, p := range proposals {
		if p.isDone() && p.err == nil && !c.noSync {
			c.durable = len(c.entries) - len(proposals) + i + 1
		}
	}
	if err != nil {
		return err
	}
	switch pick := c.random.IntN(8); {
	case pick < 2 && c.job == nil:
		if c.job, err = c.node.beginCheckpoint(); err == nil {
			c.durable = len(c.entries)
		}
	case pick < 4 && c.job != nil:
		err, c.job = finishCheckpoint(c.node, c.job), nil
	case pick == 4:
		var ran bool
		if ran, err = compact(c.t, c.node); ran {
			c.seen["compaction"]++
		}
	}
	return err
}

func (c *crashTest) record(e loggedEntry) {
	_, err := c.reference.Apply(e.term, e.data)
	must(c.t, err)
	c.entries = append(c.entries, e)
}

func (c *crashTest) rewind(entries []loggedEntry) {
	c.reference, c.entries = newReference(c.t), nil
	for _, e := range entries {
		c.record(e)
	}
}

// restart is a new process on the same disk, with the old one's unsynced
// writes still in the page cache. Whatever it serves must now be durable.
func (c *crashTest) restart() {
	c.failIn, c.job = -1, nil
	opts := smallOptions(c.fs, c.clock)
	opts.NoSync = c.noSync
	var err error
	c.node, err = openAlone(opts)
	must(c.t, err)
	c.durable = c.recovered(c.node, "a restart")
	c.rewind(c.entries[:c.durable])
	c.dumps = c.dumps[:c.durable]
}

// recovered returns how many commands a node's state holds.
func (c *crashTest) recovered(n *node, after string) int {
	if n.lead == nil {
		c.t.Fatalf("after %s the node does not serve", after)
	}
	got := dump(c.t, n.state)
	for count := len(c.dumps); count >= max(c.durable, 1); count-- {
		if c.dumps[count-1] == got {
			return count
		}
	}
	c.t.Fatalf("after %s the state is that of %d commands (0 is none), want %d to %d:\n%s\nwant\n%s",
		after, slices.Index(c.dumps, got)+1, c.durable, len(c.dumps), got, c.dumps[len(c.dumps)-1])
	return 0
}

func (c *crashTest) beforeOperation(op, name string) error {
	c.seen[op+" "+path.Ext(name)]++
	for _, chance := range []float64{0, c.random.Float64()} {
		what := fmt.Sprintf("power loss before %s %s, keeping %.2f of what was unsynced", op, name, chance)
		n, err := openAlone(smallOptions(c.fs.Crash(c.random, chance), c.clock))
		if err != nil {
			c.t.Fatalf("after %s: %v", what, err)
		}
		c.recovered(n, what)
		must(c.t, n.close())
	}
	if c.failIn--; c.failIn == -1 && op != "remove" {
		return errDisk
	}
	return nil
}
