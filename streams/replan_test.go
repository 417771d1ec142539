package streams_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

// Without the optimization the windows read another topic, with offsets of its own.
func TestAClosedWindowStaysClosedWhenItsInputTopicChanges(t *testing.T) {
	addr := brokertest.Start(t, brokertest.WithSetting("group.initial.rebalance.delay.ms", "0")).Addr()
	cluster := fixture.Connect(t, addr)
	in, out := cluster.Topic(1), cluster.Topic(1)
	hour := time.Now().Add(-2 * time.Hour).Truncate(time.Hour)

	// run sends a record at each minute, and stops once the output ends in last.
	run := func(o streams.Optimization, last string, minutes ...time.Duration) []string {
		b := streams.NewBuilder()
		s := streams.SelectKey(streams.From(b, textTopic(in)), func(k, _ string) (string, error) { return k, nil })
		streams.Count(s, numberStore("all"))
		finals := streams.CountWindows(s, streams.NewWindowStore("n", serde.String(), serde.Int64(), streams.Tumbling(10*time.Minute, 0))).Final()
		streams.Map(finals, func(w streams.Windowed[string], n int64) (string, string, error) {
			return w.Key, fmt.Sprint(w.Start.Minute(), "=", n), nil
		}).To(textTopic(out))
		app, err := streams.New(b, streams.Config{
			ApplicationID: "app", Brokers: []string{addr}, StateDir: t.TempDir(), Optimizations: o, Logger: slog.New(slog.DiscardHandler),
		})
		fixture.Check(t, err)
		for _, minute := range minutes {
			cluster.Produce(&kgo.Record{Topic: in, Key: []byte("k"), Value: []byte{}, Timestamp: hour.Add(minute * time.Minute)})
		}

		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		stopped := make(chan error, 1)
		go func() {
			stopped <- app.Run(ctx)
			stop()
		}()
		reader := cluster.NewClient(kgo.ConsumeTopics(out), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		var got []string
		for !slices.Contains(got, last) && ctx.Err() == nil {
			reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
		}
		stop()
		fixture.Check(t, <-stopped)
		return got
	}
	run(streams.MergeRepartitions, "0=1", 1, 11)
	if got, want := run(0, "10=1", 2, 21), []string{"0=1", "10=1"}; !slices.Equal(got, want) {
		t.Errorf("the final results are %v, want %v", got, want)
	}
}
