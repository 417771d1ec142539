//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// tool runs one of Kafka's tools, whose arguments hold no spaces, and returns
// its lines without padding.
func (c *cluster) tool(class, args string) printed {
	c.t.Helper()
	return c.printed(args, c.run(java(class), append([]string{"--bootstrap-server", c.addr}, strings.Fields(args)...)...))
}

func TestTopicsAndConfigsTools(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.tool(kafkaproc.Topics, "--create --topic orders --partitions 1 --config retention.ms=86400000").want("Created topic orders.")
	c.tool(kafkaproc.Topics, "--alter --topic orders --partitions 2").want()
	c.tool(kafkaproc.Configs, "--alter --topic orders --add-config cleanup.policy=[compact,delete] --delete-config retention.ms").
		want("Completed updating config for topic orders.")
	c.tool(kafkaproc.Configs, "--describe --topic orders").want(
		"Dynamic configs for topic orders are:",
		"cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete…}")
	c.tool(kafkaproc.Topics, "--describe --topic orders").want(
		"Topic: orders TopicId: … PartitionCount: 2 ReplicationFactor: 1 Configs: …cleanup.policy=compact,delete…",
		"Topic: orders Partition: 0 Leader: 1 Replicas: 1 Isr: 1 …",
		"Topic: orders Partition: 1 Leader: 1 Replicas: 1 Isr: 1 …")
	c.tool(kafkaproc.Configs, "--describe --broker 1 --all").only("num.partitions=").want("num.partitions=1 sensitive=false …")
	c.tool(kafkaproc.Topics, "--list --exclude-internal").want("orders")
	c.tool(kafkaproc.Topics, "--delete --topic orders").want()
	c.await("the topic deleted", func() bool {
		topics, err := c.admin.ListTopics(t.Context())
		return err == nil && len(topics) == 0
	})
}

func TestConsoleGroupAndOffsetTools(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.pipe([]string{"a\tone", "b\t둘", "c\tthree"}, java(kafkaproc.ConsoleProducer),
		"--bootstrap-server", c.addr, "--topic", "notes", "--reader-property", "parse.key=true")
	c.tool(kafkaproc.ConsoleConsumer, "--topic notes --group readers --from-beginning --max-messages 2 --formatter-property print.key=true").
		want("a one", "b 둘")

	c.tool(kafkaproc.ConsumerGroups, "--list --state").want("GROUP STATE", "readers Empty")
	c.tool(kafkaproc.ConsumerGroups, "--describe --group readers").only("GROUP", "readers").want(
		"GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID",
		"readers notes 0 2 3 1 - - -")
	c.tool(kafkaproc.ConsumerGroups, "--reset-offsets --group readers --topic notes --shift-by -1 --execute").
		want("GROUP TOPIC PARTITION NEW-OFFSET", "readers notes 0 1")

	reader := c.start("reader", java(kafkaproc.ConsoleConsumer), "--bootstrap-server", c.addr, "--topic", "notes", "--group", "readers")
	c.await("the rest of the notes", func() bool { return len(lines(reader.stdout.String())) >= 2 })
	c.printed("the reset group", reader.stdout.String()).want("둘", "three")
	c.tool(kafkaproc.ConsumerGroups, "--describe --group readers --members").want(
		"GROUP CONSUMER-ID HOST CLIENT-ID …PARTITIONS",
		"readers console-consumer-… /127.0.0.1 console-consumer 1")
	reader.stop(c.ctx())
	c.tool(kafkaproc.ConsumerGroups, "--delete-offsets --group readers --topic notes").want(
		"Request succeeded for deleting offsets from group readers.", "TOPIC PARTITION STATUS", "notes 0 Successful")
	c.tool(kafkaproc.ConsumerGroups, "--delete --group readers").
		want("Deletion of requested consumer groups ('readers') was successful.")

	cut := filepath.Join(t.TempDir(), "cut.json")
	check(t, os.WriteFile(cut, []byte(`{"version":1,"partitions":[{"topic":"notes","partition":0,"offset":2}]}`), 0o644))
	c.printed("delete-records", c.run(java(kafkaproc.DeleteRecords), "--bootstrap-server", c.addr, "--offset-json-file", cut)).
		only("partition").want("partition: notes-0 low_watermark: 2")
	c.tool(kafkaproc.GetOffsets, "--topic notes --time earliest").want("notes:0:2")
	c.tool(kafkaproc.GetOffsets, "--topic notes --time latest").want("notes:0:3")
}

func TestTransactionsTool(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.createTopics("orders")
	c.transact("stuck", "orders", []string{"never"})
	c.write(c.client(), "orders", []string{"behind"})

	c.tool(kafkaproc.Transactions, "list").want("TransactionalId Coordinator ProducerId TransactionState", "stuck 1 # Ongoing")
	c.tool(kafkaproc.Transactions, "describe --transactional-id stuck").want(
		"CoordinatorId TransactionalId ProducerId ProducerEpoch TransactionState TransactionTimeoutMs CurrentTransactionStartTimeMs TransactionDurationMs TopicPartitions",
		"1 stuck # 0 Ongoing 600000 # # orders-0")
	c.tool(kafkaproc.Transactions, "describe-producers --topic orders --partition 0").sorted().want(
		"# 0 # 0 # 0",
		"# 0 # 0 # None",
		"ProducerId ProducerEpoch LatestCoordinatorEpoch LastSequence LastTimestamp CurrentTransactionStartOffset")
	// Open is not hanging: its coordinator knows of it.
	c.tool(kafkaproc.Transactions, "find-hanging --broker-id 1 --max-transaction-timeout 0").
		want("Topic Partition ProducerId ProducerEpoch CoordinatorEpoch StartOffset LastTimestamp Duration(min)")

	if n := c.heldBack("orders"); n != 2 {
		t.Errorf("the open transaction holds back %d offsets, want 2", n)
	}
	c.tool(kafkaproc.Transactions, "abort --topic orders --partition 0 --start-offset 0").want()
	wantExact(t, "orders", valuesOf(c.read("orders", kgo.ReadCommitted())), values{{"behind"}})
}

func TestPerfTools(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.createTopics("load")
	const load = "--topic load --num-records 5000 --record-size 100 --throughput -1 --reporting-interval 600000"
	c.tool(kafkaproc.ProducerPerf, load).want("5000 records sent, …")
	c.tool(kafkaproc.ProducerPerf, load+" --transactional-id perf --transaction-duration-ms 20").want("5000 records sent, …")
	if n := len(c.read("load", kgo.ReadCommitted())); n != 10000 {
		t.Errorf("the topic holds %d records, want 10000", n)
	}
	c.tool(kafkaproc.ConsumerPerf, "--topic load --num-records 10000 --timeout 120000 --hide-header").want("…, …, 0.9537, #, 10000, …")
}
