package streams_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

func ExampleFrom() {
	b := streams.NewBuilder()
	streams.From(b, amounts).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	// Output:
	// ann 5
}

func ExampleStream_To() {
	copies := streams.NewTopic("copies", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	streams.From(b, amounts).To(copies)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	for _, r := range streamstest.Read(d, copies) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// ann 5
}

func ExampleStream_Route() {
	regional := func(region string) streams.Topic[string, int64] {
		return streams.NewTopic("amounts-"+region, serde.String(), serde.Int64())
	}
	b := streams.NewBuilder()
	streams.From(b, amounts).Route(func(r streams.Record[string, int64]) (streams.Topic[string, int64], error) {
		return regional(r.Key), nil
	})

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "eu", 5)
	streamstest.Send(d, amounts, "eu", 7)
	streamstest.Send(d, amounts, "us", 1)
	fmt.Println(len(streamstest.Read(d, regional("eu"))), len(streamstest.Read(d, regional("us"))))
	// Output:
	// 2 1
}

func ExampleStream_Filter() {
	b := streams.NewBuilder()
	streams.From(b, amounts).Filter(func(_ string, n int64) (bool, error) { return n > 0, nil }).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	streamstest.Send(d, amounts, "bob", -1)
	// Output:
	// ann 5
}

func ExampleStream_Peek() {
	b := streams.NewBuilder()
	streams.From(b, amounts).Peek(func(name string, n int64) error {
		_, err := fmt.Println(name, "paid", n)
		return err
	})

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	// Output:
	// ann paid 5
}

func ExampleStream_Split() {
	b := streams.NewBuilder()
	credits, debits := streams.From(b, amounts).Split(func(_ string, n int64) (bool, error) { return n > 0, nil })
	credits.Peek(printRecord)
	streams.MapValues(debits, func(_ string, n int64) (string, error) { return fmt.Sprint("owes ", -n), nil }).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	streamstest.Send(d, amounts, "bob", -1)
	// Output:
	// ann 5
	// bob owes 1
}

func ExampleStream_Merge() {
	b := streams.NewBuilder()
	streams.From(b, views).Merge(streams.From(b, clicks)).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home")
	streamstest.Send(d, clicks, "bob", "buy")
	// Output:
	// ann home
	// bob buy
}

func ExampleStream_MapHeaders() {
	b := streams.NewBuilder()
	streams.From(b, views).MapHeaders(func(r streams.Record[string, string]) ([]streams.Header, error) {
		return append(r.Headers, streams.Header{Key: "user", Value: []byte(r.Key)}), nil
	}).To(clicks)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home")
	fmt.Printf("%s\n", streamstest.Read(d, clicks)[0].Headers)
	// Output:
	// [{user ann}]
}

func ExampleStream_Repartition() {
	b := streams.NewBuilder()
	streams.From(b, amounts).Repartition("wide", 12).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	fmt.Println(d.App().Describe().InternalTopics())
	// Output:
	// ann 5
	// [test-wide-repartition]
}

func ExampleStream_AssumePartitioned() {
	b := streams.NewBuilder()
	// The key is the same, but Map cannot know that.
	doubled := streams.Map(streams.From(b, amounts), func(name string, n int64) (string, int64, error) { return name, 2 * n, nil })
	streams.Count(doubled.AssumePartitioned(), totals)

	d := streamstest.New(nil, b)
	defer d.Close()
	fmt.Println(d.App().Describe().InternalTopics())
	// Output:
	// [test-totals-changelog]
}

func ExampleStream_WithKeySerde() {
	b := streams.NewBuilder()
	byAmount := streams.SelectKey(streams.From(b, amounts), func(_ string, n int64) (int64, error) { return n, nil })
	byAmount.WithKeySerde(serde.Int64()).Repartition("by-amount", 0).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	// Output:
	// 5 5
}

func ExampleStream_WithValueSerde() {
	b := streams.NewBuilder()
	halves := streams.MapValues(streams.From(b, amounts), func(_ string, n int64) (float64, error) { return float64(n) / 2, nil })
	halves.WithValueSerde(serde.Float64()).Repartition("halves", 0).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	// Output:
	// ann 2.5
}

func ExampleStream_Reorder() {
	b := streams.NewBuilder()
	streams.From(b, views).Reorder("sorting", 10*time.Second).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "second", second(5))
	streamstest.SendAt(d, views, "ann", "first", second(2))
	streamstest.SendAt(d, views, "ann", "still held", second(15))
	// Output:
	// ann first
	// ann second
}

func ExampleMap() {
	b := streams.NewBuilder()
	streams.Map(streams.From(b, views), func(user, page string) (string, string, error) { return page, user, nil }).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home")
	// Output:
	// home ann
}

func ExampleMapValues() {
	b := streams.NewBuilder()
	streams.MapValues(streams.From(b, views), func(_, page string) (int, error) { return len(page), nil }).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home")
	// Output:
	// ann 4
}

func ExampleSelectKey() {
	b := streams.NewBuilder()
	streams.SelectKey(streams.From(b, views), func(user, _ string) (string, error) { return strings.ToUpper(user), nil }).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home")
	// Output:
	// ANN home
}

func ExampleFlatMap() {
	b := streams.NewBuilder()
	streams.FlatMap(streams.From(b, amounts), func(name string, n int64) ([]streams.KeyValue[string, int64], error) {
		return []streams.KeyValue[string, int64]{{Key: name, Value: -n}, {Key: "shop", Value: n}}, nil
	}).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	// Output:
	// ann -5
	// shop 5
}

func ExampleFlatMapValues() {
	b := streams.NewBuilder()
	streams.FlatMapValues(streams.From(b, views), func(_, pages string) ([]string, error) { return strings.Fields(pages), nil }).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home cart")
	// Output:
	// ann home
	// ann cart
}

func ExampleProcess_headers() {
	b := streams.NewBuilder()
	streams.Process(streams.From(b, views), func(_ *streams.Task, emit streams.Emit[string, string]) (streams.Handler[string, string], error) {
		return func(_ context.Context, r streams.Record[string, string]) error {
			for _, h := range r.Headers {
				r.Value += " " + h.Key + "=" + string(h.Value)
			}
			return emit(r)
		}, nil
	}).AssumePartitioned().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	view := streams.Record[string, string]{Key: "ann", Value: "home", Headers: []streams.Header{{Key: "lang", Value: []byte("no")}}}
	if err := streamstest.TrySend(d, views, view); err != nil {
		panic(err)
	}
	// Output:
	// ann home lang=no
}
