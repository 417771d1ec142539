package main

import (
	"testing"

	"github.com/semel-stream/semel/examples/internal/demotest"
)

const output = `two orders and their customer arrive
  o1: lamp to Ann, Oslo
  o2: desk to Ann, Oslo
the customer moves
  o1: lamp to Ann, Lima
  o2: desk to Ann, Lima
an order is cancelled
  o1: no label
`

func TestOnAnEmbeddedBroker(t *testing.T) { demotest.Embedded(t, example, output) }
