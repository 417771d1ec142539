package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"testing"
)

// The crash tests are only as harsh as the fake, so this pins what it loses.
func TestCrashLosesWhatWasNotSynced(t *testing.T) {
	m := NewMem()
	outcomes := func() map[string]bool {
		found := map[string]bool{}
		for seed := range uint64(100) {
			data, err := ReadFile(m.Crash(rand.New(rand.NewPCG(seed, 0)), 0.5), "f")
			if errors.Is(err, fs.ErrNotExist) {
				found["missing"] = true
			} else {
				found[fmt.Sprintf("%da%db", bytes.Count(data, []byte("a"))/sectorBytes, bytes.Count(data, []byte("b"))/sectorBytes)] = true
			}
		}
		return found
	}
	f, err := m.Create("f")
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		do   func() error
		want string
	}{
		{func() error {
			_, err := f.WriteAt(append(bytes.Repeat([]byte("a"), sectorBytes), bytes.Repeat([]byte("b"), sectorBytes)...), 0)
			return err
		}, "map[0a0b:true 0a1b:true 1a0b:true 1a1b:true missing:true]"},
		{f.Sync, "map[1a1b:true missing:true]"},
		{func() error { return m.SyncDir(".") }, "map[1a1b:true]"},
		{func() error { return m.Rename("f", "g") }, "map[1a1b:true missing:true]"},
		{func() error { return m.SyncDir(".") }, "map[missing:true]"},
	} {
		if err := step.do(); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(outcomes()); got != step.want {
			t.Fatalf("got %s, want %s", got, step.want)
		}
	}
}
