package doctor

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/txns"
)

// The broker imports this package, so tests that start one must lie outside it.

const (
	MinAbandoned = minAbandoned
	MinStarts    = minStarts
)

func Families(ids []string) map[string]family { return families(ids) }

func (r *Report) CheckAbortedRecords(ctx context.Context, client *kgo.Client, partitions []txns.Partition) error {
	e := &exam{Report: r, client: client, survey: txns.Survey{Partitions: partitions}}
	return e.checkAbortedRecords(ctx)
}
