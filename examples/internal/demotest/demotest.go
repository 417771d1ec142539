// Package demotest checks what the streams examples print.
package demotest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/semel-stream/semel/examples/internal/demo"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
	"github.com/semel-stream/semel/streams"
)

func check(t *testing.T, want string, play func(context.Context, *strings.Builder) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var got strings.Builder
	if err := play(ctx, &got); err != nil || got.String() != want {
		t.Errorf("got error %v and the output\n%s\nwant\n%s", err, &got, want)
	}
}

// Embedded plays the example on its own broker.
func Embedded(t *testing.T, e demo.Example, want string) {
	t.Helper()
	check(t, want, func(ctx context.Context, out *strings.Builder) error { return e.PlayEmbedded(ctx, out) })
}

// OnKafka plays the example on Apache Kafka.
func OnKafka(t *testing.T, e demo.Example, want string) {
	t.Helper()
	addr, err := kafkaproc.Shared(t.Context())
	fixture.Check(t, err)
	t.Cleanup(kafkaproc.CloseShared)

	// The example's topics have fixed names, and that Kafka may have run it before.
	admin := kadm.NewClient(fixture.Connect(t, addr).NewClient())
	fixture.Eventually(t, func() error {
		deleted, err := admin.DeleteTopics(t.Context(), e.Topics...)
		for _, topic := range deleted {
			if topic.Err == nil {
				err = errors.New("topic " + topic.Topic + " was still there")
			}
		}
		return err
	})
	config := streams.Config{ApplicationID: fixture.Name(e.ID), Brokers: []string{addr}, StateDir: t.TempDir()}
	check(t, want, func(ctx context.Context, out *strings.Builder) error { return e.Play(ctx, config, out) })
}
