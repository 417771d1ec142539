//go:build interop

package conformance

import (
	"context"
	"maps"
	"sync"
	"testing"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// kafkaPace speeds up timers that Semel does not have.
var kafkaPace = map[string]string{
	"log.initial.task.delay.ms":                                   "0",
	"log.cleaner.dedupe.buffer.size":                              "2097152",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
}

func init() {
	brokers := map[*profile]*sharedKafka{standard: {}, restartable: {}, forgetful: {}}
	targets = append(targets, target{name: "kafka", start: func(t *testing.T, p *profile) cluster {
		return brokers[p].enter(t, p)
	}})
	atExit = append(atExit, func() {
		for _, k := range brokers {
			if k.broker != nil {
				k.broker.Close()
			}
		}
	})
}

// A sharedKafka serves all the scenarios of one profile. A restart takes many
// seconds, so it waits until every scenario at play has asked for one.
type sharedKafka struct {
	boot   sync.Once
	broker *kafkaproc.Broker
	err    error // why there is no broker

	mu      sync.Mutex // guards the fields below, and is held during a restart
	playing int
	waiting []chan error
}

func (k *sharedKafka) enter(t *testing.T, p *profile) cluster {
	k.mu.Lock()
	k.playing++
	k.mu.Unlock()
	t.Cleanup(func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.playing--
		k.maybeRestart()
	})
	k.boot.Do(func() {
		settings := p.allSettings()
		maps.Copy(settings, kafkaPace)
		k.broker, k.err = kafkaproc.Start(context.WithoutCancel(t.Context()), kafkaproc.Config{Settings: settings})
	})
	if k.err != nil {
		t.Fatal(k.err)
	}
	return k
}

func (k *sharedKafka) seeds() []string { return []string{k.broker.Addr()} }

func (k *sharedKafka) restart(t *testing.T) {
	done := make(chan error, 1)
	k.mu.Lock()
	k.waiting = append(k.waiting, done)
	k.maybeRestart()
	k.mu.Unlock()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func (k *sharedKafka) maybeRestart() {
	if len(k.waiting) == 0 || len(k.waiting) < k.playing {
		return
	}
	err := k.broker.Restart(context.Background())
	for _, done := range k.waiting {
		done <- err
	}
	k.waiting = nil
}
