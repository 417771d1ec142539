package inspect_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/inspect"
)

func TestScan(t *testing.T) { testScan(t, brokertest.Start(t).Addr()) }

// testScan holds for any broker.
func testScan(t *testing.T, addr string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	topic := "inspect-" + rand.Text()
	connect := func(opts ...kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr), kgo.DefaultProduceTopic(topic),
			kgo.MetadataMinAge(50*time.Millisecond), kgo.UnknownTopicRetries(-1), kgo.ManualFlushing())...)
		must(t, err)
		t.Cleanup(client.Close)
		return client
	}
	plain := connect(kgo.DisableIdempotentWrite())
	a, b, c := connect(kgo.TransactionalID(topic+"a")), connect(kgo.TransactionalID(topic+"b")), connect(kgo.TransactionalID(topic+"c"))
	_, err := kadm.NewClient(plain).CreateTopic(ctx, 1, -1, nil, topic)
	must(t, err)

	var end int64
	write := func(client *kgo.Client, values ...string) {
		for _, v := range values {
			client.Produce(ctx, kgo.StringRecord(v), func(_ *kgo.Record, err error) {
				if err != nil {
					t.Error(err)
				}
			})
		}
		must(t, client.Flush(ctx))
		end += int64(len(values))
	}
	begin := func(client *kgo.Client, values ...string) {
		must(t, client.BeginTransaction())
		write(client, values...)
	}
	// Kafka answers before it writes the marker.
	finish := func(client *kgo.Client, how kgo.TransactionEndTry, stable int64) {
		must(t, client.EndTransaction(ctx, how))
		end++
		for {
			page, err := inspect.Scan(ctx, plain, inspect.Query{Topic: topic, From: end})
			must(t, err)
			if page.End == end && page.Stable == stable {
				return
			}
		}
	}
	write(plain, "p")
	begin(a, "a1", "a2")
	begin(b, "b1")
	finish(a, kgo.TryAbort, 3)
	begin(a, "a3")
	finish(b, kgo.TryCommit, 5)
	finish(a, kgo.TryCommit, 8)
	begin(c, "c1") // stays open, so the broker lists no later abort
	begin(a, "a4")
	begin(b, "b2")
	finish(a, kgo.TryAbort, 8)
	finish(b, kgo.TryCommit, 8)
	write(c, "c2")

	want := []string{
		"0 p plain -1", "1 a1 aborted 0", "2 a2 aborted 1", "3 b1 committed 0", "4 marker aborted -1",
		"5 a3 committed 0", "6 marker committed -1", "7 marker committed -1", "8 c1 open 0", "9 a4 aborted 0",
		"10 b2 committed 0", "11 marker aborted -1", "12 marker committed -1", "13 c2 open 1",
	}
	scanAll := func(q inspect.Query) (lines []string, records []inspect.Record) {
		for q.Topic = topic; ; {
			page, err := inspect.Scan(ctx, plain, q)
			must(t, err)
			if page.Bounds != (inspect.Bounds{0, 8, 14}) || q.MaxRecords > 0 && len(page.Records) > q.MaxRecords {
				t.Fatalf("got bounds %+v and %d records for %+v", page.Bounds, len(page.Records), q)
			}
			for _, r := range page.Records {
				value := string(r.Value)
				if r.Marker {
					value = "marker"
				}
				lines = append(lines, fmt.Sprint(r.Offset, " ", value, " ", r.Outcome, " ", r.Sequence))
			}
			records = append(records, page.Records...)
			if q.From = page.Next; q.From == page.End {
				return lines, records
			}
		}
	}
	for _, q := range []inspect.Query{{}, {MaxRecords: 1}, {MaxRecords: 3}, {MaxBytes: 3}, {From: 2}, {From: -5}, {From: -99}, {From: 99}} {
		from := min(q.From, 14)
		if from < 0 {
			from = max(14+from, 0)
		}
		if got, _ := scanAll(q); !slices.Equal(got, want[from:]) {
			t.Errorf("%+v:\ngot  %q\nwant %q", q, got, want[from:])
		}
	}

	_, records := scanAll(inspect.Query{})
	id, epoch, err := c.ProducerID(ctx)
	must(t, err)
	if r := records[13]; r.ProducerID != id || r.Epoch != epoch || records[0].ProducerID != -1 {
		t.Errorf("got producers %d and %d/%d, want -1 and %d/%d", records[0].ProducerID, r.ProducerID, r.Epoch, id, epoch)
	}
	for _, q := range []inspect.Query{{Topic: topic, Partition: 1}, {Topic: topic + "-missing"}} {
		if _, err := inspect.Scan(ctx, plain, q); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			t.Errorf("%+v: got %v, want %v", q, err, kerr.UnknownTopicOrPartition)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
