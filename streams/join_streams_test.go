package streams_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/streamstest"
)

func TestAJoinForgetsOldRecords(t *testing.T) {
	const windowMs, flood = 1000, 5000
	d := start(t, func(b builder) {
		streams.Join(streams.From(b, textTopic("a")), streams.From(b, textTopic("b")),
			streams.JoinWindow{Name: "join", After: windowMs * time.Millisecond},
			func(_, left, _ string) (string, error) { return left, nil },
		).To(textTopic("out"))
	})
	send := func(topic string, key, at int64) {
		t.Helper()
		if err := streamstest.TrySend(d, textTopic(topic), streams.Record[string, string]{Key: fmt.Sprint(key), Value: "v", Time: ms(at)}); err != nil {
			t.Fatal(err)
		}
	}
	live := make(map[string]bool)
	stored := func() int {
		for _, r := range streamstest.Read(d, nullableTopic("test-join-left-changelog")) {
			if isMark := len(r.Key.Value) < 8; r.Value.Valid && !isMark {
				live[r.Key.Value] = true
			} else {
				delete(live, r.Key.Value)
			}
		}
		return len(live)
	}

	for at := range int64(flood) {
		if send("a", at, at); at == flood/2 {
			d.Restart()
		}
	}
	if got := stored(); got <= windowMs+1 || got > windowMs*3/2 {
		t.Fatalf("it stores %d records of a window of %d, want a few more", got, windowMs+1)
	}

	// The old records that are still there find no partner.
	for at := int64(flood - 2*windowMs); at < flood; at++ {
		send("b", at, at)
	}
	if got := len(streamstest.Read(d, textTopic("out"))); got != windowMs+1 {
		t.Errorf("it made %d pairs, want %d", got, windowMs+1)
	}

	for i := range int64(20) {
		send("a", 0, flood+i*windowMs)
	}
	if got := stored(); got > 4 {
		t.Errorf("after a trickle it still stores %d records", got)
	}
}
