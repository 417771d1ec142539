package timeline

import (
	"log/slog"
	"testing"

	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

func newTask(t *testing.T) *task.Task {
	t.Helper()
	db, err := state.Open(state.Options{MemoryBytes: 1 << 20, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	tk := task.New(task.ID{}, &task.Env{DB: db}, []*state.Spec{Timed.Spec("s")})
	t.Cleanup(func() {
		tk.Close()
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return tk
}

func put(t *testing.T, v *Versions, key string, value []byte, at int64) {
	t.Helper()
	if kept, _, err := v.Put([]byte(key), value, at); !kept || err != nil {
		t.Fatalf("putting %s at %d gave %v, %v", key, at, kept, err)
	}
}

func wantVersions(t *testing.T, v *Versions, key string, want int) {
	t.Helper()
	var times []int64
	for e, err := range v.line.Scan(Span([]byte(key), 0, Forever)) {
		if err != nil {
			t.Fatal(err)
		}
		times = append(times, e.Time)
	}
	if len(times) != want {
		t.Errorf("key %s has versions at %v, want %d", key, times, want)
	}
}

func TestADeletedKeyStaysDeletedAfterTheHistoryIsRaised(t *testing.T) {
	tk := newTask(t)
	short := OpenVersions(tk, "s", 10)
	put(t, short, "a", []byte("x"), 10)
	put(t, short, "b", []byte("x"), 100)
	long := OpenVersions(tk, "s", 80)
	put(t, long, "a", []byte("y"), 50) // behind the sweep
	put(t, long, "a", nil, 200)
	put(t, long, "b", []byte("x"), 900)
	wantVersions(t, long, "a", 0)
}

func TestStepsThatShareAStorePruneEachOthersVersions(t *testing.T) {
	tk := newTask(t)
	first, second := OpenVersions(tk, "s", 10), OpenVersions(tk, "s", 10)
	put(t, first, "b", []byte("x"), 100)
	for at := range int64(3) {
		put(t, second, "a", []byte("x"), 95+at)
	}
	put(t, first, "b", []byte("x"), 200)
	put(t, second, "b", []byte("x"), 300)
	wantVersions(t, first, "a", 1)
}
