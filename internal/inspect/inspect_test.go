package inspect

import (
	"context"
	"strings"
	"testing"
)

// fakeLog is a partition with an open transaction at its start, read one
// record at a time. An entry is a producer's letter, then "+" for a commit
// marker or "-" for an abort marker.
type fakeLog struct {
	entries    []string
	entryBytes int
	reads      int
}

func (f *fakeLog) bounds(context.Context) (Bounds, error) {
	return Bounds{End: int64(len(f.entries))}, nil
}

func (f *fakeLog) read(_ context.Context, offset int64, _ bool) (chunk, error) {
	f.reads++
	entry := f.entries[offset]
	r := Record{Offset: offset, ProducerID: int64(entry[0]), Marker: len(entry) > 1}
	r.Outcome = map[string]Outcome{"": Open, "+": Committed, "-": Aborted}[entry[1:]]
	return chunk{records: []Record{r}, next: offset + 1, bytes: f.entryBytes}, nil
}

func (f *fakeLog) openSince(context.Context) (map[int64]int64, error) {
	open := map[int64]int64{}
	for offset, entry := range f.entries {
		if _, begun := open[int64(entry[0])]; len(entry) > 1 {
			delete(open, int64(entry[0]))
		} else if !begun {
			open[int64(entry[0])] = int64(offset)
		}
	}
	return open, nil
}

func outcomes(records []Record) string {
	var words []string
	for _, r := range records {
		words = append(words, string(r.Outcome))
	}
	return strings.Join(words, " ")
}

func TestLookingAhead(t *testing.T) {
	for name, c := range map[string]struct {
		log        string
		entryBytes int
		want       string
		wantReads  int
	}{
		"stops at the last marker it needs":     {"a b c b- c+ a a a", 1, "open aborted committed", 5},
		"reads nothing for an open transaction": {"a a a a a a", 1, "open open open", 3},
		"a later transaction is another":        {"a b b b+ b a", 1, "open committed committed", 4},
		"gives up at its limit":                 {"a b c c+ a a b+", lookAheadBytes / 2, "open unknown committed", 5},
	} {
		t.Run(name, func(t *testing.T) {
			log := &fakeLog{entries: strings.Fields(c.log), entryBytes: c.entryBytes}
			page, err := scan(t.Context(), log, Query{MaxRecords: 3})
			if got := outcomes(page.Records); err != nil || got != c.want || log.reads != c.wantReads || page.Next != 3 {
				t.Fatalf("got %q after %d reads, next %d, %v; want %q after %d, next 3", got, log.reads, page.Next, err, c.want, c.wantReads)
			}
		})
	}
}
