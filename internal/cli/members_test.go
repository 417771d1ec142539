package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit/fixture"
)

// One node grows into three, loses its founder, and comes back from one
// directory. A producer commits throughout, and no transaction may fail.
func TestClusterGrowsAndShrinksUnderLoad(t *testing.T) {
	t.Parallel()
	var dirs, peers []string
	for id := 1; id <= 3; id++ {
		dirs, peers = append(dirs, t.TempDir()), append(peers, fmt.Sprintf("%d=%s", id, reserveAddr(t)))
	}
	node := func(id int, args ...string) *served {
		return serve(t, append(args, "--data", dirs[id-1], "--listen", "127.0.0.1:0")...)
	}
	founder := node(1)
	sh := founder.shell()
	sh.createTopic("")

	var committed atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	failure := make(chan error, 1)
	producer := fixture.Connect(t, sh.addr).Producer("till").Client
	go func() {
		var err error
		for n := 1; err == nil && ctx.Err() == nil; n++ {
			if err = producer.BeginTransaction(); err == nil {
				err = producer.ProduceSync(sh.ctx, fixture.Records("payments", 0, fmt.Sprint(n))...).FirstErr()
			}
			if err == nil {
				err = producer.EndTransaction(sh.ctx, kgo.TryCommit)
				committed.Add(1)
			}
		}
		failure <- err
	}()
	step := func(line, want string) {
		t.Helper()
		sh.prints(line, want)
		before := committed.Load()
		sh.until(func() bool { return committed.Load() > before+1 || len(failure) > 0 }, func() string { return "a commit after " + line })
	}

	sh.fails("", "cluster add "+peers[1], "start it first")
	second, third := node(2, "--node-id", "2", "--peers", strings.Join(peers, ",")), node(3, "--node-id", "3", "--peers", strings.Join(peers, ","))
	second.says("waiting to enter a cluster")
	step("cluster add "+peers[1], "Added node 2. The cluster has 2 nodes.\n")
	third.says("run 'semel cluster add " + peers[2])
	step("cluster add "+peers[2], "Added node 3. The cluster has 3 nodes.\n")
	step("cluster transfer 3", "Node 3 is the leader.\n")
	sh.fails("", "cluster transfer 4", "its nodes are 1,2,3")
	sh.ok("", "topic create wide --replication-factor 3")

	stop()
	fixture.Check(t, fixture.Receive(t, failure))
	var want strings.Builder
	for n := range committed.Load() {
		fmt.Fprintln(&want, n+1)
	}

	sh = second.shell()
	sh.prints("cluster remove 1", "Removed node 1. The cluster has 2 nodes.\n")
	status := decodeOutput[quorum](sh, "cluster status --json")
	if ids := []int32{status.Nodes[0].ID, status.Nodes[1].ID}; len(status.Nodes) != 2 || !slices.Equal(ids, []int32{2, 3}) {
		t.Fatalf("got %+v", status)
	}
	founder.stop()
	third.stop().wantExit(t, exitOK, "stopping")
	semel(t.Context(), "", "cluster", "detach", dirs[1]).wantExit(t, exitFailed, "in use")
	second.stop()

	semel(t.Context(), "", "cluster", "detach", dirs[1]).wantExit(t, exitOK, "")
	node(2).shell().prints("consume @ --from-beginning --until-end", want.String())
}
