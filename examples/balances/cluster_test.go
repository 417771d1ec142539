package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

// asProgram makes the test binary run main instead.
const asProgram = "BALANCES_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, brokers []string, dir string) *testkit.Process {
	self, err := os.Executable()
	must(t, err)
	log, err := os.OpenFile(filepath.Join(dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	must(t, err)
	defer log.Close()
	cmd := exec.Command(self, "-brokers", strings.Join(brokers, ","), "-state", dir, "-standbys", "1")
	cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1"), log
	p, err := testkit.Start(cmd)
	must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if text, err := os.ReadFile(log.Name()); t.Failed() && err == nil {
			t.Log(testkit.Tail(string(text)))
		}
	})
	return p
}

// Every payment is 1, so an account's balances must count up with no gap and no
// repeat.
func TestBalancesAreExactThroughKillsOfTheProgramAndOfTheClustersLeader(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cluster, err := semelproc.StartCluster(ctx, 3, semelproc.Config{Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"}})
	must(t, err)
	t.Cleanup(func() { cluster.Close() })
	must(t, example.CreateTopics(ctx, cluster.Addrs()))
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.ConsumeTopics(balances.Name()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	must(t, err)
	defer client.Close()

	const accounts = 60
	paid, read, last := 0, 0, make(map[string]int)
	pay := func(rounds int) {
		var records []*kgo.Record
		for i := range rounds * accounts {
			records = append(records, &kgo.Record{Topic: payments.Name(), Key: fmt.Append(nil, "account-", i%accounts), Value: []byte("1")})
		}
		must(t, client.ProduceSync(ctx, records...).FirstErr())
		paid += len(records)
	}
	check := func() {
		t.Helper()
		for read < paid {
			client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
				read++
				if last[string(r.Key)]++; string(r.Value) != strconv.Itoa(last[string(r.Key)]) {
					t.Fatalf("balance number %d of %s is %s", last[string(r.Key)], r.Key, r.Value)
				}
			})
			must(t, ctx.Err())
		}
	}
	// during makes a fault happen while payments are being processed.
	during := func(fault func()) {
		t.Helper()
		for range 10 {
			pay(20)
		}
		fault()
		pay(20)
		check()
	}

	dir := t.TempDir()
	first := start(t, cluster.Addrs(), dir)
	start(t, cluster.Addrs(), t.TempDir())
	during(func() {})
	during(func() {
		first.Kill()
		first = start(t, cluster.Addrs(), dir)
	})
	var killed *semelproc.Broker
	for range 2 {
		if killed != nil {
			must(t, killed.Restart(ctx))
		}
		killed, err = cluster.Leader(ctx)
		must(t, err)
		during(killed.Kill)
	}
	must(t, first.Stop(ctx))
	during(func() {})
}
