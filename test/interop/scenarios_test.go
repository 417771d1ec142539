//go:build interop

package interop

import (
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/faultproxy"
)

// Sarama has sent versions by its configured release, not by what the broker
// offers, and brokers that lacked one dropped the connection.
func TestSaramaConfiguredForARelease(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"2.8.0", "4.3.1"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t)
			wantLines(t, "tour", lines(c.run(sarama, "tour", c.addr, release)), []string{
				"brokers: 1",
				"partitions: 2 retention.ms: 86400000",
				"produced: 0", "produced: 1", "produced: 2",
				"consumed: 0 first", "consumed: 1 second", "consumed: 2 last",
				"groups: [tourists] Empty at 3",
				"log directories: 1",
				"oldest: 2",
			})
			c.await("the topic and the group deleted", func() bool {
				topics, topicsErr := c.admin.ListTopics(t.Context())
				groups, groupsErr := c.admin.ListGroups(t.Context())
				return topicsErr == nil && groupsErr == nil && len(topics) == 0 && len(groups) == 0
			})
		})
	}
}

func TestLibrdkafkaAbortOvertakesRegistration(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.createTopics("orders")
	var (
		mu        sync.Mutex // guards last and overtaken
		last      kmsg.Key
		overtaken int
	)
	c.proxy.SetRule(func(r faultproxy.Request) faultproxy.Action {
		mu.Lock()
		defer mu.Unlock()
		switch r.Key {
		case kmsg.EndTxn:
			if last == kmsg.AddPartitionsToTxn {
				overtaken++
			}
			last = r.Key
		case kmsg.Produce:
			last = r.Key
		case kmsg.AddPartitionsToTxn:
			last = r.Key
			return faultproxy.Action{Delay: 20 * time.Millisecond}
		}
		return faultproxy.Action{}
	})

	c.run(librdkafka, "abort-storm", c.addr, "orders", "100")

	mu.Lock()
	if t.Logf("%d aborts overtook a registration", overtaken); overtaken == 0 {
		t.Error("every registration finished before its abort, so the race never ran")
	}
	mu.Unlock()
	if len(c.read("orders", kgo.ReadUncommitted())) == 0 {
		t.Error("no aborted record reached the log")
	}
	c.run(librdkafka, "commit-one", c.addr, "orders", "kept")
	wantExact(t, "orders", valuesOf(c.read("orders", kgo.ReadCommitted())), values{{"kept"}})
	if n := c.heldBack("orders"); n != 0 {
		t.Errorf("an open transaction holds back %d offsets", n)
	}
}
