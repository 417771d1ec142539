package streams_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

var errRejected = errors.New("rejected")

// failingSteps collects each key's values in a slice that it changes in place,
// writes the slice, and only then fails as the value says.
func failingSteps() *streams.Builder {
	lists := serde.JSON[[]string]()
	b := streams.NewBuilder()
	table := streams.Aggregate(streams.From(b, textTopic("in")), streams.NewStore("lists", serde.String(), lists),
		func(_, value string, list []string) ([]string, error) {
			if len(list) > 0 {
				list[0] += "'"
			}
			return append(list, value), nil
		})
	table.To(streams.NewTopic("lists", serde.String(), lists))
	last := streams.Process(table.Updates(), func(_ *streams.Task, emit streams.Emit[string, string]) (streams.Handler[string, []string], error) {
		return func(_ context.Context, r streams.Record[string, []string]) error {
			value := r.Value[len(r.Value)-1]
			r.Value[0] = "changed downstream"
			_ = emit(streams.Record[string, string]{Key: r.Key, Value: value, Headers: r.Headers}) // must fail the record all the same
			return nil
		}, nil
	})
	streams.MapValues(last, func(_, value string) (float64, error) {
		switch value {
		case "error":
			return 0, errRejected
		case "panic":
			panic(errRejected)
		case "NaN":
			return math.NaN(), nil
		}
		return 1, nil
	}).To(streams.NewTopic("out", serde.String(), serde.JSON[float64]()))
	return b
}

func TestAFailedRecordLeavesNothingBehind(t *testing.T) {
	raw := streams.NewTopic("in", serde.String(), serde.Nullable(serde.String()))
	for _, c := range []struct {
		value streams.Opt[string]
		stage streams.Stage
		step  string
	}{
		{streams.Opt[string]{}, streams.Decoding, `From "in" (errors_test.go:`},
		{serde.Some("error"), streams.Processing, "MapValues (errors_test.go:"},
		{serde.Some("panic"), streams.Processing, "MapValues (errors_test.go:"},
		{serde.Some("NaN"), streams.Producing, `To "out"`},
		{serde.Some(strings.Repeat("x", 8000)), streams.Producing, `To "lists"`},
	} {
		t.Run(fmt.Sprintf("%.8s", c.value), func(t *testing.T) {
			var failed []*streams.RecordError
			d := streamstest.New(t, failingSteps(), streamstest.WithConfig(streams.Config{
				MaxRecordBytes: 8192,
				OnError:        func(e *streams.RecordError) streams.Action { failed = append(failed, e); return streams.Skip },
			}))
			record := func(v streams.Opt[string], at int64) streams.Record[string, streams.Opt[string]] {
				return streams.Record[string, streams.Opt[string]]{Key: "k", Value: v, Time: ms(at)}
			}
			// In one commit, so that the first write is still staged.
			if err := streamstest.TrySend(d, raw, record(serde.Some("a"), 1), record(c.value, 9), record(serde.Some("b"), 2)); err != nil {
				t.Fatal(err)
			}
			wantOutput(t, d, textTopic("lists"), `k=["a"]@1 k=["a'","b"]@2`)
			wantOutput(t, d, textTopic("test-lists-changelog"), `k=["a'","b"]@2`)
			wantOutput(t, d, textTopic("out"), "k=1@1 k=1@2")
			if len(failed) != 1 {
				t.Fatalf("the failures were %v", failed)
			}
			e := failed[0]
			if e.Position != (streams.Position{Topic: "in", Offset: 1}) || e.Stage != c.stage || !strings.HasPrefix(e.Step, c.step) ||
				(e.Stack != nil) != (c.value.Value == "panic") || errors.Is(e, errRejected) != (c.stage == streams.Processing) {
				t.Errorf("got %v", e)
			}
		})
	}
}

func TestADeadLetterIsTheRecordWithItsCause(t *testing.T) {
	d := streamstest.New(t, failingSteps(), streamstest.WithConfig(streams.Config{DeadLetterTopic: "letters"}))
	err := streamstest.TrySend(d, textTopic("in"), streams.Record[string, string]{Key: "k", Value: "panic", Headers: []streams.Header{{Key: "trace", Value: []byte("7")}}})
	letters := streamstest.Read(d, textTopic("letters"))
	if err != nil || len(letters) != 1 || letters[0].Key != "k" || letters[0].Value != "panic" {
		t.Fatalf("got %v, %v", letters, err)
	}
	var headers string
	for _, h := range letters[0].Headers {
		headers += fmt.Sprintf("%s=%.9s ", strings.TrimPrefix(h.Key, "__streams.errors."), h.Value)
	}
	if want := "trace=7 topic=in partition=0 offset=0 exception=processin message=panic: re step=MapValues stacktrace=goroutine "; headers != want {
		t.Errorf("the headers are %q, want %q", headers, want)
	}
}

func TestARecordThatCannotBeDeadLetteredStopsTheApplication(t *testing.T) {
	for cause, config := range map[string]streams.Config{
		"too large for topic letters":       {DeadLetterTopic: "letters", MaxRecordBytes: 1024},
		"Config.DeadLetterTopic is not set": {MaxRecordBytes: 1024, OnError: func(*streams.RecordError) streams.Action { return streams.DeadLetter }},
	} {
		d := streamstest.New(t, failingSteps(), streamstest.WithConfig(config))
		err := streamstest.TrySend(d, textTopic("in"), streams.Record[string, string]{Value: strings.Repeat("x", 2000)})
		wantErrorWith(t, err, "topic in, partition 0, offset 0", cause)
	}
}

func TestAValueTooLargeForItsChangelogFailsItsRecord(t *testing.T) {
	b := streams.NewBuilder()
	streams.Reduce(streams.From(b, textTopic("in")), streams.NewStore("all", serde.String(), serde.String()),
		func(_, value, sum string) (string, error) { return sum + value, nil })
	d := streamstest.New(t, b, streamstest.WithConfig(streams.Config{MaxRecordBytes: 1024}))
	r := streams.Record[string, string]{Value: strings.Repeat("x", 300)}
	wantErrorWith(t, streamstest.TrySend(d, textTopic("in"), r, r), "offset 1", `store "all"`, "too large for topic test-all-changelog")
}

func TestAFailedTimerIsUndone(t *testing.T) {
	in, out, ticks := textTopic("in"), numberTopic("out"), numberStore("ticks")
	b := streams.NewBuilder()
	streams.Process(streams.From(b, in), func(t *streams.Task, emit streams.Emit[string, int64]) (streams.Handler[string, string], error) {
		kv := ticks.In(t)
		t.Every(time.Second, func(_ context.Context, now time.Time) error {
			n, _, err := kv.Get("n")
			err = errors.Join(err, kv.Put("n", n+1), emit(streams.Record[string, int64]{Key: "n", Value: n + 1}))
			if now.Unix() == 2 {
				return errRejected
			}
			return err
		})
		return func(context.Context, streams.Record[string, string]) error { return nil }, nil
	}, ticks).To(out)
	var failed error
	d := streamstest.New(t, b, streamstest.WithClock(ms(0)), streamstest.WithConfig(streams.Config{
		OnError: func(e *streams.RecordError) streams.Action { failed = e; return streams.Skip },
	}))
	for range 3 {
		d.Advance(time.Second)
	}
	wantOutput(t, d, out, "n=1@1000 n=2@3000")
	wantErrorWith(t, failed, "a timer of partition 0: processing in Process (errors_test.go:")
}
