package streams_test

import (
	"fmt"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

// The topics and stores of the operators' examples.
var (
	amounts = streams.NewTopic("amounts", serde.String(), serde.Int64())
	views   = streams.NewTopic("views", serde.String(), serde.String())
	clicks  = streams.NewTopic("clicks", serde.String(), serde.String())
	cities  = streams.NewTopic("cities", serde.String(), serde.String())
	names   = streams.NewTopic("names", serde.String(), serde.String())

	totals    = streams.NewStore("totals", serde.String(), serde.Int64())
	cityStore = streams.NewStore("cities", serde.String(), serde.String())
	nameStore = streams.NewStore("names", serde.String(), serde.String())
)

func second(n int64) time.Time { return time.Unix(n, 0) }

// tombstones returns the topic with null values allowed.
func tombstones[K, V any](topic streams.Topic[K, V]) streams.Topic[K, streams.Opt[V]] {
	keys, values := topic.Serdes()
	return streams.NewTopic(topic.Name(), keys, serde.Nullable(values))
}

func printRecord[K, V any](key K, value V) error {
	_, err := fmt.Println(key, value)
	return err
}

func printWindow[V any](w streams.Windowed[string], value V) error {
	_, err := fmt.Printf("%s %gs-%gs %v\n", w.Key, w.Start.Sub(second(0)).Seconds(), w.End.Sub(second(0)).Seconds(), value)
	return err
}
