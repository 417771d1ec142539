package verify

import (
	"slices"
	"strings"
	"testing"
)

func in(index int32, offset int64) place  { return place{partition{input, index}, offset} }
func out(index int32, offset int64) place { return place{partition{output, index}, offset} }

// sound returns a history with no anomaly, and with every outcome:
//
//	in-0   0: 0.0   2: 1.0 (aborted)   4: 2.0 (unknown, committed)   6: 4.0
//	in-1   0: 0.1   2: 3.0 (unknown, aborted)
//	out-0  0: 5.0 (from 0)   2: 6.0 (from 4, aborted)   4: 7.0 (from 4)
func sound() *history {
	log := []read{
		{in(0, 0), value{0, 0}, 100}, {in(0, 4), value{2, 0}, 100}, {in(0, 6), value{4, 0}, 100},
		{in(1, 0), value{0, 1}, 100},
		{out(0, 0), value{5, 0}, 100}, {out(0, 4), value{7, 0}, 100},
	}
	return &history{
		transactional: true,
		txns: []*txn{
			{0, "w", []write{{place: in(0, 0)}, {place: in(1, 0)}}, ok, 10},
			{1, "w", []write{{place: in(0, 2)}}, failed, 0},
			{2, "w", []write{{place: in(0, 4)}}, unknown, 20},
			{3, "w", []write{{place: in(1, 2)}}, unknown, 30},
			{4, "w", []write{{place: in(0, 6)}}, ok, 40},
			{5, "c", []write{{out(0, 0), 0}}, ok, 50},
			{6, "c", []write{{out(0, 2), 4}}, unknown, 60},
			{7, "c", []write{{out(0, 4), 4}}, ok, 70},
		},
		readings: []*reading{
			{"r", true, slices.Clone(log[:2])},
			{"c", false, []read{log[1], log[0], log[2]}}, // a copier rewinds and skips
		},
		final:   reading{"the last reader", true, log},
		offsets: map[int32]int64{0: 5, 1: 0},
	}
}

// lose takes a value out of the final read.
func (h *history) lose(v value) {
	h.final.reads = slices.DeleteFunc(h.final.reads, func(r read) bool { return r.value == v })
}

// keep puts a value into the final read.
func (h *history) keep(p place, v value) {
	h.final.reads = append(h.final.reads, read{p, v, 100})
	slices.SortStableFunc(h.final.reads, func(a, b read) int { return int(a.offset - b.offset) })
}

func (h *history) show(p place, v value, at step) {
	h.readings[0].reads = append(h.readings[0].reads, read{p, v, at})
}

func TestSoundHistoryHasNoAnomaly(t *testing.T) {
	if got := check(sound()); len(got) > 0 {
		t.Fatalf("got %+v", got)
	}
}

// Each history differs from the sound one by a single anomaly.
func TestEachAnomalyIsFound(t *testing.T) {
	for _, c := range []struct {
		kind    Kind
		witness string
		spoil   func(h *history)
	}{
		{Lost, "the final read lacks 4.0 at in-0@6, of w's transaction 4 (ok)", func(h *history) { h.lose(value{4, 0}) }},
		{Lost, "r went on to in-0@4 without 0.0 at in-0@0, which the final read has", func(h *history) {
			h.readings[0].reads = h.readings[0].reads[1:]
		}},
		{Lost, "r read 3.0 at in-1@2, but w's write (unknown) is not in the final read", func(h *history) {
			h.transactional = false
			h.show(in(1, 0), value{0, 1}, 100)
			h.show(in(1, 2), value{3, 0}, 100)
		}},
		{Duplicate, "w wrote 4.0 at in-0@6, and the last reader read it at in-0@7", func(h *history) { h.keep(in(0, 7), value{4, 0}) }},
		{Duplicate, "c wrote 7.0 at out-0@4, and the last reader read it at out-0@5", func(h *history) { h.keep(out(0, 5), value{7, 0}) }},
		{CopiedTwice, "in-0@4 was copied to out-0@2 by c's transaction 6 (unknown) and to out-0@4 by c's transaction 7 (ok)", func(h *history) {
			h.keep(out(0, 2), value{6, 0})
		}},
		{AbortedRead, "c read 1.0 at in-0@2, but w's transaction 1 (failed) never asked to commit", func(h *history) {
			h.readings[1].reads = []read{{in(0, 2), value{1, 0}, 100}}
		}},
		{AbortedRead, "the last reader read 3.0 at in-1@2, but w's transaction 3 (failed) never asked to commit", func(h *history) {
			h.txns[3].outcome = failed
			h.keep(in(1, 2), value{3, 0})
		}},
		{AbortedRead, "c read 3.0 at in-1@2, but w's transaction 3 (unknown) is not in the final read", func(h *history) {
			h.readings[1].reads = []read{{in(1, 2), value{3, 0}, 100}}
		}},
		{EarlyRead, "r read 4.0 at in-0@6, but w's transaction 4 (ok) had not yet asked to commit", func(h *history) {
			h.show(in(0, 6), value{4, 0}, 39)
		}},
		{Torn, "of w's transaction 0 (ok), the final read has 0.0 at in-0@0 but not 0.1 at in-1@0", func(h *history) { h.lose(value{0, 1}) }},
		{Torn, "of w's transaction 2 (unknown), the final read has 2.0 at in-0@4 but not 2.1 at in-2@0", func(h *history) {
			h.txns[2].writes = append(h.txns[2].writes, write{place: in(2, 0)})
		}},
		{Torn, "c's transaction 7 (ok) copied in-0@4 to out-0@4, but the group's offset is still 4", func(h *history) { h.offsets[0] = 4 }},
		{Conflict, "at in-0@6, w wrote 1.0 but w wrote 4.0", func(h *history) { h.txns[1].writes[0].offset = 6 }},
		{Conflict, "at in-0@6, w wrote 4.0 but c read 0.0", func(h *history) { h.readings[1].reads[2].value = value{0, 0} }},
		{Reordered, "r read in-0@0 after offset 4", func(h *history) { h.show(in(0, 0), value{0, 0}, 100) }},
		{Reordered, "w wrote 8.0 before 8.1, but they lie at in-2@1 and in-2@0", func(h *history) {
			h.txns = append(h.txns, &txn{8, "w", []write{{place: in(2, 1)}, {place: in(2, 0)}}, ok, 80})
			h.keep(in(2, 0), value{8, 1})
			h.keep(in(2, 1), value{8, 0})
		}},
		{Reordered, "the copy of in-0@0 lies at out-0@4, after the copy of offset 4 at out-0@0", func(h *history) {
			h.txns[5].writes[0].source, h.txns[7].writes[0].source = 4, 0
		}},
		{MissingOutput, "the group's offset in in-0 is 7, but 4.0 at in-0@6 has no copy", func(h *history) { h.offsets[0] = 7 }},
		{Unwritten, "the last reader read -1.-1 at in-3@0", func(h *history) { h.keep(in(3, 0), parseValue([]byte("garbage"))) }},
		{Unwritten, "r read 0.0 at in-3@0", func(h *history) { h.show(in(3, 0), value{0, 0}, 100) }},
	} {
		t.Run(string(c.kind), func(t *testing.T) {
			h := sound()
			c.spoil(h)
			got := check(h)
			if len(got) != 1 || got[0].Kind != c.kind || got[0].Count != 1 || got[0].Witnesses[0] != c.witness {
				t.Fatalf("got %+v, want only %q", got, c.witness)
			}
		})
	}
}

func TestWitnessesAreFew(t *testing.T) {
	h := sound()
	for offset := range int64(10) {
		h.keep(in(0, 7+offset), value{4, 0})
	}
	if got := check(h); len(got) != 1 || got[0].Count != 10 || len(got[0].Witnesses) != maxWitnesses {
		t.Fatalf("got %+v", got)
	}
}

func TestValuesReadBack(t *testing.T) {
	want := value{2147483647, 199}
	if got := parseValue([]byte(want.String() + " by w" + strings.Repeat("x", 99))); got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
