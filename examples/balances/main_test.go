package main

import (
	"math"
	"testing"

	"github.com/semel-stream/semel/examples/internal/demotest"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/streamstest"
)

const output = `ann  payment  100  balance  100
bob  payment  250  balance  250
ann  payment  -30  balance   70
cyd  payment    5  balance    5
bob  payment -250  balance    0
ann  payment   12  balance   82
`

func TestOnAnEmbeddedBroker(t *testing.T) { demotest.Embedded(t, example, output) }

func TestABalanceDoesNotOverflow(t *testing.T) {
	b := streams.NewBuilder()
	steps(b)
	d := streamstest.New(t, b)
	streamstest.Send(d, payments, "ann", math.MaxInt64)
	if err := streamstest.TrySend(d, payments, streams.Record[string, int64]{Key: "ann", Value: 1}); err == nil {
		t.Errorf("the balances are %v", streamstest.Read(d, balances))
	}
}
