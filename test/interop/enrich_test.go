//go:build interop

package interop

import (
	"slices"
	"strconv"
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

	console := []string{"--bootstrap-server", c.addr, "--topic", output, "--from-beginning", "--isolation-level"}
	careful := c.start("console", java(kafkaproc.ConsoleConsumer), append(console, "read_committed")...)
	awaitShown := func(n int) []string {
		c.await("the console show the committed records", func() bool { return len(lines(careful.stdout.String())) >= n })
		return sorted(lines(careful.stdout.String()))
	}
	awaitShown(1)

	g := c.catchCommit("enricher", output)
	stable := c.offsets(c.admin.ListCommittedOffsets, output)
	written := c.read(output, kgo.ReadUncommitted())
	committed := slices.DeleteFunc(slices.Clone(written), func(r *kgo.Record) bool { return r.Offset >= stable[r.Partition] })
	if len(committed) == len(written) {
		t.Fatal("the open transaction holds no record")
	}
	eager := c.run(java(kafkaproc.ConsoleConsumer), append(console, "read_uncommitted", "--max-messages", strconv.Itoa(len(written)))...)
	wantLines(t, "read_uncommitted during the transaction", sorted(lines(eager)), sortedValues(written))
	wantLines(t, "read_committed during the transaction", awaitShown(len(committed)), sortedValues(committed))

	enricher.kill()
	g.open(faultproxy.DropRequest)
	c.start("enricher", java("Enrich"), c.addr)
	c.wantUpperCaseCopy(stopFeeding(), input, output, 1)

	// Had the console shown an aborted record, even late, it would be here twice.
	all := sortedValues(c.read(output, kgo.ReadCommitted()))
	wantLines(t, "read_committed in the end", awaitShown(len(all)), all)
}

func sorted(all []string) []string { return slices.Sorted(slices.Values(all)) }

func sortedValues(records []*kgo.Record) []string {
	v := valuesOf(records)
	return sorted(slices.Concat(v[:]...))
}
