//go:build interop

package cli

import (
	"testing"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func TestStreamsResetOnKafka(t *testing.T) {
	addr, err := kafkaproc.Shared(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafkaproc.CloseShared)
	testStreamsReset(t, addr)
}
