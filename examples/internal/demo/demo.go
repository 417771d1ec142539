// Package demo is the main function that the streams examples share.
// It runs one on an embedded broker with sample input, or on the user's brokers.
package demo

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/streams"
)

// An Example is an application with sample input.
type Example struct {
	ID    string
	Steps func(*streams.Builder)
	// Topics are created if they are missing.
	Topics []string
	// DeadLetterTopic, if any, is one of Topics, and gets the records that fail.
	DeadLetterTopic string
	// Sample sends input, and prints the results that follow.
	Sample func(*Session)
}

// Main reads the flags, runs the example and exits.
func Main(e Example) {
	brokers := flag.String("brokers", "", "brokers, as `HOST:PORT,...` (default: an embedded broker with sample input)")
	state := flag.String("state", "", "`DIR` for this instance's state (default: one under the system's temporary directory)")
	standbys := flag.Int("standbys", 0, "spare copies of each partition's state")
	sample := flag.Bool("sample", false, "send the sample input to -brokers, print the results and stop; the topics must be new")
	describe := flag.Bool("describe", false, "print the plan and stop")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "%s: unexpected argument %q\n", e.ID, flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	config := streams.Config{Brokers: strings.Split(*brokers, ","), StateDir: *state, Standbys: *standbys}
	var err error
	switch {
	case *describe:
		err = e.describe(os.Stdout)
	case *brokers == "":
		err = e.PlayEmbedded(ctx, os.Stdout)
	case *sample:
		err = e.Play(ctx, config, os.Stdout)
	default:
		err = e.run(ctx, config)
	}
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", e.ID, err)
		os.Exit(1)
	}
}

func (e Example) app(config streams.Config) (*streams.App, error) {
	b := streams.NewBuilder()
	e.Steps(b)
	config.ApplicationID, config.DeadLetterTopic = cmp.Or(config.ApplicationID, e.ID), e.DeadLetterTopic
	return streams.New(b, config)
}

func (e Example) describe(out io.Writer) error {
	app, err := e.app(streams.Config{Brokers: []string{"127.0.0.1:9092"}}) // never contacted
	if err == nil {
		_, err = fmt.Fprint(out, app.Describe())
	}
	return err
}

func (e Example) run(ctx context.Context, config streams.Config) error {
	app, err := e.app(config)
	if err != nil {
		return err
	}
	if err := e.CreateTopics(ctx, config.Brokers); err != nil {
		return err
	}
	return app.Run(ctx)
}

func quietLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// Play runs the example until its sample is done.
func (e Example) Play(ctx context.Context, config streams.Config, out io.Writer) error {
	if err := e.CreateTopics(ctx, config.Brokers); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	config.Logger = quietLog()
	stopped := make(chan error, 1)
	go func() {
		stopped <- e.run(ctx, config)
		stop()
	}()
	s := &Session{ctx: ctx, brokers: config.Brokers, out: out}
	e.Sample(s)
	s.close()
	stop()
	return cmp.Or(<-stopped, s.err)
}

// PlayEmbedded is Play on a broker of its own.
func (e Example) PlayEmbedded(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", e.ID)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b, err := broker.Start(ctx, broker.Config{
		DataDir: filepath.Join(dir, "broker"), Listen: "127.0.0.1:0", Logger: quietLog(),
		Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"},
	})
	if err != nil {
		return err
	}
	return errors.Join(e.Play(ctx, streams.Config{Brokers: []string{b.Addr()}, StateDir: dir}, out), b.Close())
}
