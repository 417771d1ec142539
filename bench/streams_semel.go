package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"runtime/pprof"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

// runJobCommand makes this program a streams application, so that it has a
// process of its own to be metered like Java's.
const runJobCommand = "run-streams-job"

// jobConfig is what an application is told, whichever its engine.
type jobConfig struct {
	Steps    steps
	Merged   bool
	ID       string // also begins the names of its topics
	Brokers  []string
	StateDir string
	Profile  string // if set, begins the names of pprof files
}

// runJobProcess takes a jobConfig as JSON.
func runJobProcess(ctx context.Context, args []string) error {
	var c jobConfig
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &c) != nil {
		return errors.New(runJobCommand + " needs its settings as JSON")
	}
	if c.Profile == "" {
		return runJob(ctx, c)
	}
	cpu, err := os.Create(c.Profile + ".cpu.pprof")
	if err != nil {
		return err
	}
	defer cpu.Close()
	heap, err := os.Create(c.Profile + ".heap.pprof")
	if err != nil {
		return err
	}
	defer heap.Close()
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return errors.Join(runJob(ctx, c), pprof.WriteHeapProfile(heap))
}

// runJob is the twin of testdata/java/StreamsJob.java.
func runJob(ctx context.Context, c jobConfig) error {
	records := func(suffix string) streams.Topic[string, []byte] {
		return streams.NewTopic(c.ID+suffix, serde.String(), serde.Bytes())
	}
	b := streams.NewBuilder()
	left := streams.From(b, records(leftSuffix))
	switch c.Steps {
	case copySteps:
		left.To(records(outSuffix))
	case countSteps:
		writeCounts(c, streams.Count(left, streams.NewStore(countsStore, serde.String(), serde.Int64())), serde.String())
	case windowSteps:
		windows := streams.Tumbling(windowSize, 0)
		counts := streams.CountWindows(left, streams.NewWindowStore(countsStore, serde.String(), serde.Int64(), windows))
		writeCounts(c, counts.Table, streams.WindowedSerde(serde.String(), windows))
	case joinSteps:
		streams.Join(left, streams.From(b, records(rightSuffix)), streams.JoinWindow{Name: "pairs", Before: joinReach, After: joinReach},
			func(_ string, left, right []byte) ([]byte, error) { return slices.Concat(left, right), nil },
		).To(records(outSuffix))
	}
	app, err := streams.New(b, streams.Config{
		ApplicationID: c.ID, Brokers: c.Brokers, StateDir: c.StateDir, MaxTaskIdle: taskIdle,
		ClientOptions: []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression())}, // as in Java
		Logger:        slog.New(slog.NewTextHandler(os.Stderr, nil)),
	})
	if err != nil {
		return err
	}
	return app.Run(ctx)
}

func writeCounts[K any](c jobConfig, counts streams.Table[K, int64], keys serde.Serde[K]) {
	if c.Merged {
		counts = counts.MergeUpdates()
	}
	counts.To(streams.NewTopic(c.ID+outSuffix, keys, serde.Int64()))
}
