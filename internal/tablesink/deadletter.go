package tablesink

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/semel-stream/semel/sqlsink"
)

var deadLetterColumns = []string{"sink", "topic", "partition_id", "record_offset", "record_time", "record_key", "record_value", "record_headers", "cause"}

// openDeadLetters returns the statement that adds a dead letter to the named
// table, which it creates if it is missing.
func openDeadLetters(ctx context.Context, db *sql.DB, dialect sqlsink.Dialect, name string) (string, error) {
	t, err := describe(ctx, db, dialect, name)
	if errors.Is(err, errNoTable) {
		// Another instance may create it first, so the second look decides.
		createErr := createDeadLetters(ctx, db, dialect, name)
		if t, err = describe(ctx, db, dialect, name); err != nil && createErr != nil {
			err = fmt.Errorf("creating table %s: %w", name, createErr)
		}
	}
	if err != nil {
		return "", err
	}
	list := strings.Join(deadLetterColumns, ", ")
	for _, column := range deadLetterColumns {
		if t.column(column) == nil {
			return "", fmt.Errorf("table %s cannot take dead letters, which need the columns %s; name a table that does not exist yet", name, list)
		}
	}
	return "INSERT INTO " + t.sqlName + " (" + list + ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)", nil
}

func createDeadLetters(ctx context.Context, db *sql.DB, dialect sqlsink.Dialect, name string) error {
	sqlName, bytes := quoteName(name), "BLOB"
	if dialect == sqlsink.PostgreSQL {
		bytes = "BYTEA"
		err := db.QueryRowContext(ctx, `SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident($1::text)) part`, name).Scan(&sqlName)
		if err != nil {
			return err
		}
	}
	_, err := db.ExecContext(ctx, fmt.Sprintf(`CREATE TABLE %s (
		sink           TEXT    NOT NULL,
		topic          TEXT    NOT NULL,
		partition_id   INTEGER NOT NULL,
		record_offset  BIGINT  NOT NULL,
		record_time    TEXT    NOT NULL,
		record_key     %[2]s,
		record_value   %[2]s,
		record_headers TEXT    NOT NULL,
		cause          TEXT    NOT NULL
	)`, sqlName, bytes))
	return err
}

// reject sets aside a record that does not fit, or stops the sink at it.
func (w *Writer) reject(ctx context.Context, tx *sql.Tx, r sqlsink.Record, cause error) error {
	if w.addDeadLetter == "" {
		return fmt.Errorf("%w\nEarlier records are stored. Change the table to fit, or pass --dead-letter-table to set such records aside", cause)
	}
	type header struct {
		Key   string `json:"key"`
		Value []byte `json:"value"`
	}
	headers := make([]header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = header(h)
	}
	headersJSON, err := json.Marshal(headers)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, w.addDeadLetter, w.Name(), r.Topic, r.Partition, r.Offset,
		r.Timestamp.UTC().Format(time.RFC3339Nano), r.Key, r.Value, string(headersJSON),
		strings.ToValidUTF8(strings.ReplaceAll(cause.Error(), "\x00", ""), "?"))
	return err
}
