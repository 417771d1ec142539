//go:build interop

package interop

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// With default settings the killed program keeps its partitions for the 45 s
// of its session, which is most of this test's time.
func TestJavaEnricherWithDefaultSettings(t *testing.T) {
	t.Parallel()
	const input, output = "orders", "orders-enriched"
	c := startCluster(t)
	c.createTopics(input, output)
	enricher := c.start("enricher", java("Enrich"), c.addr)
	stopFeeding := c.feed(input)
	c.awaitOwners(copiers, "enricher")
	c.awaitCaughtUp(copiers, input)

	c.beforeCommit("enricher", output, c.crashBroker)
	c.awaitCaughtUp(copiers, input)
	c.afterCommit("enricher", c.crashBroker)
	c.awaitCaughtUp(copiers, input)

	careful, eager := c.startConsole(output, "read_committed"), c.startConsole(output, "read_uncommitted")
	c.awaitShown(careful, 1)
	c.awaitShown(eager, 1)

	g := c.catchCommit("enricher", output)
	stable := c.offsets(c.admin.ListCommittedOffsets, output)
	written := c.read(output, kgo.ReadUncommitted())
	committed := slices.DeleteFunc(slices.Clone(written), func(r *kgo.Record) bool { return r.Offset >= stable[r.Partition] })
	if len(committed) == len(written) {
		t.Fatal("the open transaction holds no record")
	}
	wantLines(t, "read_uncommitted during the transaction", c.awaitShown(eager, len(written)), sortedValues(written))
	wantLines(t, "read_committed during the transaction", c.awaitShown(careful, len(committed)), sortedValues(committed))

	enricher.kill()
	g.open(faultproxy.DropRequest)
	c.start("enricher", java("Enrich"), c.addr)
	c.wantUpperCaseCopy(stopFeeding(), input, output, 1)

	// Had the console shown an aborted record, even late, it would be here twice.
	all := sortedValues(c.read(output, kgo.ReadCommitted()))
	wantLines(t, "read_committed in the end", c.awaitShown(careful, len(all)), all)
}

func (c *cluster) startConsole(topic, isolation string) *daemon {
	return c.start("the console at "+isolation, java(kafkaproc.ConsoleConsumer),
		"--bootstrap-server", c.addr, "--topic", topic, "--from-beginning", "--isolation-level", isolation)
}

// awaitShown waits for n lines from console and returns all it has shown, sorted.
func (c *cluster) awaitShown(console *daemon, n int) []string {
	c.t.Helper()
	c.await(fmt.Sprintf("%d lines on %s", n, console.name), func() bool { return len(lines(console.stdout.String())) >= n })
	return sorted(lines(console.stdout.String()))
}

func sorted(all []string) []string { return slices.Sorted(slices.Values(all)) }

func sortedValues(records []*kgo.Record) []string {
	v := valuesOf(records)
	return sorted(slices.Concat(v[:]...))
}
