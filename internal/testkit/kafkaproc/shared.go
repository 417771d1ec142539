package kafkaproc

import (
	"context"
	"os"
	"sync"
)

// SharedVariable names the environment variable that holds the address of a
// running Kafka with QuickSettings. "make interop" sets it, so that its
// packages pay for one JVM between them.
const SharedVariable = "TEST_KAFKA_ADDR"

// QuickSettings shorten the waits that Kafka's defaults would add to a test.
func QuickSettings() map[string]string {
	return map[string]string{
		"group.initial.rebalance.delay.ms":                            "0",
		"group.min.session.timeout.ms":                                "10",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
		"log.cleaner.backoff.ms":                                      "200",
		"log.cleaner.dedupe.buffer.size":                              "8388608",
		"log.initial.task.delay.ms":                                   "0",
		"log.retention.check.interval.ms":                             "500",
		"log.index.size.max.bytes":                                    "65536",
	}
}

var shared struct {
	sync.Mutex // guards broker
	broker     *Broker
}

// Shared returns the address of a Kafka with QuickSettings that other tests
// use too, so topics, groups and transactional ids need unique names. It is
// the one in SharedVariable, or else one started for this process.
func Shared(ctx context.Context) (string, error) {
	if addr := os.Getenv(SharedVariable); addr != "" {
		return addr, nil
	}
	shared.Lock()
	defer shared.Unlock()
	if shared.broker == nil {
		b, err := Start(ctx, Config{Settings: QuickSettings()})
		if err != nil {
			return "", err
		}
		shared.broker = b
	}
	return shared.broker.Addr(), nil
}

// CloseShared removes the Kafka that Shared started, if it started one. Defer
// it in TestMain.
func CloseShared() {
	shared.Lock()
	defer shared.Unlock()
	if shared.broker != nil {
		_ = shared.broker.Close() // only a temporary directory can be left
		shared.broker = nil
	}
}
