package task

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type fakeFeed struct {
	records []*kgo.Record
	next    int64
	behind  bool
}

func (f *fakeFeed) add(value string, ms int64) {
	f.records = append(f.records, &kgo.Record{Value: []byte(value), Offset: f.next, Timestamp: time.UnixMilli(ms)})
	f.next++
}

func (f *fakeFeed) CaughtUp() bool { return !f.behind && len(f.records) == 0 }

func (f *fakeFeed) Take() ([]*kgo.Record, int64, error) {
	records := f.records
	f.records = nil
	return records, f.next, nil
}

// A pair is a task with two inputs and a clock that the test moves.
type pair struct {
	*Task
	t           *testing.T
	left, right fakeFeed
	now         time.Time
	seen        []string
}

func newPair(t *testing.T, maxIdle time.Duration) *pair {
	p := &pair{t: t, now: time.Unix(1, 0)}
	p.Task = New(ID{}, &Env{Context: context.Background(), MaxIdle: maxIdle, Now: func() time.Time { return p.now }}, nil)
	for i, feed := range []*fakeFeed{&p.left, &p.right} {
		topic := []string{"left", "right"}[i]
		if err := p.AddInput(topic, feed, 0, ""); err != nil {
			t.Fatal(err)
		}
		var head string
		p.AddSource(topic, Source{
			Decode:  func(r *kgo.Record) (int64, error) { head = string(r.Value); return r.Timestamp.UnixMilli(), nil },
			Forward: func() error { p.seen = append(p.seen, head); return nil },
		})
	}
	return p
}

// want runs the task until it stops, and checks what it processed.
func (p *pair) want(values string) {
	p.t.Helper()
	p.seen = nil
	for more := true; more; {
		var err error
		if more, err = p.Step(); err != nil {
			p.t.Fatal(err)
		}
	}
	if got := strings.Join(p.seen, " "); got != values {
		p.t.Fatalf("processed %q, want %q", got, values)
	}
}

func TestInputsMergeByTimeAndKeepTheirOwnOrder(t *testing.T) {
	p := newPair(t, 0)
	p.left.add("a", 1)
	p.left.add("d", 8)
	p.left.add("late", 2)
	p.right.add("b", 3)
	p.right.add("c", 5)
	p.right.add("e", 9)
	p.want("a b c d late e")
}

func TestIdleBelowZeroNeverWaits(t *testing.T) {
	p := newPair(t, -1)
	p.right.behind = true
	p.left.add("a", 5)
	p.want("a")
}

func TestIdleZeroWaitsOnlyForWhatTheBrokerHas(t *testing.T) {
	p := newPair(t, 0)
	p.right.behind = true
	p.left.add("b", 5)
	p.now = p.now.Add(time.Hour)
	p.want("")
	p.right.add("a", 1)
	p.want("a")
	p.right.behind = false
	p.want("b")
}

func TestIdleAboveZeroWaitsFromWhenTheInputRanDry(t *testing.T) {
	p := newPair(t, time.Second)
	p.right.behind = true
	p.left.add("b", 5)
	p.left.add("c", 6)
	p.want("")
	p.now, p.right.behind = p.now.Add(time.Hour), false
	p.want("")
	if got := p.NextWake().Sub(p.now); got != time.Second {
		t.Errorf("it asks to be woken in %v", got)
	}

	// A record starts the wait again.
	p.now = p.now.Add(999 * time.Millisecond)
	p.right.add("a", 1)
	p.want("a")
	p.now = p.now.Add(999 * time.Millisecond)
	p.want("")
	p.now = p.now.Add(time.Millisecond)
	p.want("b c")
}

// The text is that in docs/streams-formats.md.
func TestOffsetMetadata(t *testing.T) {
	p := newPair(t, -1)
	p.left.add("a", 7)
	p.want("a")
	p.Mark("hourly").Set(5)
	c, err := p.Seal()
	const want = `semel:1:{"time":7,"marks":{"hourly":5}}`
	if err != nil || len(c.Offsets) != 2 || c.Offsets[0] != (Offset{"left", 1, want}) || c.Offsets[1] != (Offset{"right", 0, want}) {
		t.Fatalf("got %+v, %v", c, err)
	}

	next := New(ID{}, p.Env, nil)
	for _, metadata := range []string{want, "set by a tool"} {
		if err := next.AddInput("in", new(fakeFeed), 0, metadata); err != nil || next.StreamTime() != 7 || next.Mark("hourly").Get() != 5 {
			t.Errorf("after %q: time %d, mark %d, %v", metadata, next.StreamTime(), next.Mark("hourly").Get(), err)
		}
	}
	if err := next.AddInput("in", new(fakeFeed), 0, "semel:2:"); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("a newer version gave %v", err)
	}
}
