package replica

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
)

var record = flag.String("record", "", "write a golden data directory of this name; a released one never changes")

// TestGoldenDirectories opens data directories as a killed broker left them.
// Each must replay to the same decisions and bytes in every later release.
func TestGoldenDirectories(t *testing.T) {
	if *record != "" {
		recordGolden(t, filepath.Join("testdata", *record))
	}
	wants, err := filepath.Glob("testdata/*.want")
	if err != nil || len(wants) == 0 {
		t.Fatalf("found %q, %v", wants, err)
	}
	replayed := map[byte]bool{}
	for _, name := range wants {
		want, err := os.ReadFile(name)
		must(t, err)
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(strings.TrimSuffix(name, ".want"))))
		n := openDir(t, dir, newClock())
		if got := describe(t, n); got != string(want) {
			t.Errorf("%s: got\n%s", name, got)
		}
		entries, err := n.log.Entries(n.checkpointed.Index+1, n.log.Last()+1, math.MaxUint64)
		must(t, err)
		for _, e := range entries {
			if data := e.GetData(); len(data) > 16 {
				replayed[data[16]] = true
			}
		}
	}
	for kind := byte(1); ; kind++ {
		if err := state.Check(append(make([]byte, 16), kind)); err != nil && strings.Contains(err.Error(), "unknown") {
			break
		}
		if !replayed[kind] {
			t.Errorf("no golden log holds command %d; record another", kind)
		}
	}
}

func openDir(t *testing.T, path string, c *clock) *node {
	dir, err := disk.OpenDir(path)
	must(t, err)
	n, err := openAlone(smallOptions(dir, c))
	must(t, err)
	t.Cleanup(func() {
		must(t, n.close())
		must(t, dir.Close())
	})
	return n
}

// describe is what clients can see, then a digest of each file and of the state.
func describe(t *testing.T, n *node) string {
	var out strings.Builder
	out.WriteString(dump(t, n.state))
	img := n.state.Image()
	defer img.Release()
	for _, f := range img.Files() {
		digest := sha256.New()
		must(t, f.Send(digest))
		fmt.Fprintf(&out, "%s %d %.8x\n", f.Name, f.Size, digest.Sum(nil))
	}
	fmt.Fprintf(&out, "state %.8x\n", sha256.Sum256(codec.Append(nil, img.Code)))
	return out.String()
}

func recordGolden(t *testing.T, path string) {
	c, dir := newClock(), t.TempDir()
	n, workload := openDir(t, dir, c), statetest.NewWorkload(rand.New(rand.NewPCG(3, 3)))
	do := func(commands ...state.Command) {
		for _, cmd := range commands {
			c.advance(7 * time.Millisecond)
			n.propose(&Proposal{entry: state.Encode(cmd)})
			must(t, n.process())
		}
	}
	work := func(user string) {
		for range 200 {
			do(workload.Next(n.state))
		}
		do(
			&state.AlterACLs{Add: access.ACLs{{Principal: "User:" + user, Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow}}},
			&state.AlterUser{Name: user, Set: []access.Credential{{Hash: 1, Iterations: 4096, Salt: []byte("salt")}}},
			&state.Configure{Node: state.AllNodes, Set: map[string]string{"log.retention.ms": "1000"}},
		)
	}
	work("first")
	_, err := compact(t, n)
	must(t, err)
	job, err := n.beginCheckpoint()
	must(t, err)
	must(t, finishCheckpoint(n, job))

	work("second")
	payments := n.state.Topic("payments")
	first := state.TopicPartition{Topic: payments.Name}
	do(
		statetest.Bootstrap(), &state.Upgrade{Version: 1}, &state.PutNode{Node: n.state.Nodes()[0]}, &state.RemoveNode{ID: 9},
		&state.AddPartitions{ID: payments.ID, Count: 3},
		&state.DeleteTopic{ID: n.state.Topic("scratch").ID},
		&state.CreateTopic{Name: "late", ID: state.TopicID{9}, Partitions: 1},
		&state.AbortTxn{Producer: n.state.Txn("txn-1").Producer, Partition: first},
		&state.CommitOffsets{Group: "gone", Generation: -1, Offsets: []state.Offset{{TopicPartition: first}}},
		&state.DeleteOffsets{Group: "gone", Partitions: []state.TopicPartition{first}},
		&state.DeleteGroup{Group: "gone"},
		&state.Tick{TxnIDLifeMs: 200, ProducerLifeMs: 500, OffsetLifeMs: 500},
	)
	must(t, os.CopyFS(path, os.DirFS(dir)))
	must(t, os.Remove(filepath.Join(path, "lock")))
	must(t, os.WriteFile(path+".want", []byte(describe(t, n)), 0o644))
}
