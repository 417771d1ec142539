// Package tablesink is the handler behind "semel sink": it turns JSON records
// into the rows of an existing table.
package tablesink

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/semel-stream/semel/sqlsink"
)

// Options say which table gets the records, and how.
type Options struct {
	// Name is the sink's name. The default is made from the table's.
	Name  string
	Table string
	// UpsertKey names the columns that identify a row. Without it every record
	// is an insert.
	UpsertKey []string
	// DeadLetterTable takes the records that do not fit. Without it the first
	// such record stops the sink.
	DeadLetterTable     string
	IgnoreUnknownFields bool
}

// A Writer writes to one table, one batch at a time.
type Writer struct {
	options       Options
	table         *table
	key           []*column
	addDeadLetter string // a statement, or empty
}

// NewWriter checks the options against the database.
func NewWriter(ctx context.Context, db *sql.DB, dialect sqlsink.Dialect, options Options) (*Writer, error) {
	w := &Writer{options: options}
	if err := w.readTable(ctx, db, dialect); err != nil {
		return nil, err
	}
	if len(w.key) > 0 {
		upsert := w.statement(change{columns: w.key}, 1)
		if _, err := db.ExecContext(ctx, "EXPLAIN "+upsert, make([]any, len(w.key))...); err != nil {
			return nil, fmt.Errorf("an upsert needs a primary key or unique index of %s on exactly (%s): %w",
				w.table.name, strings.Join(options.UpsertKey, ", "), err)
		}
	}
	if options.DeadLetterTable != "" {
		var err error
		if w.addDeadLetter, err = openDeadLetters(ctx, db, dialect, options.DeadLetterTable); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// Name is the sink's name. Offsets are stored under it, so the default can
// never change.
func (w *Writer) Name() string { return cmp.Or(w.options.Name, "semel-sink-"+w.table.name) }

func (w *Writer) readTable(ctx context.Context, q querier, dialect sqlsink.Dialect) error {
	t, err := describe(ctx, q, dialect, w.options.Table)
	if err != nil {
		return err
	}
	var key []*column
	for _, name := range w.options.UpsertKey {
		c := t.column(strings.TrimSpace(name))
		if c == nil {
			return fmt.Errorf("table %s has no column %q for the upsert key; its columns are %s",
				t.name, name, join(t.columns, ", ", func(c *column) string { return c.name }))
		}
		key = append(key, c)
	}
	w.table, w.key = t, key
	return nil
}

// Handle is a sqlsink.Handler. When the database refuses a batch, sqlsink
// narrows it down, so the record at fault arrives here alone.
func (w *Writer) Handle(ctx context.Context, tx *sql.Tx, batch []sqlsink.Record) error {
	// The table may be altered while the sink runs.
	if err := w.readTable(ctx, tx, w.table.dialect); err != nil {
		return err
	}
	changes := make([]change, 0, len(batch))
	for _, r := range batch {
		c, err := w.plan(r)
		if err == nil {
			changes = append(changes, c)
		} else if err := w.reject(ctx, tx, r, err); err != nil {
			return err
		}
	}
	if len(batch) > 1 {
		return w.execute(ctx, tx, changes)
	}

	if w.table.dialect == sqlsink.PostgreSQL {
		// A deferred constraint must fail here, where the record can be set aside.
		if _, err := tx.ExecContext(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, "SAVEPOINT record"); err != nil {
		return err
	}
	refusal := w.execute(ctx, tx, changes)
	if !rejectsData(refusal) {
		return refusal
	}
	if _, err := tx.ExecContext(ctx, "ROLLBACK TO record"); err != nil {
		return fmt.Errorf("%w, which ended the transaction: %w", refusal, err)
	}
	return w.reject(ctx, tx, batch[0], refusal)
}
