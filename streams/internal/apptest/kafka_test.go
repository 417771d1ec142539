//go:build interop

package apptest

import (
	"testing"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func TestOnKafka(t *testing.T) {
	t.Parallel()
	addr, err := kafkaproc.Shared(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafkaproc.CloseShared)
	runScenarios(t, addr)
}

func TestFaultsOnKafka(t *testing.T) {
	t.Parallel()
	b, err := kafkaproc.Start(t.Context(), kafkaproc.Config{Settings: kafkaproc.QuickSettings(), OwnController: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	testFaults(t, b)
}
