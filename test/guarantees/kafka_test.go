//go:build interop

package guarantees

import (
	"testing"

	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func TestTableOnApacheKafka(t *testing.T) {
	addr, err := kafkaproc.Shared(t.Context())
	fixture.Check(t, err)
	t.Cleanup(kafkaproc.CloseShared)
	testTable(t, addr)
}
