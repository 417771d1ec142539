package statetest

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
)

// Record is what a consumer is given. A tombstone has no value.
type Record struct {
	Offset     int64
	Key, Value string
}

// Consume reads a log from an offset to its end, so many bytes at a time, and
// filters aborted records as Kafka's clients do.
func Consume(log *partition.Log, from, fetchBytes int64, committedOnly bool) ([]Record, error) {
	var records []Record
	for from < log.Offsets().Visible(committedOnly) {
		slice, err := log.Read(partition.Query{Offset: from, MaxBytes: fetchBytes, AtLeastOne: true, CommittedOnly: committedOnly})
		if err != nil {
			return nil, err
		}
		var data bytes.Buffer
		err = slice.Send(&data)
		if slice.Release(); err != nil || data.Len() == 0 {
			return nil, cmp.Or(err, fmt.Errorf("a reader is stuck at offset %d of %+v", from, slice.Offsets))
		}
		aborted, aborting := slice.Aborted, map[int64]bool{}
		for data.Len() > 0 {
			b := batch.Batch(data.Next(int(batch.Batch(data.Bytes()).Size())))
			if !b.IsIntact() {
				return nil, fmt.Errorf("the batch at offset %d is damaged", from)
			}
			for ; len(aborted) > 0 && aborted[0].FirstOffset <= b.LastOffset(); aborted = aborted[1:] {
				aborting[aborted[0].ProducerID] = true
			}
			err := b.Each(func(r *batch.Record) error {
				switch id := b.Producer().ID; {
				case b.IsControl() && r.Key[3] == 0:
					delete(aborting, id)
				case !b.IsControl() && r.Offset >= from && (!b.IsTransactional() || !aborting[id]):
					records = append(records, Record{r.Offset, string(r.Key), string(r.Value)})
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
			from = b.LastOffset() + 1
		}
	}
	return records, nil
}

// Latest returns what compaction must preserve: the last record of each key
// that has a value.
func Latest(records []Record) []Record {
	last := map[string]Record{}
	for _, r := range records {
		if last[r.Key] = r; r.Value == "" {
			delete(last, r.Key)
		}
	}
	return slices.SortedFunc(maps.Values(last), func(a, b Record) int { return cmp.Compare(a.Offset, b.Offset) })
}

// Dump describes all that clients can learn of a state, but for what
// compaction may change. Equal states have equal dumps.
func Dump(s *state.State) (string, error) {
	var out strings.Builder
	for _, t := range s.Topics() {
		for i, p := range t.Partitions {
			offsets := p.Offsets()
			records, err := Consume(p.Log, offsets.Start, 4000, true)
			if err == nil && p.Config().Compacts() {
				records = Latest(records)
			} else if err == nil {
				var uncommitted []Record
				uncommitted, err = Consume(p.Log, offsets.Start, 1<<20, false)
				records = append(records, uncommitted...)
			}
			if err != nil {
				return "", fmt.Errorf("%s-%d: %w", t.Name, i, err)
			}
			sum := crc32.NewIEEE()
			for _, r := range records {
				sum.Write([]byte(strconv.FormatInt(r.Offset, 10) + r.Key + r.Value))
			}
			fmt.Fprintf(&out, "%s-%d %s %+v records=%d sum=%08x\n", t.Name, i, t.ID, offsets, len(records), sum.Sum32())
			for _, producer := range s.Producers(p) {
				fmt.Fprintf(&out, "  producer %v\n", producer)
			}
		}
	}
	txns := s.Txns()
	slices.SortFunc(txns, func(a, b state.Txn) int { return cmp.Compare(a.ID, b.ID) })
	for _, t := range txns {
		fmt.Fprintln(&out, t.ID, t.Producer, t.Status, t.TimeoutMs, t.StartedWallMs, s.Txn(t.ID).Partitions)
	}
	rosters := s.Rosters()
	for _, id := range slices.Sorted(maps.Keys(rosters)) {
		r := rosters[id]
		fmt.Fprintln(&out, id, r.Phase, r.Generation, len(r.Members), s.Committed(id, nil, true))
	}
	return out.String(), nil
}
