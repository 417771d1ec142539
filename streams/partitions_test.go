package streams_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

// byLength is a partitioner that disagrees with Java's.
var byLength = nullableText.WithPartitioner(func(key []byte, partitions int32) int32 { return int32(len(key)) % partitions })

func logTo(log *strings.Builder) streamstest.Option {
	return streamstest.WithConfig(streams.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
}

func TestAKeyInTheWrongPartitionIsReported(t *testing.T) {
	for name, step := range map[string]string{"count": "Count", "session": "AggregateSessions", "join": "Join", "join-table": "JoinTable", "table": "FromTable"} {
		var log strings.Builder
		d := start(t, oracleCases[name], streamstest.WithPartitions(4), logTo(&log))
		for _, key := range "ABCDEFGH" {
			streamstest.Send(d, textTopic("a"), string(key), "x")
		}
		if log.Len() > 0 {
			t.Errorf("case %s reported keys that are in place: %s", name, &log)
		}
		for _, key := range "ABCDEFGH" {
			streamstest.Send(d, streams.NewTopic("a", byLength, serde.String()), serde.Some(string(key)), "x")
		}
		if got := log.String(); strings.Count(got, "wrong partition") != 1 || !strings.Contains(got, `step="`+step) || !strings.Contains(got, "topic=a partition=1 offset=") {
			t.Errorf("case %s logged %q, want one report", name, got)
		}
	}
}

func TestAPartitionerPlacesRepartitionsJoinsAndQueries(t *testing.T) {
	var log strings.Builder
	rows, store := streams.NewTopic("b", byLength, serde.String()), streams.NewStore("b", byLength, serde.String())
	d := start(t, func(b builder) {
		right := streams.FromTable(b, rows, store)
		show(streams.JoinTable(rekey(from(b, "a")), right, "join", pair))
		showTable(streams.JoinForeignKey(table(b, "c"), right, textStore("fk"), rowForeignKey, pair))
	}, streamstest.WithPartitions(5), logTo(&log))
	for _, key := range "ABC" {
		streamstest.SendAt(d, rows, serde.Some(string(key)), "row", ms(1))
		if _, ok, err := store.Query(d.App()).Get(serde.Some(string(key))); !ok || err != nil {
			t.Errorf("a query for %c gave %v, %v", key, ok, err)
		}
	}
	play(t, d, "A=b,row@2 B=c,row@2 C=d,row@2 K=b,row@3 L=c,row@3", "a K b 2", "a K c 2", "a K d 2", "c K b 3", "c L c 3")
	if log.Len() > 0 {
		t.Errorf("the log has %s", &log)
	}
}

func TestAPartitionerOutOfRangeIsAnError(t *testing.T) {
	d := start(t, func(b builder) {
		from(b, "a").To(streams.NewTopic("out", nullableText.WithPartitioner(func([]byte, int32) int32 { return -1 }), nullableText))
	})
	wantErrorWith(t, streamstest.TrySend(d, textTopic("a"), streams.Record[string, string]{}), "producing in To", "partition -1")
}

func TestAWindowedKeyStaysWithItsKey(t *testing.T) {
	var log strings.Builder
	d := start(t, func(b builder) {
		sums := aggregateWindows(b, tumbling)
		showTable(streams.JoinTables(sums.Table, sums.Final().Repartition("r", 0).ToTable(
			streams.NewStore("finals", streams.WindowedSerde(nullableText, tumbling), serde.String())),
			func(_ streams.Windowed[text], l, r string) (string, error) { return l + "," + r, nil }))
	}, streamstest.WithPartitions(7), logTo(&log))
	play(t, d, "A/0/10=x,x@1 A/20/30=y,y@20 A/40/50=z,z@40", "a A x 1", "a A y 20", "a A z 40", "a A z 60")
	if log.Len() > 0 {
		t.Errorf("the log has %s", &log)
	}
}

func TestHeadersFollowTheirRecords(t *testing.T) {
	d := start(t, func(b builder) {
		s := from(b, "a").MapHeaders(func(r streams.Record[text, text]) ([]streams.Header, error) {
			return append(r.Headers, streams.Header{Key: "null"}), nil
		})
		show(streams.LeftJoin(rekey(s).Reorder("r", 0), from(b, "b"), near, pair))
	})
	first := parseEvent(t, "a A b 1").record
	first.Headers = []streams.Header{{Key: "id", Value: []byte("7")}}
	if err := streamstest.TrySend(d, nullableTopic("a"), first); err != nil {
		t.Fatal(err)
	}
	d.Restart()
	streamstest.SendAt(d, textTopic("b"), "B", "x", ms(100))
	out := streamstest.Read(d, textTopic("out"))
	if len(out) != 1 || len(out[0].Headers) != 2 || string(out[0].Headers[0].Value) != "7" || out[0].Headers[1].Value != nil {
		t.Errorf("the output is %v", out)
	}
}

func TestAQueryGoesByThePartitionsOfItsStoresOwnInput(t *testing.T) {
	counts, windows := countStore("n"), windowStore("w", tumbling)
	d := start(t, func(b builder) {
		s := from(b, "a")
		streams.Count(s, counts)
		streams.AggregateWindows(s, windows, add)
		show(s.Merge(from(b, "b"))) // so there are five tasks
	}, streamstest.WithPartitions(2, "a"), streamstest.WithPartitions(5, "b"))
	for _, letter := range "ABCDEFGH" {
		key := serde.Some(string(letter))
		streamstest.SendAt(d, nullableTopic("a"), key, key, ms(1))
		n, _, err := counts.Query(d.App()).Get(key)
		if found := listWindows(windows.Query(d.App()).Range(key, ms(0), ms(10))); n != 1 || found == "" || err != nil {
			t.Errorf("key %v has the count %d and the windows %q (error: %v)", key, n, found, err)
		}
	}
}
