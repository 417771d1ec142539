package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/semel-stream/semel/internal/inspect"
	"github.com/semel-stream/semel/internal/txns"
)

// The search for aborted records reads the stable tail of some partitions.
const (
	maxScannedPartitions = 256
	concurrentScans      = 8
	tailOffsets          = 1000
	tailBytes            = 1 << 20
)

func (e *exam) checkAbortedRecords(ctx context.Context) error {
	partitions := slices.DeleteFunc(slices.Clone(e.survey.Partitions), func(p txns.Partition) bool {
		return p.Start == p.Stable || readOnlyCommitted(p.Topic)
	})
	if len(partitions) > maxScannedPartitions {
		e.note("Only %d of %d partitions were searched for aborted records; choose others with --topic.", maxScannedPartitions, len(partitions))
		// Every topic's first partition comes before any topic's second.
		slices.SortStableFunc(partitions, func(a, b txns.Partition) int { return int(a.Partition - b.Partition) })
		partitions = partitions[:maxScannedPartitions]
		slices.SortFunc(partitions, func(a, b txns.Partition) int { return a.Compare(b.Place) })
	}
	evidence := make([]string, len(partitions))
	var scans errgroup.Group
	scans.SetLimit(concurrentScans)
	for i, p := range partitions {
		scans.Go(func() (err error) {
			evidence[i], err = e.findAborted(ctx, p)
			return err
		})
	}
	err := scans.Wait()
	for i, p := range partitions {
		if evidence[i] == "" {
			continue
		}
		if n := len(e.Findings); n == 0 || e.Findings[n-1].Kind != AbortedRecords || e.Findings[n-1].Subject != p.Topic {
			e.add(Finding{
				Kind: AbortedRecords, Subject: p.Topic,
				Summary: fmt.Sprintf("Topic %s holds aborted records, which a read_uncommitted consumer will deliver.", p.Topic),
				Remedy:  "Set isolation.level=read_committed on every consumer of this topic; Java's default is read_uncommitted. If all have it, no harm is done.",
			})
		}
		f := &e.Findings[len(e.Findings)-1]
		f.Evidence = append(f.Evidence, evidence[i])
	}
	return err
}

// readOnlyCommitted reports whether a topic belongs to the brokers or to a
// stream processor, where aborted records are normal and never delivered.
func readOnlyCommitted(topic string) bool {
	return strings.HasPrefix(topic, "__") || strings.HasSuffix(topic, "-changelog") || strings.HasSuffix(topic, "-repartition")
}

func (e *exam) findAborted(ctx context.Context, p txns.Partition) (evidence string, err error) {
	from := max(p.Start, p.Stable-tailOffsets)
	page, err := inspect.Scan(ctx, e.client, inspect.Query{
		Topic: p.Topic, Partition: p.Partition, From: from, MaxRecords: int(p.Stable - from), MaxBytes: tailBytes,
	})
	if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.OffsetOutOfRange) {
		return "", nil // deleted since the survey
	}
	aborted := slices.DeleteFunc(page.Records, func(r inspect.Record) bool { return r.Marker || r.Outcome != inspect.Aborted })
	if len(aborted) == 0 {
		return "", err
	}
	last := aborted[len(aborted)-1]
	return fmt.Sprintf("%v: %d aborted among offsets %d to %d, the last at offset %d from producer %d.",
		p.Place, len(aborted), from, page.Next-1, last.Offset, last.ProducerID), nil
}
