package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

// target is a broker with its settings.
type target struct {
	label
	start starter
	nodes int
	jvm   bool
	// quickRetries puts the client's back-offs at their minimum.
	quickRetries bool
}

// starter starts the nodes of a target, which have the ids 1, 2 and so on.
type starter func(ctx context.Context, dir string, nodes int) (cluster, error)

// cluster is a target's processes, and what else must be freed with them.
type cluster struct {
	brokers []testkit.Broker
	close   func() error
}

func single(b testkit.Broker) cluster { return cluster{[]testkit.Broker{b}, b.Close} }

// In each row, the first target chosen is compared with the others.
var targets = []target{
	{label: label{"semel", "Semel as shipped: acknowledged means synced"}, nodes: 1, start: startSemel(false)},
	{label: label{"semel-nosync", "Semel with --sync=false"}, nodes: 1, start: startSemel(true)},
	{label: label{"kafka", "Apache Kafka " + kafkaproc.Version + " as shipped, which does not sync"}, nodes: 1, start: startKafka(), jvm: true},
	{label: label{"kafka-tuned", "Kafka with the broker's and the client's back-offs and lingering at their minimum"},
		nodes: 1, start: startKafka(kafkaTuning), jvm: true, quickRetries: true},
	{label: label{"kafka-flush", "Kafka tuned, and with flush.messages=1"},
		nodes: 1, start: startKafka(kafkaTuning, map[string]string{"log.flush.interval.messages": "1"}), jvm: true, quickRetries: true},
	{label: label{"kfake", "franz-go's test broker with synced writes"}, nodes: 1, start: startKfake(true)},
	{label: label{"kfake-memory", "kfake with no disk: about the client's own time"}, nodes: 1, start: startKfake(false)},
	{label: label{"semel-3", "Three Semel nodes"}, nodes: 3, start: startSemel(false)},
	{label: label{"kafka-3", "Three Kafka nodes as shipped, with replication factor 3 and min ISR 2"}, nodes: 3, start: startKafka(), jvm: true},
	{label: label{"kafka-3-tuned", "The same three, tuned"}, nodes: 3, start: startKafka(kafkaTuning), jvm: true, quickRetries: true},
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

func startSemel(noSync bool) starter {
	return func(ctx context.Context, dir string, nodes int) (cluster, error) {
		cfg := semelproc.Config{Dir: dir, NoSync: noSync}
		if nodes == 1 {
			b, err := semelproc.Start(ctx, cfg)
			if err != nil {
				return cluster{}, err
			}
			return single(b), nil
		}
		started, err := semelproc.StartCluster(ctx, nodes, cfg)
		if err != nil {
			return cluster{}, err
		}
		c := cluster{close: started.Close}
		for _, node := range started.Nodes {
			c.brokers = append(c.brokers, node)
		}
		return c, nil
	}
}
