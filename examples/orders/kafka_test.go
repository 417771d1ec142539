//go:build interop

package main

import (
	"testing"

	"github.com/semel-stream/semel/examples/internal/demotest"
)

func TestOrdersOnKafka(t *testing.T) { demotest.OnKafka(t, example, output) }
