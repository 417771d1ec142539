// Balances keeps a running balance for each account, exactly once.
//
// It reads the topic "payments", whose keys are accounts and whose values are
// whole numbers as text, and writes every new balance to "balances".
//
//	go run ./examples/balances                          # an embedded broker, with sample input
//	go run ./examples/balances -brokers 127.0.0.1:9092 -state /var/lib/balances -standbys 1
package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/semel-stream/semel/examples/internal/demo"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

var (
	decimal = serde.New(
		func(n int64) ([]byte, error) { return strconv.AppendInt(nil, n, 10), nil },
		func(text []byte) (int64, error) { return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64) })

	payments = streams.NewTopic("payments", serde.String(), decimal)
	balances = streams.NewTopic("balances", serde.String(), decimal)
	balance  = streams.NewStore("balance", serde.String(), serde.Int64())
)

func add(_ string, amount, sum int64) (int64, error) {
	if amount > 0 && sum > math.MaxInt64-amount || amount < 0 && sum < math.MinInt64-amount {
		return 0, fmt.Errorf("a balance of %d cannot take %d more", sum, amount)
	}
	return sum + amount, nil
}

func steps(b *streams.Builder) {
	streams.Aggregate(streams.From(b, payments), balance, add).To(balances)
}

func sample(s *demo.Session) {
	pay := func(account string, amount int64) {
		demo.Send(s, payments, account, amount)
		for _, result := range demo.Receive(s, balances, 1) {
			s.Printf("%s  payment %4d  balance %4d\n", result.Key, amount, result.Value.Value)
		}
	}
	pay("ann", 100)
	pay("bob", 250)
	pay("ann", -30)
	pay("cyd", 5)
	pay("bob", -250)
	pay("ann", 12)
}

// A payment that is not a number is set aside, and the rest go on.
const rejected = "payments-rejected"

var example = demo.Example{
	ID: "balances", Steps: steps, Sample: sample,
	Topics: []string{payments.Name(), balances.Name(), rejected}, DeadLetterTopic: rejected,
}

func main() { demo.Main(example) }
