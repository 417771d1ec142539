//go:build interop

package interop

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// commitOneCopy has a group member copy one record in a transaction, and leave.
func (c *cluster) commitOneCopy() {
	c.t.Helper()
	c.createTopics("in", "out")
	c.write(c.client(), "in", []string{"paid"})
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(c.addr), kgo.ClientID("teller"), kgo.TransactionalID("payments"),
		kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("in"), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.Balancers(kgo.RangeBalancer()), kgo.ProducerBatchCompression(kgo.NoCompression()),
	)
	check(c.t, err)
	defer session.Close()
	check(c.t, session.PollFetches(c.ctx()).Err())
	check(c.t, session.Begin())
	check(c.t, session.ProduceSync(c.ctx(), &kgo.Record{Topic: "out", Value: []byte("PAID")}).FirstErr())
	if committed, err := session.End(c.ctx(), kgo.TryCommit); !committed || err != nil {
		c.t.Fatalf("commit = %v, %v", committed, err)
	}
	c.await("the commit markers", func() bool { return c.heldBack("out")+c.heldBack("__consumer_offsets") == 0 })
}

// Where Kafka's hash puts the transactional id "payments" and the group "billing".
const paymentsPartition, billingPartition = 13, 9

func TestFormattersDecodeInternalTopics(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.commitOneCopy()
	format := func(formatter, topic string, partition int32, records int) printed {
		return c.tool(kafkaproc.ConsoleConsumer, fmt.Sprintf(
			"--topic %s --partition %d --offset earliest --max-messages %d --formatter org.apache.kafka.tools.consumer.%s",
			topic, partition, records, formatter)).objects()
	}
	format("TransactionLogMessageFormatter", "__transaction_state", paymentsPartition, 5).want(transactionLog()...)
	groupRecords := len(c.read("__consumer_offsets", kgo.ReadUncommitted()))
	format("OffsetsMessageFormatter", "__consumer_offsets", billingPartition, groupRecords).want(offsetCommit)
	format("GroupMetadataMessageFormatter", "__consumer_offsets", billingPartition, groupRecords).
		without(unjoinedGroup).want(joinedGroup, emptiedGroup)
}

// What commitOneCopy leaves in the internal topics, as the formatters and
// dump-log both print it.
const (
	offsetCommit = `…{"group":"billing","topic":"in","partition":0}}…{"offset":1,"leaderEpoch":#,"metadata":"teller-…","commitTimestamp":#…`
	joinedGroup  = `…{"group":"billing"}}…{"protocolType":"consumer","generation":1,"protocol":"range","leader":"teller-…",` +
		`"currentStateTimestamp":#,"members":[{"memberId":"teller-…","groupInstanceId":null,"clientId":"teller",` +
		`"clientHost":"/127.0.0.1","rebalanceTimeout":60000,"sessionTimeout":45000,"subscription":…,"assignment":…}]}}…`
	emptiedGroup = `…{"group":"billing"}}…{"protocolType":"consumer","generation":2,"protocol":null,"leader":null,` +
		`"currentStateTimestamp":#,"members":[]}}…`
	// Kafka also records a group before anyone has joined it.
	unjoinedGroup = `"generation":0,`
)

func transactionLog() []string {
	const out, offsets = `{"topic":"out","partitionIds":[0]}`, `{"topic":"__consumer_offsets","partitionIds":[9]}`
	state := func(epoch int, status, partitions string) string {
		return fmt.Sprintf(`…{"transactionalId":"payments"}}…{"producerId":#,…"producerEpoch":%d,"transactionTimeoutMs":40000,`+
			`"transactionStatus":%q,"transactionPartitions":%s,"transactionLastUpdateTimestampMs":#,"transactionStartTimestampMs":#…`,
			epoch, status, partitions)
	}
	return []string{
		state(0, "Empty", "null"),
		state(0, "Ongoing", "["+out+"]"),
		state(0, "Ongoing", "["+offsets+","+out+"]"),
		state(1, "PrepareCommit", "["+offsets+","+out+"]"),
		state(1, "CompleteCommit", "[]"),
	}
}

func TestDumpLogReadsSegments(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.commitOneCopy()
	check(t, c.transact("regretful", "out", []string{"VOID"}).EndTransaction(c.ctx(), kgo.TryAbort))
	c.await("the abort marker", func() bool { return c.heldBack("out") == 0 })
	long := strings.Repeat("z", 200)
	c.write(c.client(kgo.ProducerBatchCompression(kgo.ZstdCompression())), "out", []string{long})

	if !onKafka {
		// Until a checkpoint, a segment's newest bytes are only in the Raft log.
		check(t, c.nodes[0].Stop(c.ctx()))
	}

	dump := func(topic string, partition int32, flag string) printed {
		return c.printed("dump-log on "+topic, c.run(java(kafkaproc.DumpLog), "--files", c.segment(topic, partition), flag))
	}
	batch := func(offset, sequence, epoch int, transactional, control bool, codec string) string {
		return fmt.Sprintf("baseOffset: %[1]d lastOffset: %[1]d count: 1 baseSequence: %[2]d lastSequence: %[2]d producerId: # "+
			"producerEpoch: %d partitionLeaderEpoch: # isTransactional: %t isControl: %t deleteHorizonMs: OptionalLong.empty "+
			"position: # CreateTime: # size: # magic: 2 compresscodec: %s crc: # isvalid: true",
			offset, sequence, epoch, transactional, control, codec)
	}
	dump("out", 0, "--print-data-log").want(
		"Dumping ….log",
		"Log starting offset: 0",
		batch(0, 0, 0, true, false, "none"), "| offset: 0 … payload: PAID",
		batch(1, -1, 1, true, true, "none"), "| offset: 1 … endTxnMarker: COMMIT coordinatorEpoch: #",
		batch(2, 0, 0, true, false, "none"), "| offset: 2 … payload: VOID",
		batch(3, -1, 1, true, true, "none"), "| offset: 3 … endTxnMarker: ABORT coordinatorEpoch: #",
		batch(4, 0, 0, false, false, "zstd"), "| offset: 4 … payload: "+long)
	dump("__transaction_state", paymentsPartition, "--transaction-log-decoder").only("|").want(transactionLog()...)
	dump("__consumer_offsets", billingPartition, "--offsets-decoder").only("|").without(unjoinedGroup).
		want(joinedGroup, offsetCommit, "| offset: # … endTxnMarker: COMMIT coordinatorEpoch: #", emptiedGroup)
}

// segment returns the path of a partition's only segment.
func (c *cluster) segment(topic string, partition int32) string {
	c.t.Helper()
	pattern := fmt.Sprintf("topics/%s-*/%d/*.log", topic, partition)
	if onKafka {
		pattern = fmt.Sprintf("%s-%d/*.log", topic, partition)
	}
	files, err := filepath.Glob(filepath.Join(c.nodes[0].DataDir(), pattern))
	if err != nil || len(files) != 1 {
		c.t.Fatalf("%s matches %q (%v), want one segment", pattern, files, err)
	}
	return files[0]
}
