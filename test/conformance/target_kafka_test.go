//go:build interop

package conformance

import (
	"context"
	"maps"
	"sync"
	"testing"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// kafkaPace speeds up timers that Semel does not have, and saves memory.
var kafkaPace = map[string]string{
	"log.initial.task.delay.ms":                                   "0",
	"log.cleaner.dedupe.buffer.size":                              "2097152",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
}

func init() {
	restarted := newSharedKafka(restartable)
	brokers := map[*profile]*sharedKafka{
		standard: newSharedKafka(standard), restartable: restarted, lengthy: restarted, forgetful: newSharedKafka(forgetful),
	}
	targets = append(targets, target{
		name:    "kafka",
		company: func(p *profile) *company { return brokers[p].company },
		start: func(t *testing.T, p *profile) cluster {
			if _, err := brokers[p].broker(); err != nil {
				t.Fatal(err)
			}
			return brokers[p]
		},
	})
}

func atExit(stop func()) {
	exit.Lock()
	defer exit.Unlock()
	exit.stops = append(exit.stops, stop)
}

// A sharedKafka serves all the scenarios of a profile, and starts with the first.
type sharedKafka struct {
	company *company
	broker  func() (*kafkaproc.Broker, error)
}

func newSharedKafka(p *profile) *sharedKafka {
	return &sharedKafka{newCompany(24), sync.OnceValues(func() (*kafkaproc.Broker, error) {
		settings := p.allSettings()
		maps.Copy(settings, kafkaPace)
		broker, err := kafkaproc.Start(context.Background(), kafkaproc.Config{Settings: settings, OwnController: p == restartable})
		if err == nil {
			atExit(func() { broker.Close() })
		}
		return broker, err
	})}
}

func (k *sharedKafka) seeds() []string {
	broker, _ := k.broker()
	return []string{broker.Addr()}
}

func (k *sharedKafka) restart() error {
	broker, _ := k.broker()
	return k.company.together(func() error { return broker.Restart(context.Background()) })
}
