package streams_test

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

type (
	text       = streams.Opt[string]
	builder    = *streams.Builder
	textStream = streams.Stream[text, text]
	textTable  = streams.Table[text, string]
)

const milli = time.Millisecond

var (
	nullableText = serde.Nullable(serde.String())

	tumbling = streams.Tumbling(10*milli, 5*milli)
	hopping  = streams.Hopping(10*milli, 4*milli, 5*milli)
	sliding  = streams.Sliding(8*milli, 5*milli)
	sessions = streams.Sessions(5*milli, 9*milli)
	near     = streams.JoinWindow{Name: "join", Before: 5 * milli, After: 5 * milli, Grace: 6 * milli}
	skewed   = streams.JoinWindow{Name: "join", Before: 2 * milli, After: 9 * milli, Grace: 6 * milli}
)

// oracleCases are the topologies of testdata/java/Cases.java.
var oracleCases = map[string]func(builder){
	"filter": func(b builder) {
		show(from(b, "a").Filter(func(_, v text) (bool, error) { return !low(v), nil }).Peek(func(_, _ text) error { return nil }))
	},
	"map": func(b builder) {
		show(streams.Map(from(b, "a"), func(k, v text) (text, text, error) { return v, k, nil }))
	},
	"map-values": func(b builder) { show(streams.MapValues(from(b, "a"), keyAndValue)) },
	"select-key": func(b builder) { show(rekey(from(b, "a"))) },
	"flat-map": func(b builder) {
		show(streams.FlatMap(from(b, "a"), func(k, v text) ([]streams.KeyValue[text, text], error) {
			if low(v) {
				return nil, nil
			}
			return []streams.KeyValue[text, text]{{Key: k, Value: v}, {Key: v, Value: k}}, nil
		}))
	},
	"flat-map-values": func(b builder) {
		show(streams.FlatMapValues(from(b, "a"), func(k, v text) ([]text, error) {
			if low(v) {
				return nil, nil
			}
			return []text{v, k}, nil
		}))
	},
	"merge":       func(b builder) { show(from(b, "a").Merge(streams.MapValues(from(b, "b"), keyAndValue))) },
	"repartition": func(b builder) { show(rekey(from(b, "a")).Repartition("again", 0)) },
	"split": func(b builder) {
		lows, rest := from(b, "a").Split(func(_, v text) (bool, error) { return low(v), nil })
		lows.To(nullableTopic("out"))
		rest.To(nullableTopic("other"))
	},
	"route": func(b builder) {
		from(b, "a").Route(func(r streams.Record[text, text]) (streams.Topic[text, text], error) {
			if low(r.Value) {
				return nullableTopic("out"), nil
			}
			return nullableTopic("other"), nil
		})
	},

	"table":            func(b builder) { showTable(table(b, "a")) },
	"table-filter":     func(b builder) { showTable(table(b, "a").Filter(lowRow)) },
	"table-map-values": func(b builder) { showTable(streams.MapTableValues(table(b, "a"), rowKey)) },
	"table-materialize": func(b builder) {
		keys := streams.MapTableValues(table(b, "a"), rowKey).Materialize(streams.NewStore("keys", nullableText, nullableText))
		showTable(keys.Filter(func(_, v text) (bool, error) { return v.Value != "A", nil }))
	},
	"to-table": func(b builder) {
		s := streams.SelectKey(from(b, "a"), func(k, v text) (text, error) { return cmp.Or(keyOf(v), k), nil })
		showTable(streams.ChangesToTable(s, textStore("latest")))
	},
	"to-table-in-place": func(b builder) {
		showTable(from(b, "a").ToTable(streams.NewStore("latest", nullableText, nullableText)))
	},
	"versioned":         func(b builder) { showTable(versioned(b, "a").Filter(lowRow)) },
	"regroup":           func(b builder) { showTable(regroup(table(b, "a"), "groups")) },
	"regroup-versioned": func(b builder) { showTable(regroup(versioned(b, "a"), "groups")) },
	"suppress":          func(b builder) { showTable(table(b, "a").Suppress("held", 9*milli)) },

	"count":         func(b builder) { showTable(streams.Count(from(b, "a"), countStore("sums"))) },
	"count-rekeyed": func(b builder) { showTable(streams.Count(rekey(from(b, "a")), countStore("sums"))) },
	"reduce": func(b builder) {
		showTable(streams.Reduce(from(b, "a"), streams.NewStore("sums", nullableText, nullableText), reduce))
	},
	"aggregate": func(b builder) {
		showTable(streams.Aggregate(from(b, "a"), streams.NewStore("sums", nullableText, nullableText), func(k, v, sum text) (text, error) {
			if !keyOf(v).Valid {
				return text{}, nil
			}
			return reduce(k, v, sum)
		}))
	},
	"cogroup": func(b builder) { showTable(streams.Cogroup(textStore("sums"), groupA(b), groupB(b))) },

	"tumbling":       func(b builder) { showTable(aggregateWindows(b, tumbling).Table) },
	"tumbling-final": func(b builder) { show(aggregateWindows(b, tumbling).Final()) },
	"hopping":        func(b builder) { showTable(aggregateWindows(b, hopping).Table) },
	"hopping-final":  func(b builder) { show(aggregateWindows(b, hopping).Final()) },
	"sliding":        func(b builder) { showTable(aggregateWindows(b, sliding).Table) },
	"sliding-final":  func(b builder) { show(aggregateWindows(b, sliding).Final()) },
	"tumbling-count": func(b builder) { showTable(countWindows(b, tumbling)) },
	"sliding-reduce": func(b builder) { showTable(reduceWindows(from(b, "a"), sliding)) },
	"session": func(b builder) {
		showTable(streams.AggregateSessions(from(b, "a"), windowStore("sums", sessions), add, merge).Table)
	},
	"session-final": func(b builder) {
		show(streams.AggregateSessions(from(b, "a"), windowStore("sums", sessions), add, merge).Final())
	},
	"session-count":  func(b builder) { showTable(countWindows(b, sessions)) },
	"session-reduce": func(b builder) { showTable(reduceWindows(from(b, "a").Filter(hasValue), sessions)) },
	"cogroup-hopping": func(b builder) {
		showTable(streams.CogroupWindows(windowStore("sums", streams.Hopping(10*milli, 5*milli, 30*milli)), groupA(b), groupB(b)).Table)
	},
	"cogroup-sliding": func(b builder) {
		showTable(streams.CogroupWindows(windowStore("sums", streams.Sliding(4*milli, 40*milli)), groupA(b), groupB(b)).Table)
	},
	"cogroup-session": func(b builder) {
		showTable(streams.CogroupSessions(windowStore("sums", streams.Sessions(5*milli, 30*milli)), merge, groupA(b), groupB(b)).Table)
	},
	"window-key-bytes": func(b builder) {
		countWindows(b, tumbling).To(streams.NewTopic("out", streams.WindowedSerde(nullableText, tumbling), serde.Int64()))
	},
	"session-key-bytes": func(b builder) {
		countWindows(b, sessions).To(streams.NewTopic("out", streams.WindowedSerde(nullableText, sessions), serde.Int64()))
	},

	"join":              func(b builder) { show(streams.Join(from(b, "a"), from(b, "b"), near, pair)) },
	"join-skewed":       func(b builder) { show(streams.Join(from(b, "a"), from(b, "b"), skewed, pair)) },
	"left-join":         func(b builder) { show(streams.LeftJoin(from(b, "a"), from(b, "b"), near, pair)) },
	"left-join-rekeyed": func(b builder) { show(streams.LeftJoin(rekey(from(b, "a")), from(b, "b"), near, pair)) },
	"outer-join":        func(b builder) { show(streams.OuterJoin(from(b, "a"), from(b, "b"), near, pair)) },
	"outer-join-skewed": func(b builder) { show(streams.OuterJoin(from(b, "a"), from(b, "b"), skewed, pair)) },
	"self-join": func(b builder) {
		s := from(b, "a")
		show(streams.Join(s, s, skewed, pair))
	},
	"join-table": func(b builder) { show(streams.JoinTable(from(b, "a"), table(b, "b"), "join", pair)) },
	"left-join-table": func(b builder) {
		show(streams.LeftJoinTable(rekey(from(b, "a")), table(b, "b").Filter(lowRow), "join", pair))
	},
	"left-join-versioned": func(b builder) { show(streams.LeftJoinTable(from(b, "a"), versioned(b, "b"), "join", pair)) },
	"join-versioned-grace": func(b builder) {
		show(streams.JoinTable(from(b, "a").Filter(hasValue).Reorder("wait", 7*milli), versioned(b, "b"), "join", pair))
	},
	"join-global":      func(b builder) { show(streams.JoinGlobal(from(b, "a"), global(b, "b"), foreignKey, pair)) },
	"left-join-global": func(b builder) { show(streams.LeftJoinGlobal(from(b, "a"), global(b, "b"), foreignKey, pair)) },

	"join-tables":          func(b builder) { showTable(streams.JoinTables(table(b, "a"), table(b, "b"), pair)) },
	"left-join-tables":     func(b builder) { showTable(streams.LeftJoinTables(table(b, "a"), table(b, "b"), pair)) },
	"outer-join-tables":    func(b builder) { showTable(streams.OuterJoinTables(table(b, "a"), table(b, "b"), pair)) },
	"outer-join-versioned": func(b builder) { showTable(streams.OuterJoinTables(versioned(b, "a"), versioned(b, "b"), pair)) },
	"join-three-tables": func(b builder) {
		showTable(streams.LeftJoinTables(streams.OuterJoinTables(table(b, "a"), table(b, "b"), pair), table(b, "c"), pair))
	},
	"join-then-regroup": func(b builder) {
		showTable(regroup(streams.LeftJoinTables(table(b, "a"), table(b, "b"), pair), "groups"))
	},
	"foreign-key": func(b builder) {
		showTable(streams.JoinForeignKey(table(b, "a"), table(b, "b"), textStore("joined"), rowForeignKey, pair))
	},
	"left-foreign-key": func(b builder) {
		showTable(streams.LeftJoinForeignKey(table(b, "a"), table(b, "b"), textStore("joined"), rowForeignKey, pair))
	},
	"foreign-key-versioned": func(b builder) {
		showTable(streams.JoinForeignKey(versioned(b, "a"), versioned(b, "b"), textStore("joined"), rowForeignKey, pair))
	},

	"count-then-filter": func(b builder) {
		showTable(streams.Count(from(b, "a"), countStore("sums")).Filter(func(_ text, n int64) (bool, error) { return n%3 == 2, nil }))
	},
	"map-then-filter": func(b builder) {
		showTable(streams.MapTableValues(table(b, "a"), rowKey).Filter(func(_, v text) (bool, error) { return v.Value != "A", nil }))
	},
	"join-then-filter": func(b builder) { showTable(streams.JoinTables(table(b, "a"), table(b, "b"), pair).Filter(lowRow)) },
	"filter-then-join": func(b builder) { showTable(streams.LeftJoinTables(table(b, "a").Filter(lowRow), table(b, "b"), pair)) },
	"filter-then-foreign-key": func(b builder) {
		showTable(streams.LeftJoinForeignKey(table(b, "a").Filter(lowRow), table(b, "b").Filter(lowRow), textStore("joined"), rowForeignKey, pair))
	},
	"suppress-then-join": func(b builder) {
		showTable(streams.OuterJoinTables(table(b, "a").Suppress("held", 9*milli), table(b, "b"), pair))
	},
	"tumbling-suppress": func(b builder) { show(aggregateWindows(b, tumbling).Final()) },
	"join-aggregate": func(b builder) {
		show(streams.LeftJoinTable(from(b, "a"), streams.Aggregate(from(b, "b"), textStore("sums"), add), "join", pair))
	},
	"outer-self-join": func(b builder) {
		s := from(b, "a")
		show(streams.OuterJoin(s, s, skewed, pair))
	},
}

func nullableTopic(name string) streams.Topic[text, text] {
	return streams.NewTopic(name, nullableText, nullableText)
}

func rowTopic(name string) streams.Topic[text, string] {
	return streams.NewTopic(name, nullableText, serde.String())
}

func textStore(name string) streams.Store[text, string] {
	return streams.NewStore(name, nullableText, serde.String())
}

func countStore(name string) streams.Store[text, int64] {
	return streams.NewStore(name, nullableText, serde.Int64())
}

func windowStore(name string, w streams.Windows) streams.WindowStore[text, string] {
	return streams.NewWindowStore(name, nullableText, serde.String(), w)
}

func from(b builder, topic string) textStream { return streams.From(b, nullableTopic(topic)) }

func table(b builder, topic string) textTable {
	return streams.FromTable(b, rowTopic(topic), textStore(topic))
}

func versioned(b builder, topic string) textTable {
	return streams.FromTable(b, rowTopic(topic), streams.NewVersionedStore(topic, nullableText, serde.String(), 15*milli))
}

func global(b builder, topic string) streams.GlobalTable[text, string] {
	return streams.FromGlobal(b, rowTopic(topic), textStore(topic))
}

func showAt[K, V any](s streams.Stream[K, V], topic string) {
	streams.Map(s, func(k K, v V) (string, string, error) {
		if w, ok := any(k).(streams.Windowed[text]); ok {
			return fmt.Sprintf("%v/%d/%d", w.Key, w.Start.UnixMilli(), w.End.UnixMilli()), fmt.Sprint(v), nil
		}
		return fmt.Sprint(k), fmt.Sprint(v), nil
	}).To(textTopic(topic))
}

func show[K, V any](s streams.Stream[K, V])     { showAt(s, "out") }
func showTable[K, V any](t streams.Table[K, V]) { show(streams.Changes(t)) }

func rekey(s textStream) textStream {
	return streams.SelectKey(s, func(_, v text) (text, error) { return keyOf(v), nil })
}

func regroup(t textTable, store string) textTable {
	return streams.Regroup(t, textStore(store), rowKey,
		func(_ text, v, sum string) (string, error) { return tail(sum + "+" + v), nil },
		func(_ text, v, sum string) (string, error) { return tail(sum + "-" + v), nil })
}

func groupA(b builder) streams.Grouped[text, string] { return streams.Group(from(b, "a"), "a", add) }

func groupB(b builder) streams.Grouped[text, string] {
	return streams.Group(from(b, "b"), "b", func(_, v text, sum string) (string, error) {
		return tail(sum + strings.ToUpper(v.Or("_"))), nil
	})
}

func aggregateWindows(b builder, w streams.Windows) streams.WindowedTable[text, string] {
	return streams.AggregateWindows(from(b, "a"), windowStore("sums", w), add)
}

func countWindows(b builder, w streams.Windows) streams.Table[streams.Windowed[text], int64] {
	return streams.CountWindows(from(b, "a"), streams.NewWindowStore("sums", nullableText, serde.Int64(), w)).Table
}

func reduceWindows(s textStream, w streams.Windows) streams.Table[streams.Windowed[text], text] {
	return streams.ReduceWindows(s, streams.NewWindowStore("sums", nullableText, nullableText, w), reduce).Table
}

func low(v text) bool                       { return v.Valid && v.Value[0] < 'n' }
func lowRow(_ text, v string) (bool, error) { return low(serde.Some(v)), nil }
func hasValue(_, v text) (bool, error)      { return v.Valid, nil }

func keyOf(v text) text {
	if !v.Valid || v.Value[0]%7 == 6 {
		return text{}
	}
	return serde.Some(string("ABCABD"[v.Value[0]%7]))
}

func rowKey(_ text, v string) (text, error) { return keyOf(serde.Some(v)), nil }

func foreignKey(_, v text) (streams.Opt[text], error) {
	return streams.Opt[text]{Value: keyOf(v), Valid: keyOf(v).Valid}, nil
}

func rowForeignKey(k text, v string) (streams.Opt[text], error) { return foreignKey(k, serde.Some(v)) }

func pair[L, R any](_ text, l L, r R) (string, error) { return fmt.Sprintf("%v,%v", l, r), nil }
func keyAndValue(k, v text) (text, error)             { return serde.Some(fmt.Sprintf("%v,%v", k, v)), nil }

func tail(s string) string                                { return s[max(0, len(s)-10):] }
func add(_, v text, sum string) (string, error)           { return tail(sum + v.Or("_")), nil }
func merge(_ text, earlier, later string) (string, error) { return tail(earlier + later), nil }
func reduce(_, v, sum text) (text, error)                 { return serde.Some(tail(sum.Value + v.Or("_"))), nil }
