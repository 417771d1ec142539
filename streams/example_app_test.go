package streams_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

// A processor that lets each order through once, and forgets it after an hour.
func ExampleProcess() {
	orders := streams.NewTopic("orders", serde.String(), serde.String())
	unique := streams.NewTopic("unique-orders", serde.String(), serde.String())
	seen := streams.NewStore("seen", serde.String(), serde.Int64())

	dedupe := func(t *streams.Task, emit streams.Emit[string, string]) (streams.Handler[string, string], error) {
		kv := seen.In(t)
		t.Every(time.Minute, func(_ context.Context, now time.Time) error {
			for entry, err := range kv.All() {
				if err == nil && now.Sub(time.Unix(entry.Value, 0)) > time.Hour {
					err = kv.Delete(entry.Key)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		return func(_ context.Context, r streams.Record[string, string]) error {
			if _, repeated, err := kv.Get(r.Key); repeated || err != nil {
				return err
			}
			if err := kv.Put(r.Key, t.Now().Unix()); err != nil {
				return err
			}
			return emit(r)
		}, nil
	}
	b := streams.NewBuilder()
	streams.Process(streams.From(b, orders), dedupe, seen).To(unique)

	d := streamstest.New(nil, b)
	defer d.Close()
	streamstest.Send(d, orders, "17", "first")
	streamstest.Send(d, orders, "17", "repeated")
	d.Advance(2 * time.Hour)
	streamstest.Send(d, orders, "17", "much later")
	for _, r := range streamstest.Read(d, unique) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// 17 first
	// 17 much later
}

func ExampleStore_Query() {
	clicks := streams.NewTopic("clicks", serde.String(), serde.String())
	counts := streams.NewStore("counts", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	streams.Count(streams.From(b, clicks), counts)

	d := streamstest.New(nil, b)
	defer d.Close()
	for _, page := range []string{"/docs/a", "/home", "/docs/b", "/docs/a"} {
		streamstest.Send(d, clicks, page, "")
	}

	view := counts.Query(d.App())
	fmt.Println(view.Get("/home"))
	for entry, err := range view.Prefix("/docs/") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(entry.Key, entry.Value)
	}
	// Output:
	// 1 true <nil>
	// /docs/a 2
	// /docs/b 1
}

func ExampleRecordError() {
	b := streams.NewBuilder()
	streams.From(b, streams.NewTopic("amounts", serde.String(), serde.JSON[int]())).
		To(streams.NewTopic("checked", serde.String(), serde.JSON[int]()))

	d := streamstest.New(nil, b, streamstest.WithConfig(streams.Config{
		OnError: func(e *streams.RecordError) streams.Action {
			if e.Stage != streams.Decoding {
				return streams.Fail
			}
			fmt.Println("skipping offset", e.Offset, "of", e.Topic)
			return streams.Skip
		},
	}))
	defer d.Close()
	streamstest.Send(d, streams.NewTopic("amounts", serde.String(), serde.String()), "ann", "twelve")
	// Output: skipping offset 0 of amounts
}
