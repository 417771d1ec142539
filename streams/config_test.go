package streams_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
)

func newWith(config streams.Config) error {
	b := streams.NewBuilder()
	streams.From(b, textTopic("in")).To(textTopic("out"))
	_, err := streams.New(b, config)
	return err
}

func TestNewRefusesBadSettings(t *testing.T) {
	client := func(options ...kgo.Opt) func(*streams.Config) {
		return func(c *streams.Config) { c.ClientOptions = options }
	}
	for want, change := range map[string]func(*streams.Config){
		"":                           client(kgo.ClientID("x"), kgo.DialTLS(), kgo.ProducerBatchCompression(kgo.ZstdCompression())),
		"application.id":             func(c *streams.Config) { c.ApplicationID = "" },
		`"../app" must be`:           func(c *streams.Config) { c.ApplicationID = "../app" },
		"bootstrap.servers":          func(c *streams.Config) { c.Brokers = []string{" "} },
		"Config.Brokers or":          func(c *streams.Config) { c.Brokers = []string{"host:port"} },
		"CommitInterval is 100ns":    func(c *streams.Config) { c.CommitInterval = 100 },
		"less than SessionTimeout":   func(c *streams.Config) { c.HeartbeatInterval = time.Minute },
		"uses no transactions":       func(c *streams.Config) { c.Guarantee, c.TransactionTimeout = streams.AtLeastOnce, time.Second },
		"at least 64 MiB":            func(c *streams.Config) { c.MemoryBytes = 256 },
		"an eighth of MemoryBytes":   func(c *streams.Config) { c.MaxStagedBytes = 1 << 30 },
		"needs static membership":    func(c *streams.Config) { c.DynamicMembership, c.StayInGroup = true, true },
		"sets cleanup.policy":        func(c *streams.Config) { c.TopicConfig = map[string]string{"cleanup.policy": "delete"} },
		"is also an input":           func(c *streams.Config) { c.DeadLetterTopic = "in" },
		"always with read_committed": client(kgo.FetchIsolationLevel(kgo.ReadUncommitted())),
		"[1] is for consuming":       client(kgo.ClientID("x"), kgo.ConsumerGroup("other")),
		"DisableIdempotentWrite":     client(kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck())),
		"acks=all":                   client(kgo.RequiredAcks(kgo.LeaderAck())),
		"has TransactionalID":        client(kgo.TransactionalID("mine")),
		"has TransactionTimeout":     client(kgo.TransactionTimeout(time.Minute)),
		"has RecordPartitioner":      client(kgo.RecordPartitioner(kgo.RoundRobinPartitioner())),
	} {
		config := streams.Config{ApplicationID: "app", Brokers: []string{"PLAINTEXT://127.0.0.1:9092"}}
		change(&config)
		if err := newWith(config); want != "" {
			wantErrorWith(t, err, want)
		} else if err != nil {
			t.Error(err)
		}
	}
}

func loadText(t *testing.T, text string) (streams.Config, error) {
	path := filepath.Join(t.TempDir(), "app.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return streams.LoadConfig(path)
}

func TestLoadConfigTakesKafkaStreamsNames(t *testing.T) {
	got, err := loadText(t, "\ufeff# saved on Windows\r\n"+strings.ReplaceAll(`application.id = orders
bootstrap.servers=a:9092, \
    b:9092,
processing.guarantee=EXACTLY_ONCE_V2
commit.interval.ms=0
producer.transaction.timeout.ms=5000
consumer.session.timeout.ms=7000
session.timeout.ms=6000
heartbeat.interval.ms: 500
auto.offset.reset=latest
state.dir=/var/lib/orders
state.cleanup.delay.ms=9223372036854775807
group.instance.id=orders-1
application.server=host:8080
num.standby.replicas=1
acceptable.recovery.lag=0
max.warmup.replicas=3
probing.rebalance.interval.ms=60000
replication.factor=3
topic.min.insync.replicas=2
repartition.purge.interval.ms=1000
topology.optimization=merge.repartition.topics, single.store.self.join
max.task.idle.ms=-1
max.request.size=2000000
statestore.uncommitted.max.bytes=1000000
semel.memory.bytes=100000000
semel.allow.plan.change=True
errors.dead.letter.queue.topic.name=letters
enable.transactional.statestores=true
isolation.level=read_committed
acks=-1
`, "\n", "\r\n"))
	want := streams.Config{
		ApplicationID: "orders", Brokers: []string{"a:9092", "b:9092"}, CommitInterval: time.Millisecond,
		TransactionTimeout: 5 * time.Second, SessionTimeout: 7 * time.Second, HeartbeatInterval: 500 * time.Millisecond,
		OffsetReset: streams.ResetLatest, StateDir: "/var/lib/orders", StateCleanupDelay: 100 * 365 * 24 * time.Hour,
		InstanceID: "orders-1", Address: "host:8080", Standbys: 1, AcceptableRecoveryLag: -1, MaxWarmups: 3,
		ProbingInterval: time.Minute, ReplicationFactor: 3, TopicConfig: map[string]string{"min.insync.replicas": "2"},
		PurgeInterval: time.Second, Optimizations: streams.MergeRepartitions | streams.SingleStoreSelfJoin,
		MaxTaskIdle: -time.Millisecond, MaxRecordBytes: 2_000_000, MaxStagedBytes: 1_000_000, MemoryBytes: 100_000_000,
		AllowPlanChange: true, DeadLetterTopic: "letters",
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v, %v\nwant %+v", got, err, want)
	}
	if err := newWith(got); err != nil {
		t.Error(err)
	}
}

func TestLoadConfigRefusesWhatItCannotHonour(t *testing.T) {
	for line, want := range map[string]string{
		"consumer.isolation.level=read_uncommitted": "aborted records",
		"producer.enable.idempotence=false":         "always idempotent",
		"acks=1":                                    "must be all",
		"enable.auto.commit=true":                   "only with the output",
		"transactional.id=mine":                     "remove it",
		"max.in.flight.requests.per.connection=6":   "1 to 5",
		"processing.guarantee=exactly_once":         "at_least_once, exactly_once_v2",
		"commit.interval.ms=1,000":                  "plain digits",
		"commit.interval.ms=100 # quick":            "plain digits",
		"replication.factor=70000":                  "out of range",
		"max.task.idle.ms=-2":                       "at least -1",
		"topology.optimization=all,none":            "cannot be part of a list",
		"processing.exception.handler=com.my.Own":   "Config.OnError",
		"default.timestamp.extractor=com.my.Own":    "Topic.WithTime",
		"security.protocol=TELEPATHY":               "security.protocol",
	} {
		_, err := loadText(t, line)
		name, _, _ := strings.Cut(line, "=")
		wantErrorWith(t, err, "app.properties", name, want)
	}
}

func TestSettingsWithNoEffectAreLoggedWithoutTheirValues(t *testing.T) {
	config, err := loadText(t, "application.id=a\nbootstrap.servers=b\nenable.transactional.statestores=false\nnum.stream.threads=4\nmy.password=hunter2")
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	err = newWith(config)
	for _, part := range []string{"always transactional", "tasks run on all cores", "my.password"} {
		if err != nil || !strings.Contains(log.String(), part) || strings.Contains(log.String(), "hunter2") {
			t.Errorf("got %v and the log %s, want %q", err, &log, part)
		}
	}
}

func TestJavasHandlersChooseActionsByStage(t *testing.T) {
	const handlers = `deserialization.exception.handler=org.apache.kafka.streams.errors.LogAndContinueExceptionHandler
processing.exception.handler=org.apache.kafka.streams.errors.LogAndFailProcessingExceptionHandler
`
	for text, want := range map[string][3]streams.Action{
		handlers: {streams.Skip, streams.Fail, streams.Fail},
		handlers + "errors.dead.letter.queue.topic.name=letters": {streams.DeadLetter, streams.Fail, streams.DeadLetter},
	} {
		config, err := loadText(t, text)
		if err != nil {
			t.Fatal(err)
		}
		for i, stage := range []streams.Stage{streams.Decoding, streams.Processing, streams.Producing} {
			if got := config.OnError(&streams.RecordError{Stage: stage}); got != want[i] {
				t.Errorf("%v gives action %d, want %d", stage, got, want[i])
			}
		}
	}
}
