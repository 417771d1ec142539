//go:build interop

package verify_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
	"github.com/semel-stream/semel/internal/verify"
)

func TestThreeNodesAreExactThroughAllFaults(t *testing.T) {
	t.Parallel()
	faults := clientFaults()
	// Node faults take turns, so the second kill comes after a partition of nodes.
	faults[verify.Kill], faults[verify.Pause], faults[verify.Partition] = 2, 1, 2
	runUntil(t, verify.Config{Nodes: 3, Guarantee: verify.Transactional}, faults)
}

// This one tests the checker: it must not cry wolf on the oracle.
func TestKafkaShowsNoAnomaly(t *testing.T) {
	t.Parallel()
	addr, err := kafkaproc.Shared(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafkaproc.CloseShared)
	runUntil(t, verify.Config{Cluster: []kgo.Opt{kgo.SeedBrokers(addr)}, Guarantee: verify.Transactional}, clientFaults())
}
