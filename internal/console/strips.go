package console

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/inspect"
	"github.com/semel-stream/semel/internal/txns"
)

const (
	stripsPerPage = 12
	// A strip has room for stripCells offsets. When the stable offset lies
	// further back, stableCells of them go around it, and gapCells stand for
	// what is skipped.
	stripCells  = 72
	stableCells = 20
	gapCells    = 8
	// stripBytes bounds the records read for one stretch of a strip.
	stripBytes      = 2 << 20
	maxCachedStrips = 256
)

type stripsPage struct {
	Strips []strip `json:"strips"`
	Total  int     `json:"total"`
	Cells  int     `json:"cells"`
	Gap    int     `json:"gap"`
	Size   int     `json:"size"`
}

type strip struct {
	txns.Partition
	Stretches []stretch  `json:"stretches"`
	Groups    []position `json:"groups"`
}

// A stretch has a cell for each offset from From on.
type stretch struct {
	From  int64  `json:"from"`
	Cells []cell `json:"cells"`
}

type cell struct {
	// Outcome is an inspect.Outcome, "compacted" or "unread".
	Outcome    string `json:"outcome"`
	Marker     bool   `json:"marker,omitzero"`
	ProducerID int64  `json:"producer_id,string"`
}

type position struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
}

// getStrips draws a topic's partitions or, without a topic, those of all
// topics: first the held back, then the ones with records.
func getStrips(ctx context.Context, v *visit, query url.Values) (stripsPage, error) {
	first, err := number(query, "first", 0, 31)
	if err != nil {
		return stripsPage{}, err
	}
	o, err := v.getOverview(ctx)
	if err != nil {
		return stripsPage{}, err
	}
	name, topics := query.Get("topic"), o.survey.Metadata.Topics
	if name != "" && !topics.Has(name) {
		return stripsPage{}, fmt.Errorf("topic %s: %w", name, kerr.UnknownTopicOrPartition)
	}
	partitions := slices.DeleteFunc(slices.Clone(o.survey.Partitions), func(p txns.Partition) bool {
		if name == "" {
			return topics[p.Topic].IsInternal
		}
		return p.Topic != name
	})
	page := stripsPage{Total: len(partitions), Cells: stripCells, Gap: gapCells, Size: stripsPerPage}
	if name == "" {
		slices.SortStableFunc(partitions, func(a, b txns.Partition) int { return cmp.Compare(interest(b), interest(a)) })
	}
	partitions = partitions[min(int(first), len(partitions)):]
	partitions = partitions[:min(len(partitions), stripsPerPage)]
	// In a fixed order, so that strips do not jump about as transactions come and go.
	slices.SortFunc(partitions, func(a, b txns.Partition) int { return a.Compare(b.Place) })
	for _, p := range partitions {
		s := strip{Partition: p}
		if s.Stretches, err = v.stretches(ctx, topics[p.Topic].ID, p); err != nil {
			return page, err
		}
		for _, g := range o.Groups {
			if offset, ok := g.offsets[p.Place]; ok {
				s.Groups = append(s.Groups, position{g.Name, offset})
			}
		}
		page.Strips = append(page.Strips, s)
	}
	return page, nil
}

func interest(p txns.Partition) int {
	switch {
	case p.Stable < p.End:
		return 2
	case p.Start < p.End:
		return 1
	}
	return 0
}

// stripCache spares a partition whose offsets have not moved from being read again.
type stripCache struct {
	mu      sync.Mutex // guards entries
	entries map[stripKey][]stretch
}

type stripKey struct {
	topicID kadm.TopicID
	txns.Partition
}

func (v *visit) stretches(ctx context.Context, topicID kadm.TopicID, p txns.Partition) ([]stretch, error) {
	v.strips.mu.Lock()
	defer v.strips.mu.Unlock()
	key := stripKey{topicID, p}
	if stretches, ok := v.strips.entries[key]; ok {
		return stretches, nil
	}
	var stretches []stretch
	for _, span := range spans(p) {
		s, err := v.readStretch(ctx, p.Place, span[0], span[1])
		if err != nil {
			return nil, err
		}
		stretches = append(stretches, s)
	}
	if v.strips.entries == nil || len(v.strips.entries) == maxCachedStrips {
		v.strips.entries = make(map[stripKey][]stretch)
	}
	v.strips.entries[key] = stretches
	return stretches, nil
}

// spans returns the half-open ranges of offsets that a partition's strip shows.
func spans(p txns.Partition) [][2]int64 {
	from := max(p.Start, p.End-stripCells)
	aroundStable := max(p.Start, p.Stable-stableCells/2)
	if from <= aroundStable {
		return [][2]int64{{from, p.End}}
	}
	return [][2]int64{{aroundStable, aroundStable + stableCells}, {p.End - (stripCells - stableCells - gapCells), p.End}}
}

func (v *visit) readStretch(ctx context.Context, place txns.Place, from, to int64) (stretch, error) {
	s := stretch{From: from, Cells: make([]cell, to-from)}
	if from == to {
		return s, nil
	}
	page, err := inspect.Scan(ctx, v.client, inspect.Query{
		Topic: place.Topic, Partition: place.Partition, From: from, MaxRecords: len(s.Cells), MaxBytes: stripBytes,
	})
	for i := range s.Cells {
		if s.Cells[i] = (cell{Outcome: "compacted", ProducerID: -1}); from+int64(i) >= page.Next {
			s.Cells[i].Outcome = "unread"
		}
	}
	for _, r := range page.Records {
		if from <= r.Offset && r.Offset < to {
			s.Cells[r.Offset-from] = cell{string(r.Outcome), r.Marker, r.ProducerID}
		}
	}
	return s, err
}
