//go:build interop

package interop

import (
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/faultproxy"
)

// The clients that have idempotence and transactions. Between them they use
// every codec.
var exactlyOnceClients = []struct {
	name    string
	program program
	codec   string
}{
	{"java", javaClient, "snappy"},
	{"librdkafka", librdkafka, "lz4"},
	{"franz-go", franzGo, "zstd"},
	{"sarama", sarama, "snappy"},
	{"kafkajs", kafkaJS, "gzip"},
}

func TestIdempotentProducerThroughDroppedResponses(t *testing.T) {
	t.Parallel()
	for _, client := range exactlyOnceClients {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t)
			c.createTopics("orders")
			dropper := &responseDropper{t: t, seen: map[batchID]bool{}}
			c.proxy.SetRule(dropper.rule)

			sent := orders(3000)
			c.pipe(sent, client.program, "produce", c.addr, "orders", client.codec)

			records := c.read("orders", kgo.ReadUncommitted())
			wantExact(t, "orders", valuesOf(records), dealt(sent))
			wantCodec(t, records, client.codec)
			dropper.mu.Lock()
			defer dropper.mu.Unlock()
			if dropped := c.proxy.Count(faultproxy.DropResponse); dropped != drops || dropper.repeats < drops {
				t.Errorf("%d responses were dropped and %d batches sent again, want %d and at least as many", dropped, dropper.repeats, drops)
			}
		})
	}
}

const drops = 4

// batchID is what the broker recognises a repeated batch by.
type batchID struct {
	producer            int64
	epoch               int16
	partition, sequence int32
}

// responseDropper loses the answers to some Produce requests and counts the
// batches that come again.
type responseDropper struct {
	t *testing.T

	mu       sync.Mutex // guards the rest
	requests int
	seen     map[batchID]bool
	repeats  int
}

func (d *responseDropper) rule(r faultproxy.Request) faultproxy.Action {
	if r.Key != kmsg.Produce {
		return faultproxy.Action{}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	req, err := r.Decode()
	if err != nil {
		d.t.Error(err)
		return faultproxy.Action{}
	}
	for _, p := range req.(*kmsg.ProduceRequest).Topics[0].Partitions {
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(p.Records); err != nil || batch.ProducerID < 0 {
			d.t.Errorf("a batch has producer id %d (%v), want an idempotent one", batch.ProducerID, err)
		}
		id := batchID{batch.ProducerID, batch.ProducerEpoch, p.Partition, batch.FirstSequence}
		if d.seen[id] {
			d.repeats++
		}
		d.seen[id] = true
	}
	// Further apart than a client pipelines, so that no drop hides the next.
	const spacing = 20
	d.requests++
	if d.requests%spacing == spacing/2 && d.requests < drops*spacing {
		return faultproxy.Action{Fault: faultproxy.DropResponse}
	}
	return faultproxy.Action{}
}

// wantCodec checks that the client compressed. Some stop doing so, silently,
// when a broker's request versions look old.
func wantCodec(t *testing.T, records []*kgo.Record, codec string) {
	t.Helper()
	names := []string{"none", "gzip", "snappy", "lz4", "zstd"}
	for _, r := range records {
		if names[r.Attrs.CompressionType()] == codec {
			return
		}
	}
	t.Errorf("no stored batch is compressed with %s", codec)
}
