// Package alloc lets a fuzz target fail on an input that allocates too much.
package alloc

import (
	"runtime/metrics"
	"testing"
)

// Within runs f, and fails the test if the process allocated more than
// limitBytes meanwhile. So the test must not be a parallel one.
func Within(t testing.TB, limitBytes int, f func()) {
	t.Helper()
	before := total()
	f()
	if n := total() - before; n > uint64(limitBytes) {
		t.Fatalf("allocated %d bytes, want at most %d", n, limitBytes)
	}
}

func total() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
