package doctor_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

func TestQuietOnStreams(t *testing.T) {
	t.Parallel()
	c := fixture.Connect(t, brokertest.Start(t).Addr())
	input, output := c.Topic(1), c.Topic(1)
	b := streams.NewBuilder()
	words := streams.From(b, streams.NewTopic(input, serde.Nullable(serde.String()), serde.String()))
	byWord := streams.SelectKey(words, func(_ streams.Opt[string], word string) (string, error) { return word, nil })
	streams.Count(byWord, streams.NewStore("counts", serde.String(), serde.Int64())).To(streams.NewTopic(output, serde.String(), serde.Int64()))
	app, err := streams.New(b, streams.Config{
		ApplicationID: "count", Brokers: []string{c.Addr}, StateDir: t.TempDir(),
		SessionTimeout: time.Minute, TransactionTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
	})
	fixture.Check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- app.Run(ctx) }()
	if report := examineBusy(t, c, input, output, doctor.Options{}); len(report.Findings) > 0 {
		t.Errorf("got %+v", report.Findings)
	}
	stop()
	fixture.Check(t, fixture.Receive(t, done))
}

// examineBusy feeds a stream processor, and returns the report of an exam
// during which it committed output several times.
func examineBusy(t *testing.T, c *fixture.Cluster, input, output string, options doctor.Options) findings {
	stable := func() int64 {
		offsets, err := c.Admin.ListCommittedOffsets(t.Context(), output)
		fixture.Check(t, err)
		return offsets[output][0].Offset
	}
	var feeder sync.WaitGroup
	done := make(chan struct{})
	defer feeder.Wait()
	defer close(done)
	feeder.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
				c.Client.Produce(t.Context(), fixture.Records(input, 0, "a")[0], nil)
			}
		}
	})
	fixture.Eventually(t, func() error {
		if stable() == 0 {
			return errors.New("the application has no output")
		}
		return nil
	})
	options.OlderThan = fixture.Patience
	for options.Window = time.Second; options.Window < fixture.Patience; options.Window *= 2 {
		before := stable()
		if report := examine(t, c, options); stable() >= before+4*doctor.MinStarts {
			return report
		}
	}
	t.Fatal("the application has stalled")
	return findings{}
}
