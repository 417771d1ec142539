package streams_test

import (
	"context"
	"fmt"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

func ExampleJoin() {
	window := streams.JoinWindow{Name: "visit", After: time.Minute}
	b := streams.NewBuilder()
	streams.Join(streams.From(b, views), streams.From(b, clicks), window,
		func(_, page, click string) (string, error) { return click + " on " + page, nil },
	).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(0))
	streamstest.SendAt(d, clicks, "ann", "buy", second(30))
	streamstest.SendAt(d, clicks, "ann", "help", second(61))
	// Output:
	// ann buy on home
}

func ExampleLeftJoin() {
	window := streams.JoinWindow{Name: "visit", After: time.Minute}
	b := streams.NewBuilder()
	streams.LeftJoin(streams.From(b, views), streams.From(b, clicks), window,
		func(_, page string, click streams.Opt[string]) (string, error) {
			return click.Or("nothing") + " on " + page, nil
		},
	).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(0))
	streamstest.SendAt(d, views, "bob", "cart", second(1))
	streamstest.SendAt(d, clicks, "ann", "buy", second(30))
	streamstest.SendAt(d, views, "cyd", "home", second(62))
	// Output:
	// ann buy on home
	// bob nothing on cart
}

func ExampleOuterJoin() {
	window := streams.JoinWindow{Name: "visit", After: time.Minute}
	b := streams.NewBuilder()
	streams.OuterJoin(streams.From(b, views), streams.From(b, clicks), window,
		func(_ string, page, click streams.Opt[string]) (string, error) {
			return click.Or("nothing") + " on " + page.Or("no page"), nil
		},
	).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.SendAt(d, views, "ann", "home", second(0))
	streamstest.SendAt(d, clicks, "bob", "buy", second(30))
	streamstest.SendAt(d, views, "cyd", "home", second(100))
	// Output:
	// ann nothing on home
	// bob buy on no page
}

func ExampleJoinTable() {
	b := streams.NewBuilder()
	streams.JoinTable(streams.From(b, views), streams.FromTable(b, cities, cityStore), "located",
		func(_, page, city string) (string, error) { return page + " from " + city, nil },
	).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, views, "ann", "home")
	streamstest.Send(d, views, "bob", "home")
	// Output:
	// ann home from Oslo
}

func ExampleLeftJoinTable() {
	b := streams.NewBuilder()
	streams.LeftJoinTable(streams.From(b, views), streams.FromTable(b, cities, cityStore), "located",
		func(_, page string, city streams.Opt[string]) (string, error) {
			return page + " from " + city.Or("nowhere"), nil
		},
	).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "Oslo")
	streamstest.Send(d, views, "ann", "home")
	streamstest.Send(d, views, "bob", "home")
	// Output:
	// ann home from Oslo
	// bob home from nowhere
}

func ExampleFromGlobal() {
	b := streams.NewBuilder()
	streams.FromGlobal(b, names, nameStore)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, names, "p1", "Home")
	fmt.Println(nameStore.Query(d.App()).Get("p1"))
	// Output:
	// Home true <nil>
}

func ExampleJoinGlobal() {
	b := streams.NewBuilder()
	titles := streams.FromGlobal(b, names, nameStore)
	streams.JoinGlobal(streams.From(b, views), titles,
		func(_, page string) (streams.Opt[string], error) { return serde.Some(page), nil },
		func(_, _, title string) (string, error) { return title, nil },
	).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, names, "p1", "Home")
	streamstest.Send(d, views, "ann", "p1")
	streamstest.Send(d, views, "bob", "p2")
	// Output:
	// ann Home
}

func ExampleLeftJoinGlobal() {
	b := streams.NewBuilder()
	titles := streams.FromGlobal(b, names, nameStore)
	streams.LeftJoinGlobal(streams.From(b, views), titles,
		func(_, page string) (streams.Opt[string], error) { return serde.Some(page), nil },
		func(_, page string, title streams.Opt[string]) (string, error) { return title.Or(page), nil },
	).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, names, "p1", "Home")
	streamstest.Send(d, views, "ann", "p1")
	streamstest.Send(d, views, "bob", "p2")
	// Output:
	// ann Home
	// bob p2
}

func ExampleJoinTables() {
	b := streams.NewBuilder()
	joined := streams.JoinTables(streams.FromTable(b, names, nameStore), streams.FromTable(b, cities, cityStore),
		func(_, name, city string) (string, error) { return name + " in " + city, nil },
	)
	streams.Changes(joined).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, names, "u1", "Ann")
	streamstest.Send(d, cities, "u1", "Oslo")
	streamstest.Send(d, tombstones(cities), "u1", streams.Opt[string]{})
	// Output:
	// u1 Ann in Oslo
	// u1 null
}

func ExampleLeftJoinTables() {
	b := streams.NewBuilder()
	joined := streams.LeftJoinTables(streams.FromTable(b, names, nameStore), streams.FromTable(b, cities, cityStore),
		func(_, name string, city streams.Opt[string]) (string, error) {
			return name + " in " + city.Or("transit"), nil
		},
	)
	streams.Changes(joined).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, names, "u1", "Ann")
	streamstest.Send(d, cities, "u1", "Oslo")
	streamstest.Send(d, cities, "u2", "Lima")
	// Output:
	// u1 Ann in transit
	// u1 Ann in Oslo
}

func ExampleOuterJoinTables() {
	b := streams.NewBuilder()
	joined := streams.OuterJoinTables(streams.FromTable(b, names, nameStore), streams.FromTable(b, cities, cityStore),
		func(_ string, name, city streams.Opt[string]) (string, error) {
			return name.Or("someone") + " in " + city.Or("transit"), nil
		},
	)
	streams.Changes(joined).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, names, "u1", "Ann")
	streamstest.Send(d, cities, "u2", "Lima")
	// Output:
	// u1 Ann in transit
	// u2 someone in Lima
}

func ExampleJoinForeignKey() {
	addresses := streams.NewStore("addresses", serde.String(), serde.String())
	b := streams.NewBuilder()
	joined := streams.JoinForeignKey(streams.FromTable(b, cities, cityStore), streams.FromTable(b, names, nameStore), addresses,
		func(_, code string) (streams.Opt[string], error) { return serde.Some(code), nil },
		func(_, _, name string) (string, error) { return name, nil },
	)
	streams.Changes(joined).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "OSL")
	streamstest.Send(d, cities, "bob", "OSL")
	streamstest.Send(d, names, "OSL", "Oslo")
	streamstest.Send(d, cities, "ann", "LIM")
	// Output:
	// ann Oslo
	// bob Oslo
	// ann null
}

func ExampleLeftJoinForeignKey() {
	addresses := streams.NewStore("addresses", serde.String(), serde.String())
	b := streams.NewBuilder()
	joined := streams.LeftJoinForeignKey(streams.FromTable(b, cities, cityStore), streams.FromTable(b, names, nameStore), addresses,
		func(_, code string) (streams.Opt[string], error) { return serde.Some(code), nil },
		func(_, code string, name streams.Opt[string]) (string, error) { return name.Or(code), nil },
	)
	streams.Changes(joined).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, cities, "ann", "OSL")
	streamstest.Send(d, names, "OSL", "Oslo")
	// Output:
	// ann OSL
	// ann Oslo
}

func ExampleGlobalTable_Get() {
	b := streams.NewBuilder()
	titles := streams.FromGlobal(b, names, nameStore)
	streams.Process(streams.From(b, views), func(t *streams.Task, emit streams.Emit[string, string]) (streams.Handler[string, string], error) {
		return func(_ context.Context, r streams.Record[string, string]) error {
			title, ok, err := titles.Get(t, r.Value)
			if err != nil || !ok {
				return err
			}
			r.Value = title
			return emit(r)
		}, nil
	}).Peek(printRecord)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, names, "p1", "Home")
	streamstest.Send(d, views, "ann", "p1")
	// Output:
	// ann Home
}
