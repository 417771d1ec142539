package main

import (
	"testing"

	"github.com/semel-stream/semel/examples/internal/demotest"
)

const output = `alert: visa-1 spent 105000 cents in 2 payments at 12:00
late:  amex-2 paid 50000 cents at 12:00:30
`

func TestOnAnEmbeddedBroker(t *testing.T) { demotest.Embedded(t, example, output) }
