package streams_test

import (
	"fmt"

	"github.com/semel-stream/semel/streams"
)

func describedApp() *streams.App {
	b := streams.NewBuilder()
	byPage := streams.SelectKey(streams.From(b, views), func(_, page string) (string, error) { return page, nil })
	streams.Count(byPage, totals).To(amounts)
	titles := streams.FromTable(b, names, nameStore)
	streams.JoinTable(byPage, titles, "titled", func(_, _, title string) (string, error) { return title, nil }).To(clicks)

	app, err := streams.New(b, streams.Config{
		ApplicationID: "site",
		Brokers:       []string{"127.0.0.1:9092"},
		Optimizations: streams.MergeRepartitions,
	})
	if err != nil {
		panic(err)
	}
	return app
}

func ExampleApp_Describe() {
	fmt.Print(describedApp().Describe())
	// Output:
	// Tasks for views
	//   1. From views (example_describe_test.go:11)
	//   2. SelectKey (example_describe_test.go:11) after 1
	//   3. write site-totals-repartition (example_describe_test.go:12) after 2
	// Tasks for names, site-totals-repartition
	//   4. read site-totals-repartition (example_describe_test.go:12)
	//   5. Count totals (example_describe_test.go:12) after 4
	//        store totals, restored from site-totals-changelog
	//   6. To amounts (example_describe_test.go:12) after 5
	//   7. From names (example_describe_test.go:13)
	//   8. FromTable names (example_describe_test.go:13) after 7
	//        store names, restored from site-names-changelog
	//   9. JoinTable titled (example_describe_test.go:14) after 4 and 8
	//   10. To clicks (example_describe_test.go:14) after 9
	// Internal topics
	//   site-names-changelog
	//   site-totals-changelog
	//   site-totals-repartition
	// Optimizations
	//   reuse.ktable.source.topics: off, would save topic site-names-changelog
	//   merge.repartition.topics: on, saved topic site-titled-repartition
	//   single.store.self.join: off, would save nothing
}

func ExampleDescription_Mermaid() {
	fmt.Print(describedApp().Describe().Mermaid())
	// Output:
	// flowchart TD
	//   subgraph p1 ["Tasks for views"]
	//     s1["From views"]
	//     s2["SelectKey"]
	//     s3["write site-totals-repartition"]
	//   end
	//   subgraph p2 ["Tasks for names, site-totals-repartition"]
	//     s4["read site-totals-repartition"]
	//     s5["Count totals"]
	//     s6["To amounts"]
	//     s7["From names"]
	//     s8["FromTable names"]
	//     s9["JoinTable titled"]
	//     s10["To clicks"]
	//   end
	//   d1[/"views"/]
	//   d2[/"site-totals-repartition"/]
	//   d3[("totals")]
	//   d4[/"amounts"/]
	//   d5[/"names"/]
	//   d6[("names")]
	//   d7[/"clicks"/]
	//   d8[/"site-totals-changelog"/]
	//   d9[/"site-names-changelog"/]
	//   d1 --> s1
	//   s1 --> s2
	//   s2 --> s3
	//   s3 --> d2
	//   d2 --> s4
	//   s4 --> s5
	//   s5 --- d3
	//   s5 --> s6
	//   s6 --> d4
	//   d5 --> s7
	//   s7 --> s8
	//   s8 --- d6
	//   s4 --> s9
	//   s8 --> s9
	//   s9 --> s10
	//   s10 --> d7
	//   d3 -.- d8
	//   d6 -.- d9
	//   o1>"reuse.ktable.source.topics: off, would save topic site-names-changelog"]
	//   o2>"merge.repartition.topics: on, saved topic site-titled-repartition"]
}
