//go:build interop

package doctor_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/props"
	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

func TestMain(m *testing.M) {
	defer kafkaproc.CloseShared()
	m.Run()
}

func sharedKafka(t *testing.T) string {
	addr, err := kafkaproc.Shared(t.Context())
	fixture.Check(t, err)
	return addr
}

func compileJava(t *testing.T) kafkaproc.Java {
	java, err := kafkaproc.Install(t.Context())
	fixture.Check(t, err)
	java, err = java.Compile(t.Context(), "testdata/java")
	fixture.Check(t, err)
	return java
}

func TestOnApacheKafka(t *testing.T) {
	t.Parallel()
	runSuite(t, sharedKafka(t))
}

func TestClientCasesOnJava(t *testing.T) {
	t.Parallel()
	var files []string
	for _, c := range clientCases {
		files = append(files, c.file)
	}
	out, err := compileJava(t).Run(t.Context(), "EffectiveSettings", files...)
	fixture.Check(t, err)
	lines := strings.Split(out, "\n")
	for i, c := range clientCases {
		if lines[i] != c.java {
			t.Errorf("%s: Java says %q, the case %q", c.file, lines[i], c.java)
		}
	}
}

func TestQuietOnJavaStreams(t *testing.T) {
	t.Parallel()
	c := fixture.Connect(t, sharedKafka(t))
	app, input, output := fixture.Name("app"), c.Topic(1), c.Topic(1)
	process, err := testkit.Start(compileJava(t).Command(t.Context(), "HealthyStreams", c.Addr, app, input, output, t.TempDir()))
	fixture.Check(t, err)
	defer process.Kill()
	examineBusy(t, c, input, output, doctor.Options{Topics: []string{input, output}}).wantNothingAbout(t, app, input, output)
}

func startKafka(t *testing.T, cfg kafkaproc.Config) *kafkaproc.Broker {
	broker, err := kafkaproc.Start(t.Context(), cfg)
	fixture.Check(t, err)
	t.Cleanup(func() { fixture.Check(t, broker.Close()) })
	return broker
}

// Semel can have neither a hanging transaction nor a short replica list.
func TestMisconfiguredApacheKafka(t *testing.T) {
	t.Parallel()
	settings := map[string]string{
		"transaction.state.log.replication.factor":  "2",
		"transaction.state.log.min.isr":             "3",
		"transaction.partition.verification.enable": "false", // as before Kafka 3.6
		"log.cleaner.dedupe.buffer.size":            "8388608",
	}
	first := startKafka(t, kafkaproc.Config{Settings: settings})
	c := fixture.Connect(t, first.Addr())
	thin := c.CreateTopic("app-thin-changelog", 1, nil)
	report := examine(t, c, doctor.Options{})
	report.want(t, doctor.OverReplicated, "transaction.state.log.replication.factor", "is 2, with 1 broker alive", "cannot be created")
	report.want(t, doctor.UnderReplicated, "transaction.state.log.min.isr", "is 3, and its replication factor is 2")
	report.wantNothingAbout(t, thin, "offsets.", "__consumer_offsets")

	t.Run("hanging transaction", func(t *testing.T) { testHanging(t, c) })

	addBroker(t, first, settings)
	fixture.Eventually(t, func() error {
		_, err := c.Admin.CreateTopic(t.Context(), 1, 2, nil, "app-safe-changelog")
		return err
	})
	fixture.Eventually(t, func() error {
		// A new client asks the first broker, as the doctor's will.
		metadata, err := kadm.NewClient(c.NewClient()).Metadata(t.Context())
		if err == nil && !metadata.Topics.Has("app-safe-changelog") {
			err = errors.New("the topic is not known yet")
		}
		return err
	})
	report = examine(t, c, doctor.Options{})
	report.want(t, doctor.UnderReplicated, thin, "is 1, with 2 brokers")
	report.want(t, doctor.UnderReplicated, "__consumer_offsets", "is 1, with 2 brokers")
	report.wantNothingAbout(t, "app-safe", "transaction.state.log.replication.factor")
}

func addBroker(t *testing.T, first *kafkaproc.Broker, settings map[string]string) {
	firsts, err := props.Load(filepath.Join(first.Dir(), "server.properties"))
	fixture.Check(t, err)
	var addrs [2]string
	for i := range addrs {
		addrs[i], err = first.ReserveAddr()
		fixture.Check(t, err)
	}
	settings["node.id"], settings["process.roles"] = "2", "broker"
	settings["controller.quorum.voters"] = firsts["controller.quorum.voters"]
	settings["listeners"] = fmt.Sprintf("PLAINTEXT://%s,INTERNAL://%s", addrs[0], addrs[1])
	settings["advertised.listeners"] = settings["listeners"]
	startKafka(t, kafkaproc.Config{Listen: addrs[0], Settings: settings})
}

func testHanging(t *testing.T, c *fixture.Cluster) {
	const producerID = 4242
	topic := c.Topic(1)
	c.Produce(fixture.Records(topic, 0, "before")...)
	writeUnowned(t, c, topic, producerID)
	c.Produce(fixture.Records(topic, 0, "after")...)
	commitOffset(t, c, "billing", topic, 1)
	examine(t, c, doctor.Options{OlderThan: time.Hour}).want(t, doctor.HangingTransaction, "producer 4242",
		"2 records waiting from offset 1; groups stopped there: billing.", "Run: semel txn abort --producer-id 4242")

	semel, err := semelproc.Build(t.Context())
	fixture.Check(t, err)
	out, err := testkit.Output(exec.CommandContext(t.Context(), semel, "txn", "abort", "--producer-id", "4242", "--brokers", c.Addr))
	if err != nil || !strings.Contains(out, "Aborted the hanging transaction") {
		t.Fatal(out, err)
	}
	if got := c.Read(topic, kgo.ReadCommitted()); fmt.Sprint(got) != "[before after]" {
		t.Errorf("a reader gets %v", got)
	}
	examine(t, c, doctor.Options{}).wantNothingAbout(t, "producer")
}

// writeUnowned writes a transactional record that no coordinator has heard of,
// as a produce request does that arrives after its transaction's abort.
func writeUnowned(t *testing.T, c *fixture.Cluster, topic string, producerID int64) {
	const transactional, afterLength, afterCRC = 0x10, 12, 21
	record := kmsg.Record{Value: []byte("late")}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		Magic: 2, Attributes: transactional, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: producerID, NumRecords: 1, Records: record.AppendTo(nil),
	}
	raw := batch.AppendTo(nil)
	batch.Length, batch.CRC = int32(len(raw)-afterLength), int32(crc32.Checksum(raw[afterCRC:], crc32.MakeTable(crc32.Castagnoli)))

	request := &kmsg.ProduceRequest{TransactionID: new("gone"), Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.AppendTo(nil)}}},
	}}
	client := c.NewClient(kgo.MaxVersions(kversion.V3_5_0()), kgo.TransactionalID("gone"))
	response, err := request.RequestWith(t.Context(), client.SeedBrokers()[0])
	fixture.Check(t, err)
	fixture.Check(t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
}
