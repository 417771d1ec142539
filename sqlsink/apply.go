package sqlsink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// apply returns once the database has every one of the records, from whichever
// instance, or the claim is revoked.
func (s *session) apply(ctx context.Context, c *claim, records []*kgo.Record) error {
	for {
		done, _ := slices.BinarySearchFunc(records, c.stored.Load(), func(r *kgo.Record, offset int64) int {
			return cmp.Compare(r.Offset, offset)
		})
		if records = records[done:]; len(records) == 0 || c.revoked.Load() {
			return nil
		}
		err := retry(ctx, s.cfg.Logger, func() error {
			if c.revoked.Load() {
				return nil
			}
			return s.attempt(ctx, c, records[:min(len(records), s.batchRecords)])
		})
		if err != nil {
			return err
		}
	}
}

// attempt tries one transaction. It returns nil if there is reason to try the
// next at once, which need not mean that this one committed.
func (s *session) attempt(ctx context.Context, c *claim, records []*kgo.Record) error {
	next := records[len(records)-1].Offset + 1
	batch := c.batch(records)
	err := s.db.advance(ctx, c.partition, c.stored.Load(), next, func(tx *sql.Tx) error {
		if len(batch) == 0 {
			return nil
		}
		return s.handle(ctx, tx, batch)
	})
	switch {
	case err == nil:
		c.stored.Store(next)
		s.batchRecords = min(2*s.batchRecords, s.cfg.MaxBatchRecords)
		return nil
	case errors.Is(err, errMoved):
		return s.reread(ctx, c)
	}
	// Smaller batches find the record at fault, and get through where a whole
	// one would time out, or meet a failure that strikes at random, every time.
	s.batchRecords = max(1, len(records)/2)
	switch {
	case errors.Is(err, ErrRetry):
		return err
	case errors.Is(err, sql.ErrTxDone):
		return fmt.Errorf("the handler must leave its transaction open: %w", err)
	case len(records) > 1:
		return nil
	default:
		return fmt.Errorf("%v offset %d: %w", c.partition, records[0].Offset, err)
	}
}

// reread follows an offset that another instance moved, or that a commit of
// our own moved without our hearing of it.
func (s *session) reread(ctx context.Context, c *claim) error {
	offsets, err := s.db.offsets(ctx)
	if err != nil {
		return err
	}
	if err := c.rewound(c.stored.Load(), offsets); err != nil {
		return err
	}
	c.stored.Store(offsets[c.partition])
	return nil
}

// rewound reports a database that has gone back from an offset it held, as
// after a restore or a failover. The user's rows went back with it.
func (c *claim) rewound(held int64, offsets map[partition]int64) error {
	if now, ok := offsets[c.partition]; !ok || now < held {
		return fmt.Errorf("%w: %v is no longer at %d", errRejoin, c.partition, held)
	}
	return nil
}

// batch leaves out the transaction markers.
func (c *claim) batch(records []*kgo.Record) []Record {
	batch := make([]Record, 0, len(records))
	for _, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		batch = append(batch, Record{
			Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp,
			Key: r.Key, Value: r.Value, Headers: r.Headers,
			// Services store these keys, so the form can never change.
			IdempotencyKey: fmt.Sprintf("%s.%d.%d", c.topicID, r.Partition, r.Offset),
		})
	}
	return batch
}
