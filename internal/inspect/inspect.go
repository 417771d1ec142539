// Package inspect reads a partition as the broker stores it: aborted records
// and markers included, each with its producer and the outcome of its
// transaction. It speaks only the Kafka protocol, joins no group and writes
// nothing.
package inspect

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Outcome says what became of the transaction that a record belongs to.
type Outcome string

// The outcomes. A marker's is the one it decides.
const (
	Plain     Outcome = "plain" // written outside any transaction
	Committed Outcome = "committed"
	Aborted   Outcome = "aborted"
	Open      Outcome = "open"
	// Unknown is for a finished transaction that lies behind an open one, and
	// whose marker is further away than a scan will look.
	Unknown Outcome = "unknown"
)

// Record is one offset of a partition.
type Record struct {
	Offset    int64
	Timestamp time.Time
	// Key and Value are nil when null, and in a marker.
	Key, Value []byte
	Headers    []kgo.RecordHeader

	// All three are -1 if the producer is not idempotent. A marker has no sequence.
	ProducerID int64
	Epoch      int16
	Sequence   int32

	Marker  bool
	Outcome Outcome
}

// Bounds are a partition's offsets at one moment.
// Invariant: Start <= Stable <= End.
type Bounds struct {
	Start  int64 // the first offset that is kept
	Stable int64 // where a read_committed reader stops
	End    int64 // the offset that the next record will get
}

// Query says what to scan.
type Query struct {
	Topic     string
	Partition int32
	// From is the first offset wanted, and is moved inside the bounds. A
	// negative one counts back from the end: -20 gives the last 20 offsets.
	From int64
	// MaxRecords limits the page, markers included. Zero means 1000.
	MaxRecords int
	// MaxBytes ends the page once its keys, values and headers reach this
	// size. Zero means 8 MiB.
	MaxBytes int
}

// Page is the result of a scan.
type Page struct {
	Bounds
	Records []Record
	// Next is where the following page begins. It equals End on the last one.
	Next int64
}

const (
	defaultMaxRecords = 1000
	defaultMaxBytes   = 8 << 20
	// lookAheadBytes bounds the search for markers beyond a page.
	lookAheadBytes = 64 << 20
)

// Scan returns one page of a partition. For a topic or partition that does not
// exist, the error wraps kerr.UnknownTopicOrPartition.
func Scan(ctx context.Context, client *kgo.Client, q Query) (Page, error) {
	p, err := locate(ctx, client, q.Topic, q.Partition)
	if err != nil {
		return Page{}, fmt.Errorf("partition %s-%d: %w", q.Topic, q.Partition, err)
	}
	page, err := scan(ctx, p, q)
	if err != nil {
		return Page{}, fmt.Errorf("partition %s-%d: %w", q.Topic, q.Partition, err)
	}
	return page, nil
}

// source is what a scan needs of a partition.
type source interface {
	bounds(ctx context.Context) (Bounds, error)
	// read returns some records from offset on. With stable set it stays below
	// the last stable offset and every outcome is final; otherwise each
	// transactional record is Open.
	read(ctx context.Context, offset int64, stable bool) (chunk, error)
	// openSince maps each producer with an open transaction to its first offset.
	openSince(ctx context.Context) (map[int64]int64, error)
}

// chunk is what one fetch returned. Next is past the offset asked for.
type chunk struct {
	records []Record
	next    int64
	bytes   int
}

func scan(ctx context.Context, src source, q Query) (Page, error) {
	bounds, err := src.bounds(ctx)
	if err != nil {
		return Page{}, err
	}
	from := q.From
	if from < 0 {
		from += bounds.End
	}
	s := scanner{
		page:        Page{Bounds: bounds, Next: min(max(from, bounds.Start), bounds.End)},
		recordsLeft: cmp.Or(q.MaxRecords, defaultMaxRecords),
		bytesLeft:   cmp.Or(q.MaxBytes, defaultMaxBytes),
		undecided:   map[int64][]int{},
	}
	offset := s.page.Next
	for offset < bounds.End && !s.full() {
		c, err := src.read(ctx, offset, offset < bounds.Stable)
		if err != nil {
			return Page{}, err
		}
		s.take(c)
		offset = c.next
	}
	if offset < bounds.End && len(s.undecided) > 0 {
		if err := s.lookAhead(ctx, src, offset); err != nil {
			return Page{}, err
		}
	}
	return s.page, nil
}

// scanner fills a page and settles its outcomes from the markers it passes.
type scanner struct {
	page                   Page
	recordsLeft, bytesLeft int
	// undecided holds, by producer, the page's records that await a marker.
	undecided map[int64][]int
}

func (s *scanner) full() bool { return s.recordsLeft <= 0 || s.bytesLeft <= 0 }

func (s *scanner) take(c chunk) {
	for _, r := range c.records {
		if r.Marker {
			s.decide(r.ProducerID, r.Outcome)
		}
		if s.full() || r.Offset >= s.page.End {
			continue
		}
		if r.Outcome == Open {
			s.undecided[r.ProducerID] = append(s.undecided[r.ProducerID], len(s.page.Records))
		}
		s.page.Records = append(s.page.Records, r)
		s.page.Next = r.Offset + 1
		s.recordsLeft--
		s.bytesLeft -= len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			s.bytesLeft -= len(h.Key) + len(h.Value)
		}
	}
	if !s.full() {
		s.page.Next = min(c.next, s.page.End) // compaction may have emptied the rest
	}
}

func (s *scanner) decide(producer int64, outcome Outcome) {
	for _, i := range s.undecided[producer] {
		s.page.Records[i].Outcome = outcome
	}
	delete(s.undecided, producer)
}

// lookAhead finds the outcomes of transactions that run on past the page. The
// broker lists aborted transactions only below the last stable offset.
func (s *scanner) lookAhead(ctx context.Context, src source, offset int64) error {
	open, err := src.openSince(ctx)
	if err != nil {
		return err
	}
	for producer, first := range open {
		if waiting := s.undecided[producer]; len(waiting) > 0 && first <= s.page.Records[waiting[0]].Offset {
			s.decide(producer, Open)
		}
	}
	for budget := lookAheadBytes; offset < s.page.End && len(s.undecided) > 0; {
		if budget <= 0 {
			for producer := range s.undecided {
				s.decide(producer, Unknown)
			}
			break
		}
		c, err := src.read(ctx, offset, false)
		if err != nil {
			return err
		}
		s.take(c)
		offset, budget = c.next, budget-c.bytes
	}
	return nil
}
