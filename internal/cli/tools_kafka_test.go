//go:build interop

package cli

import (
	"testing"

	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func TestExactlyOnceToolsOnKafka(t *testing.T) {
	addr, err := kafkaproc.Shared(t.Context())
	fixture.Check(t, err)
	t.Cleanup(kafkaproc.CloseShared)
	testExactlyOnceTools(t, addr)
}
