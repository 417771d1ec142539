// Package brokertest starts a real broker for a test.
package brokertest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/semel-stream/semel/broker"
)

// Broker is a single node on a free loopback port, with its data in a
// temporary directory. It stops when the test ends.
type Broker struct {
	t       testing.TB
	config  broker.Config
	running *broker.Broker
}

// Option changes how the broker starts.
type Option func(*broker.Config)

// WithSetting sets a broker setting by its name in Kafka.
func WithSetting(name, value string) Option {
	return func(c *broker.Config) { c.Settings[name] = value }
}

// WithAdvertise has clients told to use another address, such as a proxy's.
func WithAdvertise(address string) Option {
	return func(c *broker.Config) { c.Advertise = address }
}

// Start starts a broker, or fails the test. Its groups form with no delay and
// accept any session timeout, and its warnings go to the test's output.
func Start(t testing.TB, opts ...Option) *Broker {
	t.Helper()
	b := &Broker{t: t, config: broker.Config{
		DataDir:  t.TempDir(),
		Listen:   "127.0.0.1:0",
		Settings: map[string]string{"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "1"},
		Logger:   slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}}
	for _, opt := range opts {
		opt(&b.config)
	}
	t.Cleanup(b.Stop)
	b.Restart()
	return b
}

// Addr returns the address for clients, which a restart does not change.
func (b *Broker) Addr() string { return b.config.Listen }

// Stop stops the broker, if it runs, and keeps its data.
func (b *Broker) Stop() {
	b.t.Helper()
	if b.running == nil {
		return
	}
	if err := b.running.Close(); err != nil {
		b.t.Errorf("broker: %v", err)
	}
	b.running = nil
}

// Restart starts the broker again on its data and address, stopping it first
// if it runs.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Stop()
	running, err := broker.Start(context.Background(), b.config)
	if err != nil {
		b.t.Fatalf("broker: %v", err)
	}
	b.running, b.config.Listen = running, running.Addr()
}
