package batch

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var lenient = Rules{MaxBytes: math.MaxInt32, MaxBeforeMs: math.MaxInt64, MaxAfterMs: math.MaxInt64}

// asClientSees has franz-go decode a batch.
func asClientSees(t *testing.T, b Batch) (records []string, next int64) {
	t.Helper()
	fetched := &kmsg.FetchResponseTopicPartition{HighWatermark: b.LastOffset() + 1, RecordBatches: b}
	p, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: b.BaseOffset()}, fetched, kgo.DefaultDecompressor(), nil)
	if p.Err != nil {
		t.Fatal(p.Err)
	}
	for _, r := range p.Records {
		records = append(records, fmt.Sprintf("%d@%d %s=%s null=%v %v", r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Value == nil, r.Headers))
	}
	return records, next
}

func TestFilterUnderEveryCodec(t *testing.T) {
	plain := Build(Header{Producer: Producer{7, 1}, BaseSequence: 5, Timestamp: 1000},
		Record{Key: []byte("a"), Value: []byte("old")},
		Record{Key: []byte("a"), Value: []byte("new"), headers: []byte{2, 2, 'h', 2, 'v'}},
		Record{Key: []byte("b")},
		Record{Key: []byte("c"), Value: []byte{}},
		Record{Key: []byte("d"), Value: []byte("old")},
	)
	want := []string{"41@1000 a=new null=false [{h [118]}]", "42@1000 b= null=true []", "43@1000 c= null=false []"}
	for codec := range Zstd + 1 {
		b, err := plain.Recompressed(codec)
		if err != nil || b.Codec() != codec || Admit(b, lenient) != nil {
			t.Fatalf("codec %d: %v, %v", codec, err, Admit(b, lenient))
		}
		b.Place(40, 3)
		kept, err := b.Filter(9000, func(r *Record) bool { return string(r.Value) != "old" })
		if err != nil {
			t.Fatal(err)
		}
		if got, next := asClientSees(t, kept); !slices.Equal(got, want) || next != 45 {
			t.Errorf("codec %d: a client sees %q and goes on at %d, want %q and 45", codec, got, next, want)
		}
		// A second pass keeps the first horizon.
		kept, err = kept.Filter(9999, func(r *Record) bool { return r.Value == nil })
		if horizon, ok := kept.DeleteHorizon(); err != nil || !ok || horizon != 9000 || kept.LastSequence() != 9 || kept.Codec() != codec {
			t.Errorf("codec %d: horizon %d, last sequence %d, %v", codec, horizon, kept.LastSequence(), err)
		}
		if got, next := asClientSees(t, kept.Emptied()); len(got) > 0 || next != 45 {
			t.Errorf("codec %d: once emptied, a client sees %q and goes on at %d", codec, got, next)
		}
	}
}

func TestAdmitRefusesRecordsThatDoNotAddUp(t *testing.T) {
	good := Build(Header{Producer: NoProducer}, Record{Key: []byte("key"), Value: []byte("value")})
	for name, damage := range map[string]func(Batch) Batch{
		"a trailing byte":     func(b Batch) Batch { return append(b, 0) },
		"a short record":      func(b Batch) Batch { return b[:len(b)-1] },
		"a long key":          func(b Batch) Batch { b[HeaderBytes+4] = 100; return b },
		"a skipped offset":    func(b Batch) Batch { b[HeaderBytes+3] = 2; return b },
		"a missing header":    func(b Batch) Batch { b[len(b)-1] = 2; return b },
		"an unknown codec":    func(b Batch) Batch { b.setAttributes(5); return b },
		"a codec not applied": func(b Batch) Batch { b.setAttributes(uint16(Gzip)); return b },
	} {
		if refusal := Admit(damage(slices.Clone(good)).seal(), lenient); refusal == nil || refusal.Code != kerr.InvalidRecord {
			t.Errorf("%s: got %v", name, refusal)
		}
	}
}

func TestAdmitBoundsWhatABatchInflatesTo(t *testing.T) {
	huge := Build(Header{Producer: NoProducer}, Record{Value: make([]byte, MaxPlainBytes)})
	for _, codec := range []Codec{Gzip, Snappy, LZ4, Zstd} {
		b, err := huge.Recompressed(codec)
		if err != nil {
			t.Fatal(err)
		}
		if refusal := Admit(b, lenient); refusal == nil || refusal.Code != kerr.MessageTooLarge || !strings.Contains(refusal.Reason, "once decompressed") {
			t.Errorf("codec %d: got %v", codec, refusal)
		}
	}
}

func TestSequencesWrap(t *testing.T) {
	b := Build(Header{Producer: Producer{ID: 1}, BaseSequence: math.MaxInt32}, Record{}, Record{}, Record{})
	if got := b.LastSequence(); got != 1 {
		t.Errorf("got %d, want 1", got)
	}
}
