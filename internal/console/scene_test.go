package console_test

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/internal/testkit/fixture"
)

// A scene is a small shop whose checkout has stalled in a transaction.
type scene struct {
	*fixture.Cluster
	t      *testing.T
	broker *broker.Broker
	url    string
	stuck  *fixture.Producer
	serial int
}

func startBroker(t *testing.T, advertise string) *broker.Broker {
	b, err := broker.Start(t.Context(), broker.Config{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Advertise: advertise, NoSync: true,
		Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"}, Logger: slog.New(slog.DiscardHandler),
	})
	fixture.Check(t, err)
	t.Cleanup(func() { fixture.Check(t, b.Close()) })
	return b
}

func newScene(t *testing.T) *scene {
	b := startBroker(t, "")
	s := &scene{Cluster: fixture.Connect(t, b.Addr()), t: t, broker: b, url: "http://" + b.HTTPAddr() + "/"}
	s.CreateTopic("payments", 3, nil)
	s.CreateTopic("receipts", 1, nil)
	checkout, refunds := s.Producer("checkout-0"), s.Producer("refunds-0")
	s.stuck = s.Producer("checkout-1")
	for i := range 9 {
		checkout.Begin(s.payments(3+i%3, 5-i%2, 4+i%4)...)
		if i == 5 {
			checkout.Abort()
		} else {
			checkout.Commit()
		}
		s.Produce(fixture.Records("receipts", 0, "a", "b", "c", "d", "e")...)
	}
	// The partitions now end at 45, 50 and 57.
	s.stuck.Begin(s.payments(4, 2, 0)...)
	checkout.Begin(s.payments(6, 1200, 3)...).Commit()
	refunds.Begin(s.payments(3, 4, 0)...).Abort()
	s.Produce(s.payments(3, 0, 0)...)
	checkout.Begin(s.payments(5, 8, 6)...).Commit()
	s.commit("ledger", "payments", 45, 50, 68)
	s.commit("fraud-check", "payments", 18, 42, 50)
	s.commit("mailer", "receipts", 38)
	return s
}

// payments returns so many records for each partition.
func (s *scene) payments(counts ...int) (records []*kgo.Record) {
	for partition, count := range counts {
		for range count {
			s.serial++
			account := []string{"ann", "bob", "cy", "dee", "eve"}[s.serial%5]
			records = append(records, &kgo.Record{
				Topic: "payments", Partition: int32(partition), Key: []byte(account),
				Value: fmt.Appendf(nil, `{"id":%d,"account":%q,"cents":%d}`, s.serial, account, s.serial*731%9000+100),
			})
		}
	}
	return records
}

func (s *scene) commit(group, topic string, at ...int64) {
	var offsets kadm.Offsets
	for partition, offset := range at {
		offsets.AddOffset(topic, int32(partition), offset, -1)
	}
	fixture.Check(s.t, s.Admin.CommitAllOffsets(s.t.Context(), group, offsets))
}
