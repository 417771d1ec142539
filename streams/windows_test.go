package streams_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

// play sends records written as "topic key value ms", and checks all the output.
func play(t *testing.T, d *streamstest.Driver, want string, inputs ...string) {
	t.Helper()
	var got []string
	for _, input := range inputs {
		got = append(got, strings.Fields(commit(t, d, parseEvent(t, input)))...)
	}
	got = append(got, readOutput(d, "out", "")...)
	if got := strings.Join(got, " "); got != want {
		t.Errorf("after %q the output is %q, want %q", inputs, got, want)
	}
}

func listWindows[V any](entries iter.Seq2[streams.KeyValue[streams.Windowed[text], V], error]) string {
	var list []string
	for e, err := range entries {
		if err != nil {
			return err.Error()
		}
		list = append(list, fmt.Sprintf("%v/%d/%d=%v", e.Key.Key, e.Key.Start.UnixMilli(), e.Key.End.UnixMilli(), e.Value))
	}
	return strings.Join(list, " ")
}

func TestLateRecordsGoToTheirOwnStreamAfterARestartToo(t *testing.T) {
	for name, w := range map[string]streams.Windows{"tumbling": tumbling, "hopping": hopping, "sliding": sliding, "sessions": sessions} {
		t.Run(name, func(t *testing.T) {
			d := start(t, func(b builder) {
				s := streams.SelectKey(from(b, "a"), func(k, _ text) (text, error) { return k, nil })
				show(s.LateFor(streams.CountWindows(s, streams.NewWindowStore("n", nullableText, serde.Int64(), w))))
			})
			play(t, d, "", "a A x 20", "a B x 100", "a A y 96")
			d.Restart()
			play(t, d, "A=z@21", "a A z 21")
		})
	}
}

func TestEachSideOfAJoinHasItsLateRecords(t *testing.T) {
	d := start(t, func(b builder) {
		left, right := from(b, "a"), from(b, "b")
		joined := streams.Join(left, right, near, pair)
		show(left.LateFor(joined))
		showAt(right.LateFor(joined), "other")
	})
	play(t, d, "A=y@84 other:B=w@3", "a A x 100", "a A v 85", "a A y 84", "b B x 100", "b B w 3")
}

func TestAPartnerAtTheEdgeOfAOneSidedWindowIsFound(t *testing.T) {
	d := start(t, func(b builder) {
		show(streams.Join(from(b, "a"), from(b, "b"), streams.JoinWindow{Name: "j", After: 5 * milli}, pair))
	})
	play(t, d, "A=x,y@15", "a A x 10", "a B z 15", "b A y 15")
}

func TestWindowsCloseOnIdleInputOnlyIfAsked(t *testing.T) {
	minute := streams.Tumbling(time.Minute, 0)
	waiting := start(t, func(b builder) { show(aggregateWindows(b, minute).Final()) })
	play(t, waiting, "", "a A x 30000")
	waiting.Advance(time.Hour)
	play(t, waiting, "")

	d := start(t, func(b builder) { show(aggregateWindows(b, minute.CloseWhenIdle(10*time.Second)).Final()) })
	play(t, d, "", "a A x 55000")
	d.Advance(9 * time.Second) // past the window's end, but not yet idle
	play(t, d, "", "a A y 30000")
	d.Advance(9 * time.Second)
	play(t, d, "")
	d.Restart()
	d.Advance(10 * time.Second)
	play(t, d, "A/0/60000=xy@55000")
	d.Advance(24 * time.Hour)
	// The closed window stays closed, and the clock has not run on for a day.
	play(t, d, "A/180000/240000=z@180000", "a A w 59000", "a A z 180000", "a A z 240000")
}

func TestAJoinGivesUpOnIdleInput(t *testing.T) {
	d := start(t, func(b builder) {
		w := streams.JoinWindow{Name: "j", After: time.Minute, Grace: time.Second, CloseWhenIdle: time.Second}
		show(streams.LeftJoin(from(b, "a"), from(b, "b"), w, pair))
	})
	play(t, d, "", "a A x 5")
	d.Advance(61 * time.Second)
	play(t, d, "")
	d.Advance(time.Second)
	play(t, d, "A=x,null@5")
}

func TestAHeldResultThatFailsIsLeftOutAlone(t *testing.T) {
	poison := func(s streams.Stream[text, string]) {
		show(s.Peek(func(_ text, v string) error {
			if strings.Contains(v, "p") {
				panic("poison")
			}
			return nil
		}))
	}
	values := func(s textStream) streams.Stream[text, string] {
		return streams.MapValues(s, func(_, v text) (string, error) { return v.Value, nil })
	}
	for name, build := range map[string]func(builder){
		"final": func(b builder) {
			poison(streams.SelectKey(aggregateWindows(b, tumbling).Final(), func(w streams.Windowed[text], _ string) (text, error) { return w.Key, nil }))
		},
		"left join": func(b builder) {
			poison(streams.LeftJoin(from(b, "a"), from(b, "b"), near, func(_, l text, _ streams.Opt[text]) (string, error) { return l.Value, nil }))
		},
		"reorder":  func(b builder) { poison(values(from(b, "a").Reorder("r", 9*milli))) },
		"suppress": func(b builder) { poison(table(b, "a").Suppress("s", 9*milli).Updates()) },
		"merge":    func(b builder) { poison(table(b, "a").MergeUpdates().Updates()) },
	} {
		t.Run(name, func(t *testing.T) {
			inputs := []string{"a A x 1", "a B p 2", "a C y 3", "a D z 50", "a E p 100"}
			d := start(t, build, streamstest.WithConfig(streams.Config{DeadLetterTopic: "dead"}))
			play(t, d, "A=x@1 C=y@3 D=z@50", inputs...)
			if letters := streamstest.Read(d, nullableTopic("dead")); len(letters) == 0 || !strings.HasPrefix(letters[0].Key.Value, "B") {
				t.Errorf("the dead letters are %v", letters)
			}

			asked := 0
			d = start(t, build, streamstest.WithConfig(streams.Config{OnError: func(*streams.RecordError) streams.Action { asked++; return streams.Fail }}))
			var err error
			for i := 0; err == nil && i < len(inputs); i++ {
				err = streamstest.TrySend(d, nullableTopic("a"), parseEvent(t, inputs[i]).record)
			}
			if failure, ok := errors.AsType[*streams.RecordError](err); !ok || !strings.HasPrefix(failure.Step, "Peek") || asked != 1 {
				t.Errorf("got error %v after %d calls of OnError", err, asked)
			}
		})
	}
}

func TestASkippedRecordClosesNoWindow(t *testing.T) {
	d := start(t, func(b builder) {
		s := from(b, "a")
		show(streams.AggregateWindows(s, windowStore("sums", tumbling), add).Final())
		s.Peek(func(_, v text) error {
			if v.Value == "p" {
				return errors.New("poison")
			}
			return nil
		})
	}, streamstest.WithConfig(streams.Config{OnError: func(*streams.RecordError) streams.Action { return streams.Skip }}))
	play(t, d, "A/0/10=xy@2", "a A x 1", "a A p 500", "a A y 2", "a B z 15")
}

func TestATimeThatWouldOverflowIsAnError(t *testing.T) {
	d := start(t, oracleCases["hopping"])
	wantErrorWith(t, streamstest.TrySend(d, textTopic("a"), streams.Record[string, string]{Time: ms(math.MaxInt64 - 3)}), "far in the future")
}

func TestWindowStoresAreQueriedAndExpire(t *testing.T) {
	store := windowStore("sums", tumbling).KeepClosed(20 * milli)
	d := start(t, func(b builder) { streams.AggregateWindows(from(b, "a"), store, add) }, streamstest.WithPartitions(3))
	view, a := store.Query(d.App()), serde.Some("A")
	check := func(got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("the query gave %q, want %q", got, want)
		}
	}
	play(t, d, "", "a A x 1", "a AA q 2", "a A y 12", "a A z 34")
	check(listWindows(view.Range(a, ms(0), ms(100))), "A/0/10=x A/10/20=y A/30/40=z")
	check(listWindows(view.Range(a, ms(10), ms(30))), "A/10/20=y")
	check(listWindows(view.Range(a, ms(9), ms(11))), "A/0/10=x A/10/20=y")
	check(listWindows(view.Range(a, time.Time{}, ms(1))), "A/0/10=x")
	check(listWindows(view.All(ms(0), ms(5))), "A/0/10=x AA/0/10=q")
	play(t, d, "", "a A w 35")
	check(listWindows(view.Range(a, ms(0), ms(100))), "A/10/20=y A/30/40=zw")
	d.Restart()
	check(listWindows(view.Range(a, ms(0), ms(100))), "A/10/20=y A/30/40=zw")
}

func TestSessionStoresAreQueriedAndExpire(t *testing.T) {
	store := windowStore("sums", sessions)
	d := start(t, func(b builder) { streams.AggregateSessions(from(b, "a"), store, add, merge) })
	view := store.Query(d.App())
	play(t, d, "", "a A x 1", "a A y 4", "a A z 12", "a B q 23")
	if got := listWindows(view.Range(serde.Some("A"), ms(4), ms(13))); got != "A/1/4=xy A/12/12=z" {
		t.Errorf("the query gave %q", got)
	}
	play(t, d, "", "a B r 24")
	if got := listWindows(view.All(ms(0), ms(100))); got != "A/12/12=z B/23/24=qr" {
		t.Errorf("the query gave %q", got)
	}
}

// State must not grow with time, so each changelog, once compacted, stays small.
func TestStoresThatKeepTimeForgetOldInput(t *testing.T) {
	for _, name := range []string{"hopping-final", "sliding", "session", "outer-join", "versioned", "suppress", "join-versioned-grace"} {
		d := start(t, oracleCases[name])
		events, _ := readGolden(t, *goldenDir, name)
		for _, e := range events {
			commit(t, d, e)
		}
		for _, e := range events[:10] {
			e.record = streams.Record[text, text]{Key: serde.Some("Z"), Value: serde.Some("z"), Time: ms(10_000)}
			commit(t, d, e)
		}
		for _, topic := range d.App().Describe().InternalTopics() {
			live := make(map[string]bool)
			for _, r := range streamstest.Read(d, nullableTopic(topic)) {
				isMark := len(r.Key.Value) < 8 // such as the clock
				if live[r.Key.Value] = true; isMark || !r.Value.Valid || r.Key.Value[0] == 'Z' {
					delete(live, r.Key.Value)
				}
			}
			limit := 0
			if topic == "test-a-changelog" || topic == "test-b-changelog" {
				limit = 3 // a versioned table keeps the last row of each key
			}
			if len(live) > limit {
				t.Errorf("in case %s, topic %s still holds %d old entries", name, topic, len(live))
			}
		}
	}
}

func TestAProcessorDeduplicatesWithAWindowStore(t *testing.T) {
	seen := windowStore("seen", streams.Tumbling(10*milli, 0)).KeepClosed(0)
	d := start(t, func(b builder) {
		show(streams.Process(from(b, "a"), func(task *streams.Task, emit streams.Emit[text, text]) (streams.Handler[text, text], error) {
			kv := seen.In(task)
			return func(_ context.Context, r streams.Record[text, text]) error {
				for e, err := range kv.Range(r.Key, r.Time, r.Time.Add(milli)) {
					if err == nil && r.Value.Value == "forget" {
						err = kv.Delete(e.Key)
					}
					return err
				}
				return errors.Join(kv.Put(streams.Windowed[text]{Key: r.Key, Start: r.Time}, r.Value.Value), emit(r))
			}, nil
		}, seen))
	})
	play(t, d, "A=x@3 A=z@13 A=w@15", "a A x 3", "a A y 12", "a A z 13", "a A forget 14", "a A w 15")
	if got := listWindows(seen.Query(d.App()).All(ms(0), ms(100))); got != "A/15/25=w" {
		t.Errorf("the store holds %q", got)
	}
}
