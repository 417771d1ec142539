//go:build interop

package inspect_test

import (
	"testing"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func TestScanOnKafka(t *testing.T) {
	addr, err := kafkaproc.Shared(t.Context())
	must(t, err)
	t.Cleanup(kafkaproc.CloseShared)
	testScan(t, addr)
}
