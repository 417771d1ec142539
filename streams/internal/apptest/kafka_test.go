//go:build interop

package apptest

import (
	"testing"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func TestOnKafka(t *testing.T) {
	addr, err := kafkaproc.Shared(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kafkaproc.CloseShared() })
	runScenarios(t, addr)
}
