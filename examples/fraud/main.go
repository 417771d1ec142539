// Fraud raises an alert when a card spends more than a limit within one minute.
//
// It reads "fraud-payments", keyed by card, and goes by the time in each payment.
// Alerts go to "fraud-alerts", and payments that come after their minute has
// closed go to "fraud-late".
//
//	go run ./examples/fraud                          # an embedded broker, with sample input
//	go run ./examples/fraud -brokers 127.0.0.1:9092
package main

import (
	"time"

	"github.com/semel-stream/semel/examples/internal/demo"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

const limitCents = 1000_00

type payment struct {
	Cents int32     `json:"cents"`
	At    time.Time `json:"at"`
}

type spending struct {
	Payments int
	Cents    int64
	// Crossed says that the last payment took the sum over the limit.
	Crossed, Alerted bool
}

type alert struct {
	Minute   time.Time `json:"minute"`
	Payments int       `json:"payments"`
	Cents    int64     `json:"cents"`
}

var (
	payments = streams.NewTopic("fraud-payments", serde.String(), serde.JSON[payment]()).
			WithTime(func(r streams.Record[string, payment]) (time.Time, error) { return r.Value.At, nil })
	alerts = streams.NewTopic("fraud-alerts", serde.String(), serde.JSON[alert]())
	late   = streams.NewTopic("fraud-late", serde.String(), serde.JSON[payment]())

	spent = streams.NewWindowStore("spent", serde.String(), serde.JSON[spending](), streams.Tumbling(time.Minute, 30*time.Second))
)

func add(_ string, p payment, s spending) (spending, error) {
	s.Payments++
	s.Cents += int64(p.Cents)
	s.Crossed = s.Cents > limitCents && !s.Alerted
	s.Alerted = s.Alerted || s.Crossed
	return s, nil
}

func steps(b *streams.Builder) {
	paid := streams.From(b, payments)
	sums := streams.AggregateWindows(paid, spent, add)
	crossed := sums.Updates().Filter(func(_ streams.Windowed[string], s spending) (bool, error) { return s.Crossed, nil })
	streams.Map(crossed, func(w streams.Windowed[string], s spending) (string, alert, error) {
		return w.Key, alert{w.Start, s.Payments, s.Cents}, nil
	}).To(alerts)
	paid.LateFor(sums).To(late)
}

func sample(s *demo.Session) {
	// Yesterday's: brokers refuse times far ahead, and delete old records.
	noon := time.Now().UTC().Truncate(24 * time.Hour).Add(-12 * time.Hour)
	pay := func(card string, cents int32, second time.Duration) {
		demo.Send(s, payments, card, payment{cents, noon.Add(second * time.Second)})
	}
	pay("visa-1", 600_00, 5)
	pay("amex-2", 900_00, 20)
	pay("visa-1", 700_00, 70) // the next minute
	pay("visa-1", 450_00, 50) // out of order, but within the grace
	pay("visa-1", 10_00, 55)  // the minute has had its alert
	pay("amex-2", 200_00, 200)
	pay("amex-2", 500_00, 30) // too late
	for _, a := range demo.Receive(s, alerts, 1) {
		v := a.Value.Value
		s.Printf("alert: %s spent %d cents in %d payments at %s\n", a.Key, v.Cents, v.Payments, v.Minute.Format("15:04"))
	}
	for _, p := range demo.Receive(s, late, 1) {
		s.Printf("late:  %s paid %d cents at %s\n", p.Key, p.Value.Value.Cents, p.Value.Value.At.Format(time.TimeOnly))
	}
}

var example = demo.Example{ID: "fraud", Steps: steps, Topics: []string{payments.Name(), alerts.Name(), late.Name()}, Sample: sample}

func main() { demo.Main(example) }
