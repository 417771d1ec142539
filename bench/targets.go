package main

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

// target is a broker with its settings.
type target struct {
	label
	start func(ctx context.Context, dir string) (testkit.Broker, error)
	jvm   bool
	// quickRetries puts the client's back-offs at their minimum.
	quickRetries bool
}

// The first broker chosen is the one that the others are compared with.
var targets = []target{
	{label: label{"semel", "Semel as shipped: acknowledged means synced"}, start: startSemel(false)},
	{label: label{"semel-nosync", "Semel with --sync=false"}, start: startSemel(true)},
	{label: label{"kafka", "Apache Kafka " + kafkaproc.Version + " as shipped, which does not sync"}, start: startKafka(), jvm: true},
	{label: label{"kafka-tuned", "Kafka with the broker's and the client's back-offs and lingering at their minimum"},
		start: startKafka(kafkaTuning), jvm: true, quickRetries: true},
	{label: label{"kafka-flush", "Kafka tuned, and with flush.messages=1"},
		start: startKafka(kafkaTuning, map[string]string{"log.flush.interval.messages": "1"}), jvm: true, quickRetries: true},
	{label: label{"kfake", "franz-go's test broker with synced writes"}, start: startKfake(true)},
	{label: label{"kfake-memory", "kfake with no disk: about the client's own time"}, start: startKfake(false)},
}

var kafkaTuning = map[string]string{
	"add.partitions.to.txn.retry.backoff.ms": "1",
	"group.coordinator.append.linger.ms":     "0",
}

// retryPause is the wait after CONCURRENT_TRANSACTIONS.
func (t target) retryPause() time.Duration {
	if t.quickRetries {
		return time.Millisecond
	}
	return 20 * time.Millisecond // the client's default
}

func (t target) clientOptions() []kgo.Opt {
	if !t.quickRetries {
		return nil
	}
	return []kgo.Opt{
		kgo.ConcurrentTransactionsBackoff(t.retryPause()),
		kgo.RetryBackoffFn(func(int) time.Duration { return t.retryPause() }),
		kgo.RequestRetries(10_000),
	}
}

func startSemel(noSync bool) func(context.Context, string) (testkit.Broker, error) {
	return func(ctx context.Context, dir string) (testkit.Broker, error) {
		return semelproc.Start(ctx, semelproc.Config{Dir: dir, NoSync: noSync})
	}
}

func startKafka(layers ...map[string]string) func(context.Context, string) (testkit.Broker, error) {
	// Deleted topics leave the disk at once, not during another broker's sample.
	settings := map[string]string{"log.segment.delete.delay.ms": "100", "log.initial.task.delay.ms": "100"}
	for _, layer := range layers {
		maps.Copy(settings, layer)
	}
	return func(ctx context.Context, dir string) (testkit.Broker, error) {
		return kafkaproc.Start(ctx, kafkaproc.Config{Dir: dir, Settings: settings, JVMFlags: kafkaproc.ServerFlags()})
	}
}

// serveKfakeCommand makes this program a kfake broker, so that kfake has a
// process of its own to be metered like the others.
const serveKfakeCommand = "serve-kfake"

func startKfake(synced bool) func(context.Context, string) (testkit.Broker, error) {
	return func(ctx context.Context, dir string) (testkit.Broker, error) {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		server, err := testkit.NewServer(dir, "")
		if err != nil {
			return nil, err
		}
		args := []string{serveKfakeCommand, server.Addr()}
		if synced {
			args = append(args, server.DataDir())
		}
		if err := server.Launch(ctx, func() *exec.Cmd { return exec.Command(self, args...) }); err != nil {
			return nil, errors.Join(err, server.Close())
		}
		return server, nil
	}
}

// serveKfake takes an address and, to sync writes, a directory.
func serveKfake(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New(serveKfakeCommand + " needs an address")
	}
	addr, err := netip.ParseAddrPort(args[0])
	if err != nil {
		return err
	}
	opts := []kfake.Opt{kfake.Ports(int(addr.Port()))}
	if len(args) > 1 {
		opts = append(opts, kfake.DataDir(args[1]), kfake.SyncWrites())
	}
	cluster, err := kfake.NewCluster(opts...)
	if err != nil {
		return err
	}
	defer cluster.Close()
	<-ctx.Done()
	return nil
}
