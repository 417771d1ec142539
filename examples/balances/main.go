// Balances keeps a running balance for each account, exactly once.
//
// It reads the topic "payments", whose keys are accounts and whose values are
// whole numbers as text, and writes every new balance to "balances".
//
//	go run ./examples/balances                          # an embedded broker, with sample data
//	go run ./examples/balances -brokers 127.0.0.1:9092 -state /var/lib/balances -standbys 1
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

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

func steps() *streams.Builder {
	b := streams.NewBuilder()
	streams.Aggregate(streams.From(b, payments), balance, add).To(balances)
	return b
}

// run processes payments until ctx ends.
func run(ctx context.Context, config streams.Config) error {
	config.ApplicationID = "balances"
	// A payment that is not a number is set aside, and the rest go on.
	config.DeadLetterTopic = "payments-rejected"
	app, err := streams.New(steps(), config)
	if err != nil {
		return err
	}
	if err := createTopics(ctx, config.Brokers, payments.Name(), balances.Name(), config.DeadLetterTopic); err != nil {
		return err
	}
	return app.Run(ctx)
}

func main() {
	brokers := flag.String("brokers", "", "brokers, as `HOST:PORT,...` (default: an embedded broker with sample data)")
	state := flag.String("state", "", "`DIR` for this instance's state (default: one under the system's temporary directory)")
	standbys := flag.Int("standbys", 0, "spare copies of each partition's state")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "balances: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config := streams.Config{Brokers: strings.Split(*brokers, ","), StateDir: *state, Standbys: *standbys}
	var err error
	if *brokers == "" {
		err = demo(ctx, config, os.Stdout)
	} else {
		err = run(ctx, config)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "balances:", err)
		os.Exit(1)
	}
}
