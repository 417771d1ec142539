// Orders keeps a shipping label for each order, by a foreign-key join with the
// order's customer. A change to either updates the label.
//
// It reads the tables "orders-placed" and "orders-customers", and writes
// "orders-labels".
//
//	go run ./examples/orders                          # an embedded broker, with sample input
//	go run ./examples/orders -brokers 127.0.0.1:9092
package main

import (
	"fmt"
	"slices"

	"github.com/semel-stream/semel/examples/internal/demo"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

type order struct {
	Customer string `json:"customer"`
	Item     string `json:"item"`
}

type customer struct {
	Name string `json:"name"`
	City string `json:"city"`
}

var (
	orders    = streams.NewTopic("orders-placed", serde.String(), serde.JSON[order]())
	customers = streams.NewTopic("orders-customers", serde.String(), serde.JSON[customer]())
	labels    = streams.NewTopic("orders-labels", serde.String(), serde.String())

	orderStore    = streams.NewStore("order", serde.String(), serde.JSON[order]())
	customerStore = streams.NewStore("customer", serde.String(), serde.JSON[customer]())
	labelStore    = streams.NewStore("label", serde.String(), serde.String())
)

func steps(b *streams.Builder) {
	streams.JoinForeignKey(streams.FromTable(b, orders, orderStore), streams.FromTable(b, customers, customerStore), labelStore,
		func(_ string, o order) (streams.Opt[string], error) { return serde.Some(o.Customer), nil },
		func(_ string, o order, c customer) (string, error) {
			return fmt.Sprintf("%s to %s, %s", o.Item, c.Name, c.City), nil
		},
	).To(labels)
}

func sample(s *demo.Session) {
	show := func(event string, results int) {
		var lines []string
		for _, label := range demo.Receive(s, labels, results) {
			lines = append(lines, fmt.Sprintf("  %s: %s\n", label.Key, label.Value.Or("no label")))
		}
		slices.Sort(lines) // they come from several partitions
		s.Printf("%s\n", event)
		for _, line := range lines {
			s.Printf("%s", line)
		}
	}
	demo.Send(s, orders, "o1", order{"c1", "lamp"})
	demo.Send(s, orders, "o2", order{"c1", "desk"})
	demo.Send(s, customers, "c1", customer{"Ann", "Oslo"})
	show("two orders and their customer arrive", 2)
	demo.Send(s, customers, "c1", customer{"Ann", "Lima"})
	show("the customer moves", 2)
	demo.Delete(s, orders, "o1")
	show("an order is cancelled", 1)
}

var example = demo.Example{ID: "orders", Steps: steps, Topics: []string{orders.Name(), customers.Name(), labels.Name()}, Sample: sample}

func main() { demo.Main(example) }
