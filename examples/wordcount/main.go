// Wordcount counts the words in the topic "wordcount-lines", and writes each new
// count to "wordcount-counts" as Java's Long.
//
//	go run ./examples/wordcount                          # an embedded broker, with sample input
//	go run ./examples/wordcount -brokers 127.0.0.1:9092
package main

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/semel-stream/semel/examples/internal/demo"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

var (
	// A line typed into a console producer has no key.
	lines  = streams.NewTopic("wordcount-lines", serde.Nullable(serde.String()), serde.String())
	counts = streams.NewTopic("wordcount-counts", serde.String(), serde.Int64())
	count  = streams.NewStore("count", serde.String(), serde.Int64())
)

func split(line string) []string {
	return strings.FieldsFunc(strings.ToLower(line), func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) })
}

func steps(b *streams.Builder) {
	words := streams.FlatMap(streams.From(b, lines), func(_ streams.Opt[string], line string) (words []streams.KeyValue[string, string], _ error) {
		for _, word := range split(line) {
			words = append(words, streams.KeyValue[string, string]{Key: word})
		}
		return words, nil
	})
	// The key has changed, so Count first moves each word to its partition.
	streams.Count(words, count).To(counts)
}

func sample(s *demo.Session) {
	latest := make(map[string]int64)
	for _, line := range []string{"Once is enough.", "Twice is once too often,", "and never is not enough."} {
		demo.Send(s, lines, streams.Opt[string]{}, line)
		for _, update := range demo.Receive(s, counts, len(split(line))) {
			latest[update.Key] = update.Value.Value
		}
	}
	for _, word := range slices.Sorted(maps.Keys(latest)) {
		s.Printf("%d %s\n", latest[word], word)
	}
}

var example = demo.Example{ID: "wordcount", Steps: steps, Topics: []string{lines.Name(), counts.Name()}, Sample: sample}

func main() { demo.Main(example) }
