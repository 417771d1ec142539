package streams_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

func ExampleFromTable() {
	b := streams.NewBuilder()
	streams.FromTable(b, cities, cityStore)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, cities, "ann", "Lima")
	fmt.Println(cityStore.Query(d.App()).Get("ann"))
	// Output:
	// Lima true <nil>
}

func ExampleStream_ToTable() {
	b := streams.NewBuilder()
	streams.From(b, cities).ToTable(cityStore)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, cities, "ann", "Lima")
	fmt.Println(cityStore.Query(d.App()).Get("ann"))
	// Output:
	// Lima true <nil>
}

func ExampleChangesToTable() {
	b := streams.NewBuilder()
	changes := streams.MapValues(streams.From(b, cities), func(_, city string) (streams.Opt[string], error) {
		return streams.Opt[string]{Value: city, Valid: city != "gone"}, nil
	})
	streams.Changes(streams.ChangesToTable(changes, cityStore)).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, cities, "ann", "gone")
	// Output:
	// ann Oslo
	// ann null
}

func ExampleChanges() {
	b := streams.NewBuilder()
	streams.Changes(streams.FromTable(b, cities, cityStore)).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, tombstones(cities), "ann", streams.Opt[string]{})
	// Output:
	// ann Oslo
	// ann null
}

func ExampleTable_Updates() {
	b := streams.NewBuilder()
	streams.FromTable(b, cities, cityStore).Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, tombstones(cities), "ann", streams.Opt[string]{})
	// Output:
	// ann Oslo
}

func ExampleTable_To() {
	b := streams.NewBuilder()
	streams.FromTable(b, cities, cityStore).To(names)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, tombstones(cities), "ann", streams.Opt[string]{})
	for _, r := range streamstest.Read(d, tombstones(names)) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// ann Oslo
	// ann null
}

func ExampleTable_Filter() {
	b := streams.NewBuilder()
	inOslo := streams.FromTable(b, cities, cityStore).Filter(func(_, city string) (bool, error) { return city == "Oslo", nil })
	streams.Changes(inOslo).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, cities, "bob", "Lima")
	streamstest.Send(d, cities, "ann", "Lima")
	// Output:
	// ann Oslo
	// ann null
}

func ExampleMapTableValues() {
	b := streams.NewBuilder()
	loud := streams.MapTableValues(streams.FromTable(b, cities, cityStore), func(_, city string) (string, error) { return strings.ToUpper(city), nil })
	streams.Changes(loud).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, tombstones(cities), "ann", streams.Opt[string]{})
	// Output:
	// ann OSLO
	// ann null
}

func ExampleTable_Materialize() {
	b := streams.NewBuilder()
	lengths := streams.MapTableValues(streams.FromTable(b, cities, cityStore), func(_, city string) (int64, error) { return int64(len(city)), nil })
	lengths.Materialize(totals)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	fmt.Println(totals.Query(d.App()).Get("ann"))
	// Output:
	// 4 true <nil>
}

func ExampleTable_WithValueSerde() {
	b := streams.NewBuilder()
	lengths := streams.MapTableValues(streams.FromTable(b, cities, cityStore), func(_, city string) (int64, error) { return int64(len(city)), nil })
	lengths.WithValueSerde(serde.Int64()).Suppress("held", 0).Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	// Output:
	// ann 4
}

func ExampleTable_Suppress() {
	b := streams.NewBuilder()
	streams.FromTable(b, cities, cityStore).Suppress("held", time.Minute).Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, cities, "ann", "Oslo", second(0))
	streamstest.SendAt(d, cities, "ann", "Lima", second(30))
	streamstest.SendAt(d, cities, "bob", "Rome", second(60))
	// Output:
	// ann Lima
}

func ExampleTable_MergeUpdates() {
	b := streams.NewBuilder()
	streams.Count(streams.From(b, views), totals).MergeUpdates().Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	view := streams.Record[string, string]{Key: "ann", Value: "home"}
	if err := streamstest.TrySend(d, views, view, view, view); err != nil { // one commit
		panic(err)
	}
	// Output:
	// ann 3
}

func ExampleNewVersionedStore() {
	history := streams.NewVersionedStore("history", serde.String(), serde.String(), time.Hour)
	b := streams.NewBuilder()
	streams.FromTable(b, cities, history)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, cities, "ann", "Lima", second(60))
	streamstest.SendAt(d, cities, "ann", "Oslo", second(10))
	then, _, _ := history.Query(d.App()).GetAt("ann", second(30))
	now, _, _ := history.Query(d.App()).Get("ann")
	fmt.Println(then.Value, now.Value)
	// Output:
	// Oslo Lima
}

func ExampleRegroup() {
	b := streams.NewBuilder()
	streams.Regroup(streams.FromTable(b, cities, cityStore), totals,
		func(_, city string) (string, error) { return city, nil },
		func(_, _ string, people int64) (int64, error) { return people + 1, nil },
		func(_, _ string, people int64) (int64, error) { return people - 1, nil },
	).Updates().Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, cities, "bob", "Oslo")
	streamstest.Send(d, cities, "ann", "Lima")
	// Output:
	// Oslo 1
	// Oslo 2
	// Oslo 1
	// Lima 1
}
