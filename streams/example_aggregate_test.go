package streams_test

import (
	"fmt"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

func ExampleAggregate() {
	b := streams.NewBuilder()
	streams.Aggregate(streams.From(b, views), totals, func(_, page string, letters int64) (int64, error) {
		return letters + int64(len(page)), nil
	}).Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home")
	streamstest.Send(d, views, "ann", "checkout")
	// Output:
	// ann 4
	// ann 12
}

func ExampleCount() {
	b := streams.NewBuilder()
	streams.Count(streams.From(b, views), totals).Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home")
	streamstest.Send(d, views, "bob", "home")
	streamstest.Send(d, views, "ann", "cart")
	// Output:
	// ann 1
	// bob 1
	// ann 2
}

func ExampleReduce() {
	b := streams.NewBuilder()
	streams.Reduce(streams.From(b, amounts), totals, func(_ string, n, least int64) (int64, error) { return min(n, least), nil }).Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, amounts, "ann", 5)
	streamstest.Send(d, amounts, "ann", 9)
	streamstest.Send(d, amounts, "ann", 2)
	// Output:
	// ann 5
	// ann 5
	// ann 2
}

func ExampleCogroup() {
	b := streams.NewBuilder()
	streams.Cogroup(totals,
		streams.Group(streams.From(b, views), "views", func(_, _ string, score int64) (int64, error) { return score + 1, nil }),
		streams.Group(streams.From(b, amounts), "amounts", func(_ string, n, score int64) (int64, error) { return score + n, nil }),
	).Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, views, "ann", "home")
	streamstest.Send(d, amounts, "ann", 50)
	// Output:
	// ann 1
	// ann 51
}

func ExampleAggregateWindows() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 10*time.Second))
	b := streams.NewBuilder()
	streams.AggregateWindows(streams.From(b, amounts), store, func(_ string, n, sum int64) (int64, error) {
		return sum + n, nil
	}).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, amounts, "ann", 5, second(10))
	streamstest.SendAt(d, amounts, "ann", 7, second(65))
	streamstest.SendAt(d, amounts, "ann", 1, second(20))
	// Output:
	// ann 0s-60s 5
	// ann 60s-120s 7
	// ann 0s-60s 6
}

func ExampleAggregateSessions() {
	store := streams.NewWindowStore("windows", serde.String(), serde.String(), streams.Sessions(30*time.Second, time.Minute))
	b := streams.NewBuilder()
	streams.AggregateSessions(streams.From(b, views), store,
		func(_, page, path string) (string, error) { return path + "/" + page, nil },
		func(_, earlier, later string) (string, error) { return earlier + later, nil },
	).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(0))
	streamstest.SendAt(d, views, "ann", "pay", second(50))
	streamstest.SendAt(d, views, "ann", "cart", second(25))
	// Output:
	// ann 0s-0s /home
	// ann 50s-50s /pay
	// ann 0s-50s /home/pay/cart
}

func ExampleCountWindows() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 10*time.Second))
	b := streams.NewBuilder()
	streams.CountWindows(streams.From(b, views), store).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(10))
	streamstest.SendAt(d, views, "ann", "cart", second(20))
	// Output:
	// ann 0s-60s 1
	// ann 0s-60s 2
}

func ExampleReduceWindows() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 10*time.Second))
	b := streams.NewBuilder()
	streams.ReduceWindows(streams.From(b, amounts), store, func(_ string, n, most int64) (int64, error) {
		return max(n, most), nil
	}).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, amounts, "ann", 9, second(10))
	streamstest.SendAt(d, amounts, "ann", 5, second(20))
	streamstest.SendAt(d, amounts, "ann", 1, second(60))
	// Output:
	// ann 0s-60s 9
	// ann 0s-60s 9
	// ann 60s-120s 1
}

func ExampleCogroupWindows() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 10*time.Second))
	b := streams.NewBuilder()
	streams.CogroupWindows(store,
		streams.Group(streams.From(b, views), "views", func(_, _ string, score int64) (int64, error) { return score + 1, nil }),
		streams.Group(streams.From(b, amounts), "amounts", func(_ string, n, score int64) (int64, error) { return score + n, nil }),
	).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(10))
	streamstest.SendAt(d, amounts, "ann", 50, second(20))
	// Output:
	// ann 0s-60s 1
	// ann 0s-60s 51
}

func ExampleCogroupSessions() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Sessions(30*time.Second, time.Minute))
	b := streams.NewBuilder()
	streams.CogroupSessions(store, func(_ string, earlier, later int64) (int64, error) { return earlier + later, nil },
		streams.Group(streams.From(b, views), "views", func(_, _ string, score int64) (int64, error) { return score + 1, nil }),
		streams.Group(streams.From(b, amounts), "amounts", func(_ string, n, score int64) (int64, error) { return score + n, nil }),
	).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(10))
	streamstest.SendAt(d, amounts, "ann", 50, second(20))
	// Output:
	// ann 10s-10s 1
	// ann 10s-20s 51
}

func ExampleTumbling() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 0))
	b := streams.NewBuilder()
	streams.CountWindows(streams.From(b, views), store).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(59))
	streamstest.SendAt(d, views, "ann", "cart", second(60))
	// Output:
	// ann 0s-60s 1
	// ann 60s-120s 1
}

func ExampleHopping() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Hopping(time.Minute, 30*time.Second, 0))
	b := streams.NewBuilder()
	streams.CountWindows(streams.From(b, views), store).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(70))
	// Output:
	// ann 30s-90s 1
	// ann 60s-120s 1
}

func ExampleSliding() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Sliding(time.Minute, 0))
	b := streams.NewBuilder()
	streams.CountWindows(streams.From(b, views), store).Updates().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(100))
	streamstest.SendAt(d, views, "ann", "cart", second(130))
	// Output:
	// ann 40s-100s 1
	// ann 100.001s-160.001s 1
	// ann 70s-130s 2
}

func ExampleSessions() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Sessions(30*time.Second, time.Minute))
	b := streams.NewBuilder()
	streams.Changes(streams.CountWindows(streams.From(b, views), store).Table).Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(10))
	streamstest.SendAt(d, views, "ann", "cart", second(30))
	// Output:
	// ann 10s-10s 1
	// ann 10s-10s null
	// ann 10s-30s 2
}

func ExampleWindowedTable_Final() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 10*time.Second))
	b := streams.NewBuilder()
	streams.CountWindows(streams.From(b, views), store).Final().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(10))
	streamstest.SendAt(d, views, "ann", "cart", second(20))
	streamstest.SendAt(d, views, "bob", "home", second(70))
	// Output:
	// ann 0s-60s 2
}

func ExampleWindows_CloseWhenIdle() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 10*time.Second).CloseWhenIdle(5*time.Second))
	b := streams.NewBuilder()
	streams.CountWindows(streams.From(b, views), store).Final().Peek(printWindow)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(10))
	d.Advance(time.Minute)
	// Output:
	// ann 0s-60s 1
}

func ExampleStream_LateFor() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 10*time.Second))
	b := streams.NewBuilder()
	seen := streams.From(b, views)
	seen.LateFor(streams.CountWindows(seen, store)).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "bob", "home", second(69))
	streamstest.SendAt(d, views, "ann", "in time", second(5))
	streamstest.SendAt(d, views, "bob", "home", second(70))
	streamstest.SendAt(d, views, "ann", "too late", second(5))
	// Output:
	// ann too late
}

func ExampleWindowStore_Query() {
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), streams.Tumbling(time.Minute, 10*time.Second)).KeepClosed(time.Hour)
	b := streams.NewBuilder()
	streams.CountWindows(streams.From(b, views), store)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(10))
	streamstest.SendAt(d, views, "ann", "cart", second(600))
	for w, err := range store.Query(d.App()).Range("ann", second(0), second(3600)) {
		if err != nil {
			panic(err)
		}
		fmt.Println(w.Key.Start.Format("15:04"), w.Value)
	}
	// Output:
	// 00:00 1
	// 00:10 1
}

func ExampleWindowedSerde() {
	minutes := streams.Tumbling(time.Minute, 0)
	counts := streams.NewTopic("counts", streams.WindowedSerde(serde.String(), minutes), serde.Int64())
	store := streams.NewWindowStore("windows", serde.String(), serde.Int64(), minutes)
	b := streams.NewBuilder()
	streams.CountWindows(streams.From(b, views), store).To(counts)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(70))
	key := streamstest.Read(d, counts)[0].Key
	fmt.Println(key.Key, key.End.Format("15:04"))
	// Output:
	// ann 00:02
}

func ExampleGroup() {
	b := streams.NewBuilder()
	// A stream with new keys is repartitioned under its group's name.
	byPage := streams.SelectKey(streams.From(b, views), func(_, page string) (string, error) { return page, nil })
	streams.Cogroup(totals, streams.Group(byPage, "views", func(_, _ string, n int64) (int64, error) { return n + 1, nil }))

	d := streamstest.New(nil, b)
	defer d.Close()
	fmt.Println(d.App().Describe().InternalTopics())
	// Output:
	// [test-totals-changelog test-totals-views-repartition]
}
