package main

import (
	"testing"

	"github.com/semel-stream/semel/examples/internal/demotest"
)

const output = `1 and
2 enough
3 is
1 never
1 not
1 often
2 once
1 too
1 twice
`

func TestOnAnEmbeddedBroker(t *testing.T) { demotest.Embedded(t, example, output) }
