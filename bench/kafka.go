package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func startKafka(layers ...map[string]string) starter {
	// Deleted topics leave the disk at once, not during another broker's sample.
	settings := map[string]string{"log.segment.delete.delay.ms": "100", "log.initial.task.delay.ms": "100"}
	for _, layer := range layers {
		maps.Copy(settings, layer)
	}
	return func(ctx context.Context, dir string, nodes int) (cluster, error) {
		cfg := kafkaproc.Config{Dir: dir, Settings: settings, JVMFlags: kafkaproc.ServerFlags()}
		if nodes > 1 {
			return startKafkaCluster(ctx, cfg, nodes)
		}
		b, err := kafkaproc.Start(ctx, cfg)
		if err != nil {
			return cluster{}, err
		}
		return single(b), nil
	}
}

// startKafkaCluster makes every node both broker and controller.
func startKafkaCluster(ctx context.Context, base kafkaproc.Config, nodes int) (cluster, error) {
	var ports []*testkit.Port
	brokers := make([]testkit.Broker, nodes)
	closeAll := func() (err error) {
		for _, b := range brokers {
			if b != nil {
				err = errors.Join(err, b.Close())
			}
		}
		for _, port := range ports {
			port.Release()
		}
		return err
	}
	for range 3 * nodes {
		port, err := testkit.ReservePort()
		if err != nil {
			return cluster{}, errors.Join(err, closeAll())
		}
		ports = append(ports, port)
	}
	client, internal, controller := ports[:nodes], ports[nodes:2*nodes], ports[2*nodes:]
	var voters []string
	for i, port := range controller {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, port.Addr))
	}

	errs := make([]error, nodes)
	var wg sync.WaitGroup
	for i := range nodes {
		advertised := "PLAINTEXT://" + client[i].Addr + ",INTERNAL://" + internal[i].Addr
		cfg := base
		cfg.Dir, cfg.Listen = filepath.Join(base.Dir, fmt.Sprint("node-", i+1)), client[i].Addr
		cfg.Settings = map[string]string{
			"node.id":                  fmt.Sprint(i + 1),
			"listeners":                advertised + ",CONTROLLER://" + controller[i].Addr,
			"advertised.listeners":     advertised,
			"controller.quorum.voters": strings.Join(voters, ","),

			"min.insync.replicas":                      "2",
			"offsets.topic.replication.factor":         "3",
			"transaction.state.log.replication.factor": "3",
			"transaction.state.log.min.isr":            "2",
		}
		maps.Copy(cfg.Settings, base.Settings)
		wg.Go(func() {
			if errs[i] = os.Mkdir(cfg.Dir, 0o755); errs[i] != nil {
				return
			}
			var b *kafkaproc.Broker
			if b, errs[i] = kafkaproc.Start(ctx, cfg); errs[i] == nil {
				brokers[i] = b
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return cluster{}, errors.Join(err, closeAll())
	}
	return cluster{brokers, closeAll}, nil
}
