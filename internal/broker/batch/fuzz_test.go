package batch

import (
	"slices"
	"testing"

	"github.com/semel-stream/semel/internal/testkit/alloc"
)

// FuzzAdmit checks that whatever is admitted can later be read and compacted.
func FuzzAdmit(f *testing.F) {
	plain := Build(Header{Producer: Producer{ID: 7}, Transactional: true, Timestamp: 1000},
		Record{Key: []byte("ann"), Value: []byte("paid paid paid paid")}, Record{Key: []byte("bob")})
	for codec := Uncompressed; codec <= Zstd; codec++ {
		b, err := plain.Recompressed(codec)
		if err != nil {
			f.Fatal(err)
		}
		f.Add([]byte(b), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, sealed bool) {
		b := Batch(slices.Clone(data))
		if sealed && len(b) >= HeaderBytes {
			b.seal() // or the checksum would turn nearly every input away
		}
		var refusal *Refusal
		alloc.Within(t, 5*MaxPlainBytes, func() {
			refusal = Admit(b, Rules{MaxBytes: 1 << 20, Now: 1000, MaxBeforeMs: 1 << 40, MaxAfterMs: 1 << 40})
		})
		if refusal != nil {
			return
		}
		var seen int32
		kept, err := b.Filter(0, func(r *Record) bool { seen++; return r.Offset%2 == 0 })
		if err != nil || seen < b.Count() || !b.IsIntact() {
			t.Fatalf("an admitted batch of %d records gave %d: %v", b.Count(), seen, err)
		}
		if err := kept.Each(func(*Record) error { return nil }); err != nil || kept.Count() != (b.Count()+1)/2 {
			t.Fatalf("every other one of %d records makes %d: %v", b.Count(), kept.Count(), err)
		}
	})
}
