//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/faultproxy"
)

// copiers is the group of every copy program.
const copiers = "copiers"

func TestCopyLoopThroughRebalancesAndKills(t *testing.T) {
	t.Parallel()
	for _, client := range exactlyOnceClients {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t)
			c.createTopics("in", "out")
			member := func(name string) *daemon { return c.start(name, client.program, "copy", c.addr, "in", "out", name) }

			ann := member("ann")
			stopFeeding := c.feed("in")
			c.awaitOwners(copiers, "ann")
			c.awaitCaughtUp(copiers, "in")
			bob := member("bob")
			c.awaitOwners(copiers, "ann", "bob")

			c.beforeCommit("ann", "out", c.crashBroker)
			c.awaitCaughtUp(copiers, "in")
			c.afterCommit("bob", c.crashBroker)
			c.awaitCaughtUp(copiers, "in")

			// A zombie: ann stalls before her offsets arrive, and wakes once bob
			// has copied the same records.
			g := c.catch("offsets from ann", offsetsBy("ann"))
			check(t, ann.Pause())
			c.awaitOwners(copiers, "bob")
			c.awaitCaughtUp(copiers, "in")
			g.open(faultproxy.Pass)
			check(t, ann.Resume())
			c.awaitOwners(copiers, "ann", "bob")

			c.beforeCommit("bob", "out", bob.kill)
			member("bob")
			c.awaitCaughtUp(copiers, "in")

			const abortedTransactions = 2 // the zombie's and the killed member's
			c.wantUpperCaseCopy(stopFeeding(), "in", "out", abortedTransactions)
		})
	}
}

// wantUpperCaseCopy waits for the copiers to finish input. Output must then
// hold its records exactly, beside those of the aborted transactions.
func (c *cluster) wantUpperCaseCopy(records []*kgo.Record, input, output string, abortedTransactions int) {
	c.t.Helper()
	c.awaitCaughtUp(copiers, input)
	want := valuesOf(records)
	for _, partition := range want {
		for i, value := range partition {
			partition[i] = strings.ToUpper(value)
		}
	}
	committed := c.read(output, kgo.ReadCommitted())
	wantExact(c.t, output, valuesOf(committed), want)
	logRepeats(c.t, committed)
	c.wantAborted(output, committed, abortedTransactions)
}

// wantAborted shows that the faults struck: besides the committed records, topic
// holds some from at least this many producers or epochs.
func (c *cluster) wantAborted(topic string, committed []*kgo.Record, writers int) {
	c.t.Helper()
	kept := map[[2]int64]bool{}
	for _, r := range committed {
		kept[[2]int64{int64(r.Partition), r.Offset}] = true
	}
	aborted := map[[2]int64]bool{}
	for _, r := range c.read(topic, kgo.ReadUncommitted()) {
		if !kept[[2]int64{int64(r.Partition), r.Offset}] {
			aborted[[2]int64{r.ProducerID, int64(r.ProducerEpoch)}] = true
		}
	}
	if len(aborted) < writers {
		c.t.Errorf("%s holds aborted records from %d writers, want at least %d", topic, len(aborted), writers)
	}
	c.t.Logf("%s holds %d committed records, and aborted ones from %d writers", topic, len(committed), len(aborted))
}

// logRepeats says who wrote both copies of each duplicate, which tells a failed
// fence from a failed retry.
func logRepeats(t *testing.T, records []*kgo.Record) {
	origin := func(r *kgo.Record) string {
		return fmt.Sprintf("offset %d by producer %d, epoch %d, at %s", r.Offset, r.ProducerID, r.ProducerEpoch, r.Timestamp.Format(clock))
	}
	first := map[string]*kgo.Record{}
	for _, r := range records {
		if earlier := first[string(r.Value)]; earlier != nil {
			t.Logf("partition %d has %q at %s and at %s", r.Partition, r.Value, origin(earlier), origin(r))
		}
		first[string(r.Value)] = r
	}
}

// awaitCaughtUp waits until group has committed all that topic holds now.
func (c *cluster) awaitCaughtUp(group, topic string) {
	c.t.Helper()
	ends := c.offsets(c.admin.ListEndOffsets, topic)
	c.await(group+" catch up on "+topic, func() bool {
		committed, err := c.admin.FetchOffsets(c.t.Context(), group)
		for p, end := range ends {
			if at, _ := committed.Lookup(topic, p); at.At < end {
				return false
			}
		}
		return err == nil
	})
}

// awaitOwners waits until group is stable, and the clients, in sorted order,
// are its only members and each own a partition.
func (c *cluster) awaitOwners(group string, clients ...string) {
	c.t.Helper()
	c.await(group+" settle on "+strings.Join(clients, " and "), func() bool {
		described, err := c.admin.DescribeGroups(c.t.Context(), group)
		if err != nil || described[group].State != "Stable" {
			return false
		}
		var owners []string
		for _, m := range described[group].Members {
			assigned, ok := m.Assigned.AsConsumer()
			if !ok || len(assigned.Topics) == 0 {
				return false
			}
			owners = append(owners, m.ClientID)
		}
		slices.Sort(owners)
		return slices.Equal(owners, clients)
	})
}
