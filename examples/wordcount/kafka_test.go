//go:build interop

package main

import (
	"testing"

	"github.com/semel-stream/semel/examples/internal/demotest"
)

func TestWordcountOnKafka(t *testing.T) { demotest.OnKafka(t, example, output) }
