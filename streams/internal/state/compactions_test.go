package state

import (
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestCompactionsWaitForStartAndThenKeepUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheduler := newCompactions()
		options := &pebble.Options{FS: vfs.NewMem()}
		options.Experimental.CompactionScheduler = scheduler
		db, err := pebble.Open("", options)
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		const flushes = 6
		layersAfterFlushes := func() int32 {
			for range flushes {
				if err := db.Set([]byte("key"), nil, nil); err != nil {
					t.Fatal(err)
				}
				if err := db.Flush(); err != nil {
					t.Fatal(err)
				}
			}
			synctest.Wait()
			return db.Metrics().Levels[0].Sublevels
		}

		if got := layersAfterFlushes(); got != flushes {
			t.Errorf("before start, level 0 has %d layers, want all %d", got, flushes)
		}
		scheduler.start()
		for round := range 3 {
			if got := layersAfterFlushes(); got >= flushes {
				t.Errorf("in round %d, level 0 still has %d layers", round, got)
			}
		}
	})
}
