//go:build interop

package interop

import (
	"slices"
	"testing"

	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

func TestJavaCopyLoopThroughLeaderKills(t *testing.T) {
	t.Parallel()
	if onKafka {
		t.Skip("only Semel has one leader for everything")
	}
	c := newCluster(t, 3)
	var configs []semelproc.Config
	for _, n := range c.nodes {
		configs = append(configs, semelproc.Config{Advertise: n.advertised, Settings: quickSettings()})
	}
	semel, err := semelproc.StartNodes(t.Context(), configs)
	check(t, err)
	t.Cleanup(func() { check(t, semel.Close()) })
	for i, n := range c.nodes {
		n.Server = semel.Nodes[i].Server
	}
	c.connect()
	var fallen *node
	killLeader := func() {
		leader, err := semel.Leader(c.ctx())
		check(t, err)
		fallen = c.nodes[slices.Index(semel.Nodes, leader)]
		c.kill(fallen)
	}

	c.createTopics("in", "out")
	member := func(name string) *daemon { return c.start(name, javaClient, "copy", c.addr, "in", "out", name) }
	member("ann")
	bob := member("bob")
	stopFeeding := c.feed("in")
	c.awaitOwners(copiers, "ann", "bob")

	// Each fallen leader stays down until the other two have carried on. The
	// next failover then needs its vote.
	for _, failover := range []func(){
		func() { c.beforeCommit("ann", "out", killLeader) },
		func() { c.afterCommit("ann", killLeader) },
		func() { c.beforeCommit("bob", "out", func() { bob.kill(); killLeader() }); member("bob") },
	} {
		failover()
		c.awaitCaughtUp(copiers, "in")
		c.revive(fallen)
	}
	c.wantUpperCaseCopy(stopFeeding(), "in", "out", 1)
}
