package partition

import (
	"fmt"
	"maps"
	"testing"

	"github.com/semel-stream/semel/internal/broker/batch"
)

func newCompacted(t *testing.T, more map[string]string) *fixture {
	settings := map[string]string{"cleanup.policy": "compact", "segment.ms": "10", "delete.retention.ms": "1000", "min.cleanable.dirty.ratio": "0"}
	maps.Copy(settings, more)
	return newFixture(t, settings)
}

// roll finishes the last segment by writing to a new one.
func (f *fixture) roll() {
	f.nowMs += 20
	f.put("z", "z")
}

// compact runs every pass that is due, and counts them.
func (f *fixture) compact(lastWritten map[int64]int64, memoryBytes int64) (passes int) {
	for pass := f.PlanCompaction(f.nowMs); pass != nil; pass = f.PlanCompaction(f.nowMs) {
		pass.LastWritten = lastWritten
		f.must(pass.Run(f.t.Context(), memoryBytes))
		if len(pass.latest) > int(memoryBytes/bytesPerKey) {
			f.t.Fatalf("a pass held %d keys in %d bytes", len(pass.latest), memoryBytes)
		}
		passes++
	}
	return passes
}

func TestTombstonesAndMarkersWaitOutTheirHorizon(t *testing.T) {
	f, first, second := newCompacted(t, nil), batch.Producer{ID: 1}, batch.Producer{ID: 2}
	f.putAs(first, "a", "1")
	f.AppendMarker(first, true, Stamp{})
	f.putAs(second, "a", "aborted")
	f.AppendMarker(second, false, Stamp{})
	f.put("b", "1")
	f.put("b", "")
	f.put("c", "1")
	f.roll()
	f.compact(nil, 1<<20)
	f.want("0:a=1 1:commit 3:abort 5:b= 6:c=1 7:z=z")

	f.nowMs += 999
	f.compact(nil, 1<<20)
	f.want("0:a=1 1:commit 3:abort 5:b= 6:c=1 7:z=z")

	// With no further write. The commit marker stays while its record does.
	f.nowMs++
	f.compact(nil, 1<<20)
	f.want("0:a=1 1:commit 6:c=1 7:z=z")
	f.checkpoint()
	if got := fmt.Sprint(f.files()); got != "[.2.log 7.0.log]" {
		t.Errorf("the files are %s", got)
	}
}

func TestAProducersLastBatchKeepsItsHeaderAndItsAbort(t *testing.T) {
	f, p := newCompacted(t, nil), batch.Producer{ID: 1}
	f.putAs(p, "a", "1")
	f.putAs(p, "a", "2")
	f.AppendMarker(p, false, Stamp{})
	f.put("b", "1")
	f.roll()
	f.compact(map[int64]int64{p.ID: 1}, 1<<20)
	f.want("1:empty 2:abort 3:b=1 4:z=z")
	slice, err := f.Read(Query{MaxBytes: 1000, CommittedOnly: true})
	if err != nil || len(slice.Aborted) != 1 {
		t.Errorf("got %+v, %v", slice.Aborted, err)
	}
}

func TestCompactionStopsAtAnOpenTransaction(t *testing.T) {
	f, p := newCompacted(t, nil), batch.Producer{ID: 1}
	f.put("a", "1")
	f.put("a", "2")
	f.roll()
	f.putAs(p, "a", "open")
	f.roll()
	f.compact(nil, 1<<20)
	f.want("1:a=2 2:z=z 3:a=open 4:z=z")
	f.AppendMarker(p, true, Stamp{WallMs: f.nowMs})
	f.compact(nil, 1<<20)
	f.want("2:z=z 3:a=open 4:z=z 5:commit")
}

func TestCompactionLag(t *testing.T) {
	f := newCompacted(t, map[string]string{"min.compaction.lag.ms": "500", "max.compaction.lag.ms": "2000", "min.cleanable.dirty.ratio": "1"})
	f.put("a", "1")
	f.put("a", "2")
	f.roll()
	f.put("a", "3")
	f.compact(nil, 1<<20)
	f.want("0:a=1 1:a=2 2:z=z 3:a=3")
	f.nowMs += 500
	f.compact(nil, 1<<20)
	f.want("1:a=2 2:z=z 3:a=3")
	// The longest lag reaches the active segment too, whatever the ratio.
	f.nowMs += 1501
	f.compact(nil, 1<<20)
	f.want("2:z=z 3:a=3")
	f.put("a", "4")
	f.want("2:z=z 3:a=3 4:a=4")
}

func TestCompactionInLittleMemoryTakesMorePasses(t *testing.T) {
	f := newCompacted(t, nil)
	for i := range 30 {
		f.put(fmt.Sprint(i%5), fmt.Sprint(i))
	}
	f.roll()
	if passes := f.compact(nil, 3*bytesPerKey); passes != 10 {
		t.Errorf("it took %d passes, want 10", passes)
	}
	f.want("25:0=25 26:1=26 27:2=27 28:3=28 29:4=29 30:z=z")
}

func TestWritesGoOnDuringCompaction(t *testing.T) {
	f := newCompacted(t, nil)
	f.put("a", "1")
	f.put("a", "2")
	f.roll()
	// On the pass's own goroutine, this would deadlock if it held the log's lock.
	f.fs.Before = func(op, _ string) error {
		if op == "sync" {
			f.put("a", "3")
		}
		return nil
	}
	f.compact(nil, 1<<20)
	f.want("1:a=2 2:z=z 3:a=3")
}
