package streams_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/streamstest"
)

// ticker emits "stream" and "wall" records from timers of 10 ms.
func ticker(t *streams.Task, emit streams.Emit[string, string]) (streams.Handler[string, string], error) {
	tick := func(key string) func(context.Context, time.Time) error {
		return func(context.Context, time.Time) error { return emit(streams.Record[string, string]{Key: key}) }
	}
	t.EveryStreamTime(10*time.Millisecond, tick("stream"))
	stop := t.Every(10*time.Millisecond, tick("wall"))
	return func(_ context.Context, r streams.Record[string, string]) error {
		if r.Value == "stop" {
			stop()
		}
		return nil
	}, nil
}

func TestStreamTimeTimersFireTheSameAcrossRestarts(t *testing.T) {
	for _, restart := range []bool{false, true} {
		in, out := textTopic("in"), textTopic("out")
		b := streams.NewBuilder()
		streams.Process(streams.From(b, in), ticker).To(out)
		d := streamstest.New(t, b)
		for _, at := range []int64{3, 9, 10, 4, 12, 47, 49, 50} {
			streamstest.SendAt(d, in, "k", "", ms(at))
			if restart {
				d.Restart()
			}
		}
		wantOutput(t, d, out, "stream=@3 stream=@10 stream=@47 stream=@50")
	}
}

func TestWallClockTimersCollapseMissedTicksAndStop(t *testing.T) {
	in, out := textTopic("in"), textTopic("out")
	b := streams.NewBuilder()
	streams.Process(streams.From(b, in), ticker).To(out)
	d := streamstest.New(t, b, streamstest.WithClock(ms(1003)))
	for _, step := range []time.Duration{9, 1, 35, 4, 1} {
		d.Advance(step * time.Millisecond)
	}
	wantOutput(t, d, out, "wall=@1013 wall=@1048 wall=@1053")
	streamstest.SendAt(d, in, "k", "stop", ms(1))
	d.Advance(time.Hour)
	wantOutput(t, d, out, "stream=@1")
}

func TestAProcessorScansItsOwnWrites(t *testing.T) {
	in, out, store := textTopic("in"), textTopic("out"), numberStore("seen").InMemory()
	b := streams.NewBuilder()
	streams.Process(streams.From(b, in), func(t *streams.Task, emit streams.Emit[string, string]) (streams.Handler[string, string], error) {
		seen := store.In(t)
		return func(_ context.Context, r streams.Record[string, string]) error {
			at, _ := t.Input()
			err := errors.Join(seen.Put(r.Key, at.Offset), seen.Delete(r.Value))
			r.Value = listEntries(seen.Prefix("a")) + "|" + listEntries(seen.Range("ab", "c"))
			return errors.Join(err, emit(r))
		}, nil
	}, store).To(out)

	d := streamstest.New(t, b)
	for _, r := range [][2]string{{"b", ""}, {"ab", ""}, {"c", ""}, {"aa", "b"}} {
		streamstest.SendAt(d, in, r[0], r[1], ms(0))
	}
	wantOutput(t, d, out, "b=|b=0@0 ab=ab=1|ab=1 b=0@0 c=ab=1|ab=1 b=0@0 aa=aa=3 ab=1|ab=1@0")
}
