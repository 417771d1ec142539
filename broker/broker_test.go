package broker_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/internal/testkit/fixture"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "semel")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	b, err := broker.Start(ctx, broker.Config{DataDir: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()

	// Any Kafka client can use it.
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.AllowAutoTopicCreation())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	record, err := client.ProduceSync(ctx, &kgo.Record{Topic: "payments", Value: []byte("42")}).First()
	fmt.Println(record.Offset, err)
	// Output: 0 <nil>
}

func quiet(t *testing.T) broker.Config {
	return broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
}

func start(t *testing.T, cfg broker.Config) *broker.Broker {
	t.Helper()
	b, err := broker.Start(t.Context(), cfg)
	fixture.Check(t, err)
	t.Cleanup(func() { fixture.Check(t, b.Close()) })
	return b
}

func wantRefusal(t *testing.T, cfg broker.Config, message string) {
	t.Helper()
	b, err := broker.Start(t.Context(), cfg)
	if err == nil {
		b.Close()
	}
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("got %v, want an error with %q", err, message)
	}
}

func TestDirectoryAndPortAreTakenOnce(t *testing.T) {
	first, second := quiet(t), quiet(t)
	b := start(t, first)
	wantRefusal(t, first, first.DataDir+" is in use by another broker")
	second.Listen = b.Addr()
	wantRefusal(t, second, "cannot listen for clients: listen tcp "+b.Addr())
	second.Listen, second.HTTP = "127.0.0.1:0", b.Addr()
	wantRefusal(t, second, "cannot listen for HTTP")

	// Neither a refusal nor a stop leaves anything held.
	fixture.Check(t, b.Close())
	start(t, first)
	start(t, second)
}

func TestDirectoryThatCannotBeTrustedIsRefused(t *testing.T) {
	edit := func(name string, change func([]byte) []byte) func(string) error {
		return func(dir string) error {
			names, _ := filepath.Glob(filepath.Join(dir, name))
			data, err := os.ReadFile(names[0])
			if err != nil {
				return err
			}
			return os.WriteFile(names[0], change(data), 0o600)
		}
	}
	replace := func(name, old, replacement string) func(string) error {
		return edit(name, func(data []byte) []byte { return []byte(strings.Replace(string(data), old, replacement, 1)) })
	}
	remove := func(name string) func(string) error {
		return func(dir string) error { return os.RemoveAll(filepath.Join(dir, name)) }
	}
	cfg := quiet(t)
	b := start(t, cfg)
	cluster := fixture.Connect(t, b.Addr())
	cluster.Produce(fixture.Records(cluster.CreateTopic("payments", 1, nil), 0, "paid")...)
	fixture.Check(t, b.Close())

	for message, damage := range map[string]func(dir string) error{
		"is in format 2, and this release reads only format 1; upgrade Semel": replace("identity.json", `"format": 1`, `"format": 2`),
		"checkpoint format 2":                 replace("checkpoint", "SEMELCKP\x00\x00\x00\x01", "SEMELCKP\x00\x00\x00\x02"),
		"log format 2":                        replace("wal/*.wal", "SEMELWAL\x00\x00\x00\x01", "SEMELWAL\x00\x00\x00\x02"),
		"does not match its checksum":         replace("checkpoint", "payments", "paymants"),
		".0.log should hold":                  edit("topics/payments-*/0/*.log", func(data []byte) []byte { return data[1:] }),
		"holds no log":                        remove("wal"),
		"restore the data directory":          remove("checkpoint"),
		"no identity.json; restore that file": remove("identity.json"),
	} {
		damaged := quiet(t)
		fixture.Check(t, os.CopyFS(damaged.DataDir, os.DirFS(cfg.DataDir)))
		fixture.Check(t, damage(damaged.DataDir))
		wantRefusal(t, damaged, message)
		if kept, _ := filepath.Glob(filepath.Join(damaged.DataDir, "topics/payments-*/0/*.log")); len(kept) != 1 {
			t.Errorf("%s: the segments are now %q", message, kept)
		}
	}
	cfg.NodeID = 2
	wantRefusal(t, cfg, "belongs to node 1, not node 2")

	kafka := quiet(t)
	fixture.Check(t, os.WriteFile(filepath.Join(kafka.DataDir, "meta.properties"), nil, 0o600))
	wantRefusal(t, kafka, "holds Apache Kafka's data")
}

func TestConfigThatCannotWorkIsRefused(t *testing.T) {
	setting := func(name, value string) func(*broker.Config) {
		return func(c *broker.Config) { c.Settings = map[string]string{name: value} }
	}
	two := map[int]string{1: "127.0.0.1:1", 2: "127.0.0.1:2"}
	for message, change := range map[string]func(*broker.Config){
		`invalid value "many" for num.partitions`:                                   setting("num.partitions", "many"),
		"transaction.state.log.replication.factor is 3, and a cluster of 1 gives 1": setting("transaction.state.log.replication.factor", "3"),
		"transaction.state.log.min.isr is 2":                                        setting("transaction.state.log.min.isr", "2"),
		`"127.0.0.1" for advertised.listeners: want NAME://HOST:PORT`:               setting("advertised.listeners", "127.0.0.1"),
		"clients cannot connect to the advertised address":                          func(c *broker.Config) { c.Advertise = "0.0.0.0:9092" },
		"for one node only":           func(c *broker.Config) { c.NoSync, c.Peers = true, two },
		"which the peers do not list": func(c *broker.Config) { c.NodeID, c.Peers = 3, two },
		"both have the address":       func(c *broker.Config) { c.Peers = map[int]string{1: two[1], 2: two[1]} },
	} {
		cfg := quiet(t)
		change(&cfg)
		wantRefusal(t, cfg, message)
	}
}

func TestHealthAndMetrics(t *testing.T) {
	cfg := quiet(t)
	cfg.HTTP = "127.0.0.1:0"
	b := start(t, cfg)
	cluster := fixture.Connect(t, b.Addr())
	topic := cluster.CreateTopic("payments", 1, nil)
	producer := cluster.Producer("till")
	producer.Begin(fixture.Records(topic, 0, "a")...).Commit()
	producer.Begin(fixture.Records(topic, 0, "b")...).Abort()
	producer.Begin(fixture.Records(topic, 0, "c", "d")...)

	for path, lines := range map[string][]string{
		"/health": {"ok\n"},
		"/metrics": {
			`semel_transactions_total{outcome="commit"} 1`, `semel_transactions_total{outcome="abort"} 1`, "semel_transactions_open 1",
			`semel_stable_offset_lag{topic="payments"} 2`, `semel_request_seconds_count{request="CreateTopics"} 1`, "semel_raft_leader 1",
			"\nsemel_oldest_open_transaction_seconds ", "\nsemel_log_sync_seconds_count ", `semel_raft_follower_lag_entries{node="1"} 0`,
		},
	} {
		resp, err := http.Get("http://" + b.HTTPAddr() + path)
		fixture.Check(t, err)
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		fixture.Check(t, err)
		for _, line := range lines {
			if !strings.Contains(string(body), line) {
				t.Errorf("%s lacks %q", path, line)
			}
		}
	}
}
