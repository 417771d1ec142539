package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/streams"
)

var samples = [][2]string{{"ann", "100"}, {"bob", "250"}, {"ann", "-30"}, {"cyd", "5"}, {"bob", "-250"}, {"ann", "12"}}

// demo runs the application on a broker of its own, makes the sample payments
// one by one, and prints the balance that follows each.
func demo(ctx context.Context, config streams.Config, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "balances")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	b, err := broker.Start(ctx, broker.Config{
		DataDir: filepath.Join(dir, "broker"), Listen: "127.0.0.1:0", Logger: config.Logger,
		Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	config.Brokers, config.StateDir = []string{b.Addr()}, cmp.Or(config.StateDir, dir)
	if err := createTopics(ctx, config.Brokers, payments.Name(), balances.Name()); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() {
		stopped <- run(ctx, config)
		stop()
	}()
	err = pay(ctx, b.Addr(), out)
	stop()
	return cmp.Or(<-stopped, err)
}

func pay(ctx context.Context, addr string, out io.Writer) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(balances.Name()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, sample := range samples {
		payment := &kgo.Record{Topic: payments.Name(), Key: []byte(sample[0]), Value: []byte(sample[1])}
		if err := client.ProduceSync(ctx, payment).FirstErr(); err != nil {
			return err
		}
		var results []*kgo.Record
		for len(results) == 0 {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			results = fetches.Records()
		}
		fmt.Fprintf(out, "%s  payment %4s  balance %4s\n", results[0].Key, payment.Value, results[0].Value)
	}
	return nil
}
